"""The DataLoader, with and without worker processes."""

import copy
import faulthandler
import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import pytest

import sampan as paddle
from sampan.io import DataLoader, Dataset, IterableDataset, TensorDataset, get_worker_info

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the datasets here need fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning"),
]
either_way = pytest.mark.parametrize("workers", [0, 2])


@pytest.fixture(autouse=True)
def no_hang_and_no_leftovers():
    faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
    if multiprocessing.active_children():
        gc.collect()
    assert multiprocessing.active_children() == []


class Computed(Dataset):
    def __init__(self, sample=int, size=8):
        self.sample, self.size = sample, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.sample(index)


def failing_at(position, action):
    return Computed(lambda index: action() if index == position else index)


def raising(error):
    def action(*_):
        raise error

    return action


def values(loader):
    return [batch.tolist() for batch in loader]


def until_failure(loader, kind):
    seen = []
    with pytest.raises(kind) as caught:
        for batch in loader:
            seen += batch.tolist()
    assert multiprocessing.active_children() == []
    return seen, caught.value


@either_way
@pytest.mark.parametrize("drop_last", [False, True])
def test_batches_come_in_order_however_long_each_takes(workers, drop_last):
    dataset = Computed(lambda index: time.sleep(0.05 * (index == 0)) or index)
    loader = DataLoader(dataset, batch_size=3, drop_last=drop_last, num_workers=workers)
    expected = [[0, 1, 2], [3, 4, 5], [6, 7]][: 2 if drop_last else 3]
    assert values(loader) == values(loader()) == expected
    assert len(loader) == len(iter(loader)) == len(expected)


@either_way
def test_structure_and_types(workers):
    def sample(index):
        half = paddle.full([1], index, "bfloat16") + 1
        return {"image": np.ones((2, 3), "float32").T, "rest": (index, "name", half, np.zeros(0))}

    batch = next(iter(DataLoader(Computed(sample), batch_size=2, num_workers=workers)))
    labels, names, half, empty = batch["rest"]
    assert (batch["image"].shape, batch["image"].dtype, batch["image"].stop_gradient) == (
        [2, 3, 2],
        paddle.float32,
        True,
    )
    assert (labels.dtype, names, empty.shape) == (paddle.int64, ["name", "name"], [2, 0])
    assert (half.dtype, half.astype("int32").tolist()) == (paddle.bfloat16, [[1], [2]])


@either_way
@pytest.mark.parametrize("options", [{"batch_size": None}, {"batch_size": 2}, {"collate_fn": lambda batch: batch[0]}])
def test_writing_to_a_batch_leaves_the_dataset_alone(workers, options):
    tensor, array = paddle.ones([4, 2]), np.ones((4, 2))
    for batch in DataLoader(TensorDataset([tensor, array]), num_workers=workers, **options):
        assert [field.zero_().shape[-1] for field in batch] == [2, 2]
    assert (float(tensor.sum()), array.sum()) == (8, 8)


@either_way
def test_a_batch_sampler_chooses_the_rows(workers):
    loader = DataLoader(TensorDataset([paddle.arange(5) * 10]), batch_sampler=[[4, 0], [-2]], num_workers=workers)
    assert [column.tolist() for (column,) in loader] == [[40, 0], [30]]


def test_single_samples_can_be_shuffled():
    np.random.seed(0)
    assert list(DataLoader(Computed(size=6), batch_size=None, shuffle=True)) == [5, 2, 1, 3, 0, 4]


def test_large_tasks_and_batches_do_not_deadlock():
    loader = DataLoader(range(600_000), batch_size=200_000, collate_fn=lambda rows: np.tile(rows, 3), num_workers=1)
    assert [int(batch[-1]) for batch in loader] == [199_999, 399_999, 599_999]


@pytest.mark.parametrize("shared", [True, False])
def test_large_batches_use_shared_memory_that_is_reused_and_let_go(shared):
    def collate(rows):
        links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")]
        return np.full(50_000 + 1000 * rows[0], rows[0]), np.array(sum("sampan-batch" in link for link in links))

    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    batches = list(DataLoader(range(12), collate_fn=collate, num_workers=2, use_shared_memory=shared))
    assert [np.unique(values).tolist() for values, _ in batches] == [[n] for n in range(12)]
    assert max(int(blocks) for _, blocks in batches) == 2 * shared
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) <= before


def test_shuffles_and_augmentation_are_paddles():
    dataset = Computed(lambda index: np.array([index, np.random.randint(100), random.randrange(100)]), 6)
    np.random.seed(0)
    loader = DataLoader(dataset, batch_size=2, shuffle=True, num_workers=2)
    assert [[batch.t().tolist() for batch in loader] for _ in range(2)] == [  # recorded from PaddlePaddle 3.3.1
        [[[4, 2], [10, 41], [27, 35]], [[1, 3], [23, 74], [98, 20]], [[0, 5], [50, 70], [7, 5]]],
        [[[1, 2], [47, 66], [67, 69]], [[3, 5], [64, 28], [0, 85]], [[0, 4], [54, 66], [65, 78]]],
    ]


def test_each_worker_has_its_own_repeatable_tensor_stream():
    def draws():
        np.random.seed(1)
        return values(DataLoader(Computed(lambda _: paddle.rand([]), 4), num_workers=2))

    first = draws()
    assert first == draws()
    assert len(np.unique(first)) == 4


class Shards(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        return iter(range(7) if info is None else [range(1), range(1, 7)][info.id])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0, 1], [2, 3], [4, 5], [6]]),
        ({"drop_last": True}, [[0, 1], [2, 3], [4, 5]]),
        ({"num_workers": 2}, [[0], [1, 2], [3, 4], [5, 6]]),
        ({"num_workers": 2, "persistent_workers": True}, [[0], [1, 2], [3, 4], [5, 6]]),
        ({"num_workers": 2, "drop_last": True}, [[1, 2], [3, 4], [5, 6]]),
    ],
)
def test_streams(options, expected):
    loader = DataLoader(Shards(), batch_size=2, **options)
    assert values(loader) == values(list(loader)) == expected


def test_worker_init_fn_prepares_the_workers_copy():
    def init(worker_id):
        info = get_worker_info()
        info.dataset.sample = lambda _: 10 * info.num_workers + worker_id

    assert values(DataLoader(Computed(size=3), num_workers=2, worker_init_fn=init)) == [[20], [21], [20]]
    loader = DataLoader(Computed(), num_workers=2, worker_init_fn=raising(KeyError("setup")))
    assert until_failure(loader, KeyError)[0] == []


def test_workers_run_ahead_by_prefetch_factor():
    made = multiprocessing.get_context("fork").Semaphore(0)
    epoch = iter(DataLoader(Computed(lambda _: made.release() or 0, 20), num_workers=2, prefetch_factor=3))
    assert all(made.acquire(timeout=60) for _ in range(6))
    assert not made.acquire(timeout=0.1)
    next(epoch)
    assert made.acquire(timeout=60)


def test_persistent_workers_outlive_epochs_but_not_their_loader():
    loader = DataLoader(Computed(lambda index: np.array([index, os.getpid()])), num_workers=2, persistent_workers=True)
    first = values(loader)
    next(iter(loader))
    assert values(loader) == first
    assert [(outer[0, 0].item(), len(list(loader))) for outer in loader] == [(index, 8) for index in range(8)]
    assert len(list(copy.copy(loader))) == 8
    assert len(multiprocessing.active_children()) == 2
    del loader
    assert multiprocessing.active_children() == []


def test_leaving_the_loop_stops_even_a_stuck_worker():
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    for _ in DataLoader(failing_at(1, lambda: time.sleep(600)), num_workers=2):
        break
    assert multiprocessing.active_children() == []
    assert len(os.listdir("/proc/self/fd")) <= descriptors


class TwoArguments(Exception):
    def __init__(self, path, line=0):
        super().__init__(f"{path}:{line}")
        self.line = line


def local_error():
    class Local(KeyError):
        pass

    return Local("key")


@either_way
@pytest.mark.parametrize(
    "error",
    [
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
        FileNotFoundError(2, "No such file", "5.jpg"),
        TwoArguments("labels.txt", 5),
        ValueError(threading.Lock()),
        local_error(),
        SystemExit(3),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_error_arrives_as_itself_after_the_good_batches(workers, error):
    loader = DataLoader(failing_at(5, raising(error)), batch_size=2, num_workers=workers)
    seen, caught = until_failure(loader, type(error))
    assert (seen, type(caught), str(caught), vars(caught)) == ([0, 1, 2, 3], type(error), str(error), vars(error))
    assert "in __getitem__" in "".join(traceback.format_exception(caught))


@either_way
def test_a_samplers_error_also_waits_its_turn(workers):
    sampler = ([6 // divisor] for divisor in (1, 2, 0))
    assert until_failure(DataLoader(Computed(), batch_sampler=sampler, num_workers=workers), ZeroDivisionError)[0] == [
        6,
        3,
    ]


@either_way
def test_stop_iteration_cannot_pass_for_the_end_of_the_epoch(workers):
    seen, error = until_failure(DataLoader(failing_at(1, raising(StopIteration())), num_workers=workers), RuntimeError)
    assert (seen, "StopIteration" in str(error)) == ([0], True)


def test_a_batch_that_cannot_be_sent_is_an_error():
    loader = DataLoader(Computed(), collate_fn=lambda _: threading.Lock(), num_workers=1)
    assert "pickle" in str(until_failure(loader, TypeError)[1])


@pytest.mark.parametrize(
    ("action", "timeout", "report"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), 0, "killed by SIGKILL"),
        (lambda: os._exit(7), 0, "exited with status 7"),
        (lambda: time.sleep(600), 0.2, "timeout=0.2"),
    ],
)
def test_a_dead_or_stuck_worker_is_named(action, timeout, report):
    position = 0 if timeout else 1  # on a busy machine the timeout could catch an earlier batch
    loader = DataLoader(failing_at(position, action), num_workers=2, timeout=timeout, persistent_workers=True)
    seen, error = until_failure(loader, RuntimeError)
    assert seen == list(range(position))
    assert f"worker {position} (pid " in str(error)
    assert report in str(error)


PROGRAM = """
import multiprocessing, sys, time
import sampan as paddle

class Slow(paddle.io.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        time.sleep(600 * (index > 1))
        return index

if __name__ == "__main__":
    multiprocessing.set_start_method(sys.argv[1])
    for batch in paddle.io.DataLoader(Slow(), num_workers=2):
        print(batch.tolist(), flush=True)
"""


@pytest.mark.parametrize(("method", "ending"), [("fork", "kill"), ("fork", "ctrl-c"), ("spawn", "kill")])
def test_workers_end_with_the_program(tmp_path, method, ending):
    (tmp_path / "train.py").write_text(PROGRAM)
    with subprocess.Popen(
        [sys.executable, tmp_path / "train.py", method],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as program:
        assert [program.stdout.readline() for _ in range(2)] == ["[0]\n", "[1]\n"]
        if ending == "kill":
            program.kill()
        else:
            os.killpg(program.pid, signal.SIGINT)
        _, errors = program.communicate(timeout=60)  # the pipes stay open while any worker lives
    assert errors.count("Traceback") == (ending == "ctrl-c")
