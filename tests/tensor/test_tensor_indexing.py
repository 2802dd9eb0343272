"""Indexing, assignment, and seeded random programs of views and writes, all against NumPy."""

import numpy as np
import pytest

import sampan as paddle

S = np.s_
MASK = np.array([[True, False, True], [False, False, True]])
KEYS = [
    S[1], S[-1, 1:], S[..., ::-2], S[None, :, None, 0], S[5:], S[()], S[np.int64(1), 1, 1], S[[1, 0]], S[[]],
    S[:, [2, -3]], S[[0, 1], :, [3, 0]], S[:, [[0], [2]], [1, 3]], S[..., None, [1, 2]], S[1:, [0, 2], ::2], S[MASK],
    S[MASK, 1:3], S[:, MASK[0]], S[MASK[:, 0], :, [0, 1]], S[True], S[False], S[np.arange(24).reshape(2, 3, 4) % 3 < 1],
]  # fmt: skip


def as_tensors(key):
    entries = key if isinstance(key, tuple) else (key,)
    return tuple(paddle.to_tensor(entry) if isinstance(entry, np.ndarray) else entry for entry in entries)


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_reading_and_writing(key):
    rng = np.random.default_rng(0)
    array, weights = rng.normal(size=(2, 2, 3, 4))
    values = np.asarray(rng.normal(size=array[key].shape))
    x, v = paddle.to_tensor(array, stop_gradient=False), paddle.to_tensor(values, stop_gradient=False)
    read = x[as_tensors(key)]
    assert read.shape == values.shape
    np.testing.assert_array_equal(read.numpy(), array[key])
    spread = np.zeros_like(array)
    spread[key] = values
    np.testing.assert_array_equal(paddle.grad(read, x, v.detach())[0].numpy(), spread)

    for value, given in [(values, v), (values, values), (7, 7)]:
        expected = array.copy()
        expected[key] = value
        for target in (x * 1, x.detach().clone()):
            target[as_tensors(key)] = given
            np.testing.assert_array_equal(target.numpy(), expected)
    target = x * 1
    target[key] = v
    dx, dv = paddle.grad(target, [x, v], paddle.to_tensor(weights))
    np.testing.assert_array_equal(dv.numpy(), weights[key])
    weights[key] = 0
    np.testing.assert_array_equal(dx.numpy(), weights)


def test_integers_apply_before_lists():
    assert paddle.zeros([2, 3, 4])[0, :, [1, 2]].shape == [3, 2]


def test_overlapping_assignment_reads_first():
    x = paddle.arange(5)
    x[1:] = x[:-1]
    x[[4, 3, 2]] = x[2:]
    assert x.tolist() == [0, 0, 3, 2, 1]


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (2, IndexError), (S[0, -4], IndexError), (S[0, 0, 0], IndexError), ([0, 2], IndexError),
        (S[:, [-4]], IndexError), (S[0, 0, [0]], IndexError), ([True], IndexError), ([1 << 62], IndexError),
        (1 << 70, IndexError), (S[[0, 1], [0, 1, 2]], ValueError), (S[::0], ValueError), (1.5, ValueError),
        ("a", ValueError), (S[..., ...], ValueError), (paddle.ones([1]), ValueError),
    ],
    ids=str,
)  # fmt: skip
def test_a_bad_key_changes_nothing(key, error):
    x = paddle.ones([2, 3])
    with pytest.raises(error, match="index"):
        x[key]
    with pytest.raises(error, match="index"):
        x[key] = 0
    assert x.sum().item() == 6


@pytest.mark.parametrize("bad", [3, -4, 1 << 40])
def test_every_function_checks_its_indices(bad):
    x, index = paddle.ones([3, 3]), paddle.to_tensor([0, bad])
    for call in (
        lambda: x.gather(index), lambda: x.index_select(index, 1), lambda: x.gather_nd(index),
        lambda: x.take_along_axis(index[None], 1), lambda: x.put_along_axis_(index[None], 0.0, 1),
        lambda: x.scatter_(index, x[:2] * 0), lambda: x.index_add_(index, 0, x[:2]), lambda: x[0].take(index),
    ):  # fmt: skip
        with pytest.raises((IndexError, ValueError), match=f"index {bad} is out of bounds"):
            call()
    assert x.sum().item() == 9


def random_program(seed, first, second, backend):
    """Takes views of two arrays and writes through them. The steps depend on the seed and on shapes alone."""
    rng = np.random.default_rng(seed)
    copied = np.array if backend is np else paddle.clone
    live, total = [copied(first), copied(second)], 0

    def some_slice(extent):
        start = int(rng.integers(extent))
        return [slice(start, None), slice(None, start + 1), slice(None, None, 2), slice(start, None, -1)][
            rng.integers(4)
        ]

    for _ in range(14):
        x, other = (live[at] for at in rng.integers(len(live), size=2))
        shape, action = tuple(x.shape), rng.integers(10)
        number = (copied(other) ** 2).mean() * 0.1 + 0.5  # of a copy, which no later write can spoil
        if action == 0:
            live.append(x[tuple(map(some_slice, shape))])
        elif action == 1:
            live.append(x.transpose(rng.permutation(len(shape)).tolist()))
        elif action == 2:
            live.append(x.reshape([-1, shape[-1]] if rng.integers(2) else [1, -1]))
        elif action == 3:
            live.append(x[int(rng.integers(shape[0]))][None])
        elif action == 4:
            x[some_slice(shape[0])] = number
        elif action == 5:
            np.multiply(x, number, out=x) if backend is np else x.multiply_(number)
        elif action == 6:
            np.subtract(x, copied(x[::-1]), out=x) if backend is np else x.subtract_(x[::-1])
        elif action == 7:
            x[..., rng.integers(shape[-1], size=2).tolist()] = number
        elif action == 8:
            np.sin(x, out=x) if backend is np else x.sin_()
        else:
            total = total + x.sum()
    for x in live:
        weights = rng.normal(size=tuple(x.shape))
        total = total + (x * weights).sum()
    return total


@pytest.mark.parametrize("seed", range(40))
def test_random_views_and_writes(seed):
    points, directions = np.random.default_rng(seed).normal(size=(2, 2, 2, 3, 4))
    leaves = [
        paddle.to_tensor(points[0], stop_gradient=False),
        paddle.to_tensor(points[1], stop_gradient=seed % 2 == 1),
    ]
    directions[1] *= not leaves[1].stop_gradient
    total = random_program(seed, *leaves, paddle)
    assert total.item() == pytest.approx(random_program(seed, *points, np), rel=1e-9)
    total.backward()
    slope = sum(np.sum(x.grad.numpy() * d) for x, d in zip(leaves, directions) if x.grad is not None)
    ahead, behind = (random_program(seed, *(points + step * directions), np) for step in (1e-6, -1e-6))
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-5, abs=1e-6)


def test_augmented_assignment_makes_a_new_tensor():
    x = kept = paddle.ones([1])
    x += 1
    assert (x.item(), kept.item()) == (2, 1)


def test_reshaping_in_place_keeps_views_and_history():
    leaf = paddle.ones([2, 3], requires_grad=True)
    x = leaf * 2
    row = x[1]
    assert x.reshape_([3, 2]).unsqueeze_(0) is x
    row.scale_(5)
    x[0, 0] = 0
    assert x.tolist() == [[[0, 0], [2, 10], [10, 10]]]
    x.cast_("float64").backward()
    assert leaf.grad.tolist() == [[0, 0, 2], [10, 10, 10]]


def test_a_leaf_is_written_only_out_of_autograd_s_sight():
    weight = paddle.ones([2], requires_grad=True)
    for write in (weight.zero_, weight[:1].zero_, lambda: weight.__setitem__([0], 0), lambda: weight.unsqueeze_(0)):
        with pytest.raises(ValueError, match="inplace"):
            write()
    with paddle.no_grad():
        weight[[0]] = 2
    weight.data.add_(1)
    assert (weight.tolist(), weight.is_leaf) == ([3, 2], True)
    view = weight.detach()[1:]
    weight.set_value(np.array([5, 6], np.float32))
    assert view.tolist() == [6]
