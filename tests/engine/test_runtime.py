"""The kernel cache, the thread pool and the buffer pool."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ops.harness import running
from sampan._engine.core import dtypes
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import TensorType
from sampan._engine.ops import products, transcendental
from sampan._engine.runtime import buffers, cache, isa, jit, stretch, threads
from sampan._engine.runtime.kernel import kernel

PROGRAM = """
import numpy as np, sampan as paddle
from sampan._engine.runtime import isa, jit, pool
x = paddle.to_tensor(np.ones((300, 300), "float32"))
assert float((x @ x).sum()) == 300**3
"""


def python(code, **environment):
    clean = {name: value for name, value in os.environ.items() if name not in ("SAMPAN_KERNELS", "SAMPAN_ISA")}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PROGRAM + textwrap.dedent(code)]
    env = clean | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


def printed(code, **environment):
    result = python(code, **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_the_cache_is_reused_and_survives_damage(tmp_path):
    def compilations():
        return int(printed("print(jit.compilations)", SAMPAN_CACHE_DIR=tmp_path / "cache"))

    assert compilations() > 4
    assert compilations() == 0
    truncated, flipped, swapped, shared, other, *_ = sorted((tmp_path / "cache").iterdir())
    truncated.write_bytes(truncated.read_bytes()[:200])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\x01")
    swapped.write_bytes(other.read_bytes())
    shared.chmod(0o666)
    assert compilations() == 4
    assert compilations() == 0


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert int(printed("print(jit.compilations)", SAMPAN_CACHE_DIR=tmp_path / "file" / "cache")) > 0


def test_the_cache_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 40_000)
    monkeypatch.setattr(cache, "_STORES_BETWEEN_TRIMS", 1)
    (tmp_path / "notes.txt").write_bytes(bytes(20_000))
    for number in range(20):
        cache.store(str(number), bytes(1000))
    assert len(cache.entries()) == 9
    assert (tmp_path / "notes.txt").exists()


def test_switches():
    lowest = isa.available()[-1].name
    assert printed("print(isa.current().name, pool.count())", SAMPAN_ISA=lowest, OMP_NUM_THREADS=3) == f"{lowest} 3"
    assert printed("print(len(jit._addresses))", SAMPAN_KERNELS="reference") == "0"
    assert "one of: reference, generated" in python("", SAMPAN_KERNELS="fast").stderr
    assert "not a positive integer" in python("", OMP_NUM_THREADS="many").stderr
    assert "matmul(" in python("", SAMPAN_DUMP="graphs").stderr
    assert "define i64" in python("", SAMPAN_DUMP="kernels").stderr


def test_cgroup_quotas(tmp_path):
    (membership := tmp_path / "cgroup").write_text("0::/pod/box\n")
    (tmp_path / "pod/box").mkdir(parents=True)
    (tmp_path / "pod/box/cpu.max").write_text("max 100000\n")
    assert threads._quota(tmp_path, membership) == float("inf")
    (tmp_path / "pod/cpu.max").write_text("250000 100000\n")
    assert threads._quota(tmp_path, membership) == 2.5
    (tmp_path / "cpu").mkdir()
    (tmp_path / "cpu/cpu.cfs_quota_us").write_text("50000\n")
    (tmp_path / "cpu/cpu.cfs_period_us").write_text("100000\n")
    assert threads._quota(tmp_path, membership) == 0.5


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_forked_child_gets_workers_of_its_own():
    code = """
    import os
    if os.fork() == 0:
        print(len(os.listdir("/proc/self/task")), float(paddle.tanh(x @ x).sum()), flush=True)
        os._exit(0)
    os.wait()
    """
    assert printed(code, OMP_NUM_THREADS=3, OPENBLAS_NUM_THREADS=1) == "3 90000.0"


def test_many_callers_share_the_pool():
    arrays = [np.random.default_rng(seed).standard_normal((150 + seed, 150)).astype("float32") for seed in range(20)]

    def work(array):
        x = from_array(array)
        return {transcendental.tanh(products.matmul(x, products.swapped(x), None))._data.tobytes() for _ in range(10)}

    with running("generated", threads=3), ThreadPoolExecutor(len(arrays)) as callers:
        assert list(callers.map(work, arrays)) == list(map(work, arrays))


@kernel()
def meet(k):
    """Says that it has arrived, then waits until `count` have."""
    arrivals, count = k.output("arrivals", dtypes.int64), k.integer("count")
    with k.tasks():
        arrivals.atomic("add", 1)
        with k.forever() as leave_if:
            leave_if(arrivals.atomic_load() >= count)


@kernel(most=1)
def nap(k):
    """Counts its tasks, of a hundredth of a second each. The first sends Ctrl-C."""
    count = k.output("count", dtypes.int64)
    with k.tasks():
        with k.when(count.atomic("add", 1).eq(0)):
            k.call("kill", f"i32 {os.getpid()}", f"i32 {signal.SIGINT.value}", returns=dtypes.int32)
        k.call("usleep", "i32 10000", returns=dtypes.int32)


@contextlib.contextmanager
def handling_ctrl_c(handler):
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def naps(count, tasks):
    return stretch.bind([stretch.Launch(nap(), tasks, [(0, 0)], [])], brief=False)(count)


@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.parametrize("tasks", [3, 3000], ids=["a short call finishes", "a long one stops"])
def test_ctrl_c(thread_count, tasks):
    count = np.zeros(1, np.int64)
    with (
        running("generated", threads=thread_count),
        handling_ctrl_c(signal.default_int_handler),
        pytest.raises(KeyboardInterrupt),
    ):
        naps(count, tasks)
    assert count[0] == 3 if tasks == 3 else count[0] < tasks // 2


def test_a_programs_own_handler_runs_once_the_call_is_whole():
    count, seen = np.zeros(1, np.int64), []
    with running("generated", threads=1), handling_ctrl_c(lambda *_: seen.append(int(count[0]))):
        assert naps(count, 100) == 0
    assert seen == [100]


@pytest.mark.parametrize("tasks", [[2], [1, 1], [1, *[0] * 100, 1]], ids=["one step", "two steps", "far apart"])
def test_tasks_really_run_side_by_side(tasks):
    """Each task waits for the other, so one thread would never finish; the timer then lets it out."""
    arrivals = np.zeros(2, np.int64)
    timer = threading.Timer(30, arrivals.fill, [100])
    timer.start()
    with running("generated", threads=2):
        launches = [  # those in between follow the first
            stretch.Launch(meet(), count, [(0, 0), 2], []) if count else stretch.Launch(meet(), 1, [(0, 8), 0], [0])
            for count in tasks
        ]
        assert stretch.bind(launches, brief=False, wide=True)(arrivals) == 0
    timer.cancel()
    assert list(arrivals) == [2, tasks.count(0)]


@kernel()
def stamp(k):
    """Each task adds the time on a shared clock to its own entry, so a task that ran twice shows."""
    clock, times = k.output("clock", dtypes.int64), k.output("times", dtypes.int64)
    with k.tasks() as task:
        with k.loop(0, 50):
            clock.atomic_load()
        (times + task).atomic("add", clock.atomic("add", 1) + 1)


@pytest.mark.parametrize("thread_count", [2, 5])
def test_every_task_runs_once_and_in_its_turn(thread_count):
    rng, count = np.random.default_rng(thread_count), 300
    shapes = [(int(rng.choice([1, 1, 3])), int(rng.choice([1, 1, 2, 37]))) for _ in range(count)]
    after = [
        sorted(set(rng.integers(0, number, rng.integers(3)).tolist())) if number else [] for number in range(count)
    ]
    with running("generated", threads=thread_count):
        launches = [
            stretch.Launch(stamp(), tasks, [(0, 0), (number + 1, 0)], after[number], rounds)
            for number, (rounds, tasks) in enumerate(shapes)
        ]
        launch = stretch.bind(launches, brief=False)
        for _ in range(20):
            clock, times = np.zeros(1, np.int64), [np.zeros(shape, np.int64) for shape in shapes]
            assert launch(clock, *times) == 0
            assert np.array_equal(np.sort(np.concatenate(times, axis=None)), np.arange(clock[0]) + 1)
            for own, earlier in zip(times, after):
                assert all(times[number].max() < own.min() for number in earlier)
                assert (own[:-1].max(axis=1) < own[1:].min(axis=1)).all()


def test_products_flush_denormals_and_restore_the_mode():
    tiny = np.full((64, 64), 1e-40, np.float32)
    with running("generated"):
        assert not products.matmul(from_array(tiny), from_array(np.ones_like(tiny)), None)._data.any()
    assert (tiny * np.float32(2)).all()


def test_kernels_compile_for_other_processors(monkeypatch):
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    sizes = []

    def compile_only(function, target, label):
        triple = {"x86": "x86_64-unknown-linux-gnu", "arm": "aarch64-unknown-linux-gnu"}[target.family]
        sizes.append(len(jit.object_code(function.source(), target.cpu, triple)))
        return 0

    from sampan._engine.backends.cpu import dots, packing, staging, tile, tiling
    from sampan._engine.runtime import scheduler

    monkeypatch.setattr(jit, "load", compile_only)
    for name in ("avx512", "neon"):
        known = next(target for target in isa.KNOWN if target.name == name)
        target = isa.Isa(f"foreign {name}", known.family, known.vector_bytes, known.registers, known.cpu)
        with running("generated", target=target):
            tile.tile(dtypes.float32, 4, True)
            packing.pack_panels(dtypes.float32, "depth", 64)
            tiling.multiply(dtypes.float32, False)
            tile.tile(dtypes.float32, 4, True, feed=64)
            staging.turned(dtypes.float32)
            dots.dot_rows(dtypes.float32, 3)
            for build in (scheduler.run_tasks, scheduler.work, scheduler.serve, scheduler.share, scheduler.enter):
                build()
    assert len(sizes) == 22
    assert min(sizes) > 500


def floats(count):
    return buffers.allocator(TensorType((count,), dtypes.float32).dense())


def test_a_block_is_reused_only_when_its_last_view_has_gone():
    allocate = floats(100_000)
    view = allocate()[10:].reshape(-1, 2).T
    address = view.ctypes.data - 40
    other = allocate()
    assert other.ctypes.data != address
    del other, view
    assert address in [array.ctypes.data for array in (allocate(), allocate())]


def test_freeing_runs_no_python_where_a_ctrl_c_would_be_lost():
    garbage, frames = [floats(100_000)(), TensorType((12345, 67), dtypes.float32)], []
    sys.setprofile(lambda frame, event, _: frames.append(frame.f_code.co_name) if event == "call" else None)
    garbage.clear()
    sys.setprofile(None)
    assert frames == []


def test_idle_memory_is_bounded(monkeypatch):
    buffers._trim(sys.maxsize)
    monkeypatch.setattr(buffers, "_peak", 0)
    busy = buffers.held()[0]
    for megabytes in range(1, 200):
        floats(megabytes << 18)()
    assert buffers.held()[1] <= (busy + (224 << 20)) * 1.5 + (32 << 20)


def test_an_impossible_allocation_is_an_error():
    with pytest.raises(MemoryError, match=r"float32\[35184372088832\]"):
        floats(1 << 45)()
    assert floats(100_000)().shape == (100_000,)
