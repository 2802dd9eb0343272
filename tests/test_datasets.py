"""Datasets, samplers and collation. The expected orders were recorded from PaddlePaddle 3.3.1."""

import numpy as np
import pytest

import sampan as paddle
from sampan import io
from sampan.io.dataloader.collate import default_collate_fn


class Letters(io.IterableDataset):
    def __init__(self, text):
        self.text = text

    def __iter__(self):
        return iter(self.text)


def test_combinations():
    pairs = io.TensorDataset([paddle.arange(3), paddle.arange(6).reshape([3, 2])])
    assert [field.tolist() for field in io.ComposeDataset([pairs, np.array([7, 8, 9])])[1]] == [1, [2, 3], 8]
    joined = io.ConcatDataset([io.Subset("abcd", [3, 0]), "", "xy"])
    assert (list(joined), joined[-3], len(joined)) == (list("daxy"), "a", 4)
    assert list(io.ChainDataset([Letters("ab"), Letters("c")])) == list("abc")


@pytest.mark.parametrize(("lengths", "sizes"), [([7, 4], [7, 4]), ([0.7, 0.2, 0.1], [8, 2, 1])])
def test_random_split_deals_each_sample_once(lengths, sizes):
    def deal(seed):
        paddle.seed(seed)
        return [list(part) for part in io.random_split(range(11), lengths)]

    parts = deal(1)
    assert list(map(len, parts)) == sizes
    assert sorted(sample for part in parts for sample in part) == list(range(11))
    assert deal(1) == parts != deal(2)


SAMPLERS = {
    "sequence": lambda: io.SequenceSampler("abc"),
    "random": lambda: io.RandomSampler(range(6)),
    "random few": lambda: io.RandomSampler(range(6), num_samples=3),
    "random replaced": lambda: io.RandomSampler(range(3), True, 6),
    "random generator": lambda: io.RandomSampler(range(3), generator=iter([2, 2, 1, 0])),
    "weighted": lambda: io.WeightedRandomSampler(np.array([1, 0, 3, 2]), 6),
    "weighted once": lambda: io.WeightedRandomSampler(np.array([1, 0, 3, 2]), 3, False),
    "batches": lambda: io.BatchSampler(range(5), shuffle=True, batch_size=2),
    "whole batches": lambda: io.BatchSampler(sampler=[4, 3, 2, 1, 0], batch_size=2, drop_last=True),
    "second rank": lambda: io.DistributedBatchSampler(range(11), 2, 2, 1),
    "short tail": lambda: io.DistributedBatchSampler(range(13), 3, 3, 2, shuffle=True),
    "dropped tail": lambda: io.DistributedBatchSampler(range(13), 3, 3, 2, drop_last=True),
    "more ranks than samples": lambda: io.DistributedBatchSampler(range(2), 2, 5, 4),
}
ORDERS = {
    "sequence": [0, 1, 2],
    "random": [5, 2, 1, 3, 0, 4],
    "random few": [5, 2, 1],
    "random replaced": [0, 1, 0, 1, 1, 2],
    "random generator": [2, 2, 1],
    "weighted": [2, 3, 2, 2, 2, 2],
    "weighted once": [2, 3, 0],
    "batches": [[2, 0], [1, 3], [4]],
    "whole batches": [[4, 3], [2, 1]],
    "second rank": [[2, 3], [6, 7], [10, 0]],
    "short tail": [[2, 0, 10], [5, 12]],
    "dropped tail": [[6, 7, 8]],
    "more ranks than samples": [[0]],
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_give_paddles_order(name):
    np.random.seed(0)
    sampler = SAMPLERS[name]()
    assert list(sampler) == ORDERS[name]
    assert len(sampler) == len(ORDERS[name])


def test_distributed_shuffles_follow_the_epoch(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    monkeypatch.setenv("PADDLE_TRAINER_ID", "1")
    sampler = io.DistributedBatchSampler(range(20), 5, shuffle=True)
    first, second = list(sampler), list(sampler)
    sampler.set_epoch(0)
    assert list(sampler) == first != second
    other = list(io.DistributedBatchSampler(range(20), 5, rank=0, shuffle=True))
    assert sorted(np.ravel(first + other)) == list(range(20))


def test_weights_may_be_a_list_a_tensor_or_a_matrix():
    assert list(io.WeightedRandomSampler(paddle.to_tensor([0.0, 2.0]), 2)) == [1, 1]
    rows = io.WeightedRandomSampler([[0, 1, 0], [0, 0, 5]], 2)
    assert (list(rows), len(rows)) == ([1, 1, 2, 2], 4)


def test_subset_sampler_shuffles_its_indices():
    paddle.seed(0)
    order = list(io.SubsetRandomSampler(range(10, 30)))
    assert order != sorted(order) == list(range(10, 30))


def test_collation_keeps_the_structure():
    sample = {"x": np.ones(2, "float32"), "rest": (1, 0.5, np.bool_(True), "name", paddle.ones([3]))}
    batch = default_collate_fn([sample, sample])
    *arrays, names, tensor = batch["rest"]
    assert [(array.shape, array.dtype.name) for array in (batch["x"], *arrays)] == [
        ((2, 2), "float32"),
        ((2,), "int64"),
        ((2,), "float64"),
        ((2,), "bool"),
    ]
    assert (list(names), tensor.shape) == (["name", "name"], [2, 3])


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            ValueError,
            r"sample\[0\]\['x'\].*\[2\] and \[3\]",
            lambda: default_collate_fn([[{"x": np.ones(n)}] for n in (2, 3)]),
        ),
        (RuntimeError, r"\[1, 2\]", lambda: default_collate_fn([[1], [1, 2]])),
        (TypeError, r"sample\[1\] is a NoneType", lambda: default_collate_fn([(1, None)])),
        (NotImplementedError, "__len__", lambda: len(io.Dataset())),
        (RuntimeError, "no length", lambda: len(Letters(""))),
        (AssertionError, r"\[\[2\], \[3\]\]", lambda: io.TensorDataset([np.ones(2), np.ones(3)])),
        (AssertionError, r"\[1, 2\]", lambda: io.ComposeDataset(["a", "ab"])),
        (AssertionError, "Letters", lambda: io.ConcatDataset([Letters("")])),
        (AssertionError, "IterableDataset", lambda: io.ChainDataset(["a"])),
        (IndexError, "2 samples", lambda: io.ConcatDataset(["ab"])[2]),
        (ValueError, "sum to 3", lambda: io.random_split("abc", [2, 2])),
        (ValueError, "zero or more", lambda: io.random_split("abc", [4, -1])),
        (ValueError, "num_samples", lambda: io.RandomSampler("ab", num_samples=3)),
        (AssertionError, "weights", lambda: list(io.WeightedRandomSampler([1, np.nan], 1))),
        (AssertionError, "positive weights", lambda: list(io.WeightedRandomSampler([1, 0], 2, False))),
        (AssertionError, "batch_size", lambda: io.BatchSampler("ab", batch_size=0)),
        (AssertionError, "shuffle", lambda: io.BatchSampler(sampler=[0], shuffle=True)),
        (AssertionError, "rank", lambda: io.DistributedBatchSampler("ab", 1, 2, 2)),
        (ValueError, "shuffle", lambda: io.DataLoader(Letters(""), shuffle=True)),
        (ValueError, "no length", lambda: len(io.DataLoader(Letters("")))),
        (AssertionError, "batch_sampler", lambda: io.DataLoader("ab", batch_sampler=[[0]], batch_size=2)),
        (AssertionError, "num_workers", lambda: io.DataLoader("ab", num_workers=-1)),
        (NotImplementedError, "places", lambda: io.DataLoader("ab", places="gpu:0")),
    ],
)
def test_bad_input_is_explained(error, message, call):
    with pytest.raises(error, match=message):
        call()
