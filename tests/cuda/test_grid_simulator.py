"""The simulated grid notices the mistakes that it is there to catch."""

import numpy as np
import pytest

from cuda import grid
from sampan._engine.backends.cuda.kernel import THREADS, kernel
from sampan._engine.core.dtypes import int32


@kernel
def trial(k, body):
    body(k, k.output("data", int32), k.thread())


def run(body, size=THREADS, writable=True):
    memory = np.full(size + 16, -5, np.int32)
    data = memory[-memory.ctypes.data % 64 // 4 :][:size]
    start = data.ctypes.data
    grid.launch(trial(body)(False).name, (1,), (THREADS,), [start], [(start, start + data.nbytes, writable)])
    return data


def number(k, data, thread):
    data[thread] = thread


def test_shuffles_move_values_within_each_warp():
    def shuffles(k, data, thread):
        for part, (mode, operand) in enumerate([("bfly", 5), ("up", 3), ("idx", thread * 7 & 31)]):
            data[thread + part * THREADS] = k.shuffle(thread, mode, operand)

    threads = np.arange(THREADS)
    expected = [threads ^ 5, np.where(threads % 32 < 3, threads, threads - 3), (threads & -32) + threads * 7 % 32]
    np.testing.assert_array_equal(run(shuffles, 3 * THREADS).reshape(3, -1), expected)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("waits", [False, True])
def test_shared_memory_is_right_only_with_a_barrier(waits, backward, monkeypatch):
    def mirror(k, data, thread):
        board = k.shared(THREADS, int32)
        board[thread] = k.shuffle(thread, "bfly", 0)
        if waits:
            k.barrier()
        data[thread] = board[THREADS - 1 - thread]

    monkeypatch.setattr(grid, "BACKWARD", backward)
    assert (run(mirror) == np.arange(THREADS)[::-1]).all() == waits


def past_shared(k, data, thread):
    k.shared(THREADS - 1, int32)[thread] = thread


def misaligned(k, data, thread):
    data[0] = (data + 1).load(4).lane(0)


def half_a_warp(k, data, thread):
    with k.when(thread < 16):
        data[thread] = k.shuffle(thread, "bfly", 1)


def one_warp_waits(k, data, thread):
    with k.when(thread < 32):
        k.barrier()


@pytest.mark.parametrize(
    ("body", "options", "fault"),
    [
        (number, {"size": THREADS - 1}, "illegal address"),
        (number, {"writable": False}, "illegal address"),
        (past_shared, {}, "illegal address"),
        (misaligned, {}, "misaligned"),
        (half_a_warp, {}, "diverged"),
        (one_warp_waits, {}, "barrier"),
    ],
)
def test_faults(body, options, fault):
    with pytest.raises(grid.Fault, match=fault):
        run(body, **options)
    np.testing.assert_array_equal(run(number), np.arange(THREADS))


def test_scattered_accesses_and_bank_conflicts_are_counted():
    def wasteful(k, data, thread):
        board = k.shared(32 * THREADS, int32)
        board[32 * thread] = data[8 * thread]

    with grid.traffic() as figures:
        run(number)
        run(wasteful, 8 * THREADS)
    assert figures == [(1, 1), (1 / 8, 32)]
