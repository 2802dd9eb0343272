"""What a long job needs: bounded holdings, Ctrl-C, threads, fork, and a cache that many processes write."""

import contextlib
import functools
import gc
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import sampan as paddle
from engine.test_runtime import handling_ctrl_c, printed, python
from ops.harness import running
from sampan import nn
from sampan._engine.backends.cpu import loops, rows
from sampan._engine.core import blas, dtypes
from sampan._engine.ops import solvers
from sampan._engine.runtime import aside, cache, jit, kernel, stretch

posix = pytest.mark.skipif(sys.platform == "win32", reason="forks or sends signals")


def store_number(k, number):
    with k.tasks():
        k.output("out", dtypes.int64)[0] = number


def bound(compiled):
    return stretch.bind([stretch.Launch(compiled, 1, [(0, 0)], [])], brief=True)


def stored_by(launch):
    out = np.zeros(1, np.int64)
    assert launch(out) == 0
    return out[0]


@pytest.fixture
def forgetful(monkeypatch, tmp_path):
    """Wraps a generator so that only plans keep its kernels, each of which has an engine to itself."""
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel, "_KEPT", 0)
    monkeypatch.setattr(jit, "_PER_ENGINE", 1)
    return kernel.kernel()


def test_kernels_are_unloaded_unless_a_plan_holds_them(forgetful):
    build = forgetful(store_number)
    kept = bound(build(-1))
    before = len(jit._addresses), len(jit._engines)
    assert [stored_by(bound(build(number))) for number in range(40)] == list(range(40))
    assert len(jit._addresses) <= before[0] + 1
    assert len(jit._engines) <= before[1] + 1
    compilations = jit.compilations
    assert (stored_by(kept), stored_by(bound(build(7)))) == (-1, 7)
    assert jit.compilations == compilations  # it came back from disk


def test_a_product_keeps_its_epilogue_loaded(forgetful, monkeypatch):
    """The epilogue is the one kernel that is called by another, and not by the scheduler."""
    leases = []

    def load(function, target, label, load=jit.load):
        address = load(function, target, label)
        leases.extend(engine.lease for engine in jit._engines if engine.lease() is address.lease)
        return address

    monkeypatch.setattr(jit, "load", load)
    monkeypatch.setattr(loops, "fused", forgetful(loops.fused.__wrapped__))
    x = paddle.full([96, 96], 0.125)
    with running("generated"):
        function = paddle.jit.to_static(lambda x: paddle.floor(x @ x).square().ceil() - x)
        for _ in range(2):
            function(x)
        leases.clear()
        function(x)
        gc.collect()
        assert leases
        assert all(lease() for lease in leases)
        assert (function(x).numpy() == 0.875).all()


def test_trimming_survives_other_processes_and_clears_old_drafts(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(tmp_path))
    for name in ("kernel-old", "kernel-old.1.tmp", "kernel-new.2.tmp"):
        (tmp_path / name).write_bytes(b"x")
        if "old" in name:
            os.utime(tmp_path / name, (0, time.time() - 7200))
    monkeypatch.setattr(cache, "entries", lambda listed=cache.entries: [tmp_path / "kernel-vanished", *listed()])
    cache._trim()
    assert sorted(os.listdir(tmp_path)) == ["kernel-new.2.tmp", "kernel-old"]


@contextlib.contextmanager
def ctrl_c_inside(owner, name):
    """Makes a function send Ctrl-C and then stay deaf to it, as native code does, until the block has ended."""
    real, gate, ended = getattr(owner, name), threading.Event(), threading.Event()

    def stuck(*arguments, **options):
        assert threading.current_thread() is not threading.main_thread()
        os.kill(os.getpid(), signal.SIGINT)
        gate.wait(60)
        ended.set()
        return real(*arguments, **options)

    try:
        with mock.patch.object(owner, name, stuck), handling_ctrl_c(signal.default_int_handler):
            with pytest.raises(KeyboardInterrupt):
                yield
            assert not ended.is_set()
    finally:
        gate.set()
        aside._let_them_end()


@posix
def test_ctrl_c_in_a_compilation(forgetful):
    build = forgetful(store_number)
    with ctrl_c_inside(jit, "object_code"):
        build(123)
    assert stored_by(bound(build(123))) == 123


@posix
@pytest.mark.parametrize(
    ("call", "owner", "name", "shape"),
    [
        (paddle.linalg.eigvalsh, np.linalg, "eigvalsh", [400, 400]),
        (paddle.unique, np, "unique", [1 << 22]),
    ],
)
def test_ctrl_c_in_numpy(call, owner, name, shape):
    x = paddle.zeros(shape)
    with ctrl_c_inside(owner, name):
        call(x)
    assert not call(x).numpy().any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_determinant_releases_the_gil_and_keeps_its_bits(dtype, monkeypatch):
    if blas.routine("dgetrf") is None:
        pytest.skip("this NumPy has no OpenBLAS of its own")
    x = (np.random.default_rng(0).standard_normal((4, 256, 256)) / 9.7).astype(dtype)
    x[2, :, 5], x[3] = 0, x[3] * 1e6
    calls = paddle.linalg.det, paddle.linalg.slogdet
    expected = [call(paddle.to_tensor(x)).numpy() for call in calls]
    monkeypatch.setattr(solvers, "_LONG", 0)
    with mock.patch.multiple(np.linalg, det=None, slogdet=None):
        for call, values in zip(calls, expected):
            np.testing.assert_array_equal(call(paddle.to_tensor(x)).numpy(), values)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_scatter_is_cut_into_rounds_that_keep_its_order(threads, monkeypatch):
    rng = np.random.default_rng(0)
    ids, values, expected = rng.integers(0, 50, 40_001), rng.standard_normal(40_001, "float32"), np.zeros(50, "float32")
    np.add.at(expected, ids, values)
    monkeypatch.setattr(rows, "_LONG", 0)
    with running("generated", threads=threads), mock.patch.object(stretch, "bind", wraps=stretch.bind) as bind:
        total = paddle.index_add(paddle.zeros([50]), paddle.to_tensor(ids), 0, paddle.to_tensor(values))
    np.testing.assert_array_equal(total.numpy(), expected)
    assert max(launch.rounds for call in bind.call_args_list for launch in call.args[0]) == 3


def test_a_call_on_another_thread_raises_here_and_keeps_to_static_compiling():
    with pytest.raises(ValueError, match="positive"):
        paddle.linalg.cholesky(paddle.zeros([400, 400]))
    calls = []
    function, x = paddle.jit.to_static(lambda x: paddle.linalg.cholesky(x)), paddle.eye(400) * 4
    with mock.patch("warnings.warn", calls.append):
        assert [float(function(x).sum()) for _ in range(4)] == [800] * 4
    assert calls == []


def test_a_system_with_no_threads_to_give(monkeypatch):
    monkeypatch.setattr(aside._thread, "start_new_thread", mock.Mock(side_effect=RuntimeError))
    assert aside.call(threading.get_ident) == threading.get_ident()


@posix
@pytest.mark.parametrize("caught", [False, True])
def test_only_a_normal_exit_waits_for_an_abandoned_call(caught):
    result = python(f"""
    import os, signal, time
    from sampan._engine.runtime import aside
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        aside.call(lambda: (os.kill(os.getpid(), signal.SIGINT), time.sleep({0.5 if caught else 60}), print("ended")))
    except {"KeyboardInterrupt" if caught else "()"}:
        pass
    """)
    assert (result.returncode, result.stdout) == ((0, "ended\n") if caught else (-signal.SIGINT, ""))


def network(seed):
    model, rng = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.Tanh()), np.random.default_rng(seed)
    for parameter in model.parameters():
        parameter.set_value(rng.standard_normal(parameter.shape, "float32") / 8)
    return model


def batches(seed):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal((300 + step % 2 * 8, 64), "float32") for step in range(12)]


def train(seed, compiled):
    model = network(seed)
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())

    def step(x):
        loss = (model(x) - x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    run = paddle.jit.to_static(step) if compiled else step
    return [float(run(paddle.to_tensor(x))) for x in batches(seed)]


@contextlib.contextmanager
def switching_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


@pytest.mark.filterwarnings("error")
def test_threads_train_and_predict_at_once(tmp_path):
    shared = network(9).eval()
    paddle.jit.save(shared, prefix := str(tmp_path / "model"), [paddle.static.InputSpec([None, 64])])
    predictor = paddle.inference.create_predictor(paddle.inference.Config(prefix + ".json", prefix + ".pdiparams"))

    def predict(model, seed):
        with paddle.no_grad():  # which must not reach the threads that train
            return [model(paddle.to_tensor(x)).numpy() for x in batches(seed)]

    def serve(seed):
        own = predictor.clone()
        return predict(lambda x: own.run([x])[0], seed)

    def mixed(seed):
        with paddle.amp.auto_cast(dtype="bfloat16"):
            return predict(lambda x: shared(x).astype("float32"), seed)

    kinds = [functools.partial(train, compiled=compiled) for compiled in (False, True)]
    kinds += [functools.partial(predict, model) for model in (shared, paddle.jit.to_static(lambda x: shared(x)))]
    jobs = [functools.partial(kind, seed) for kind in (*kinds, serve, mixed) for seed in (0, 1)]
    with running(None, threads=2):
        with switching_often(), ThreadPoolExecutor(len(jobs)) as callers:
            together = list(callers.map(lambda job: job(), jobs))
        for job, results in zip(jobs, together):
            for got, alone in zip(results, job(), strict=True):
                np.testing.assert_allclose(got, alone, atol=1e-5)
    assert gc.isenabled()


@posix
def test_forking_while_other_threads_compile_and_compute(tmp_path):
    code = """
    import gc, itertools, os, signal, threading
    parts = [paddle.add, paddle.multiply, paddle.maximum, paddle.minimum]

    def compile_one(chain):
        @paddle.jit.to_static
        def formula(y):
            for part in chain:
                y = part(y, x)
            return y
        first, _, last = (float(formula(x).max()) for _ in range(3))
        assert first == last

    def compute():
        assert float(paddle.linalg.inv(paddle.eye(300)).sum() + (x @ x).max() + paddle.rand([4]).floor().sum()) == 600

    def repeat(job):
        while not over.is_set():
            job()

    chains, over = itertools.product(parts, repeat=6), threading.Event()
    jobs = [compute, lambda: compile_one(next(chains))]
    for job in jobs:
        job()
    threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    statuses = []
    for number in range(8):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            compute()
            compile_one([paddle.subtract] * (number + 2))
            os._exit(0 if gc.isenabled() else 3)
        statuses.append(os.waitpid(child, 0)[1])
    over.set()
    print(statuses)
    """
    assert printed(code, OMP_NUM_THREADS=2, SAMPAN_CACHE_DIR=tmp_path) == str([0] * 8)


@posix
def test_processes_share_a_cold_cache_and_are_killed_as_they_write(tmp_path):
    code = f"""
    import builtins, os, signal
    from sampan._engine.runtime import cache
    os.environ["SAMPAN_CACHE_DIR"] = {str(tmp_path / "cold")!r}
    cache._STORES_BETWEEN_TRIMS = 1

    def dying(path, mode, **options):
        file = builtins.open(path, mode, buffering=0, **options)
        if "x" in mode:
            file.write(b"half of an entry")
            os.kill(os.getpid(), signal.SIGKILL)
        return file

    def start(doomed):
        if child := os.fork():
            return child
        if doomed:
            cache.open = dying
        before = jit.compilations
        assert float(paddle.nn.functional.softmax(x.astype("float64")).max()) == 1 / 300
        os._exit(100 + (jit.compilations > before))

    def statuses(*fates):
        return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in [start(fate) for fate in fates]]

    assert statuses(True, True) == [-signal.SIGKILL] * 2
    crowd = statuses(*[True, False] * 4)
    assert 101 in crowd and set(crowd[1::2]) <= {{100, 101}} and set(crowd[::2]) <= {{100, -signal.SIGKILL}}, crowd
    print(statuses(False))
    """
    assert printed(code, OMP_NUM_THREADS=1) == "[100]"
    assert list((tmp_path / "cold").glob("*.tmp"))
