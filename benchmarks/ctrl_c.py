"""Measures how soon Ctrl-C ends a process that is in the middle of a long call.

    sampan run benchmarks/ctrl_c.py [CASE ...]

Each case runs in a process of its own, first at a small size, which loads its kernels. It gets SIGINT a second into the
large call. The times are those until `except KeyboardInterrupt` and until the process has gone. The exit status is 1 if
the first is over a second.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time

import paddle


def repeated(function, *arguments):
    def forever():
        while True:
            function(*arguments)

    return forever


def compiled_loop(size):
    @paddle.jit.to_static
    def layers(x):
        for _ in range(4):
            x = paddle.tanh(x @ x)
        return x

    x = paddle.rand([512, 512])
    for _ in range(3):
        layers(x)
    return repeated(layers, x) if size > 1 else lambda: None


def compilation(size):
    @paddle.jit.to_static
    def chain(x):
        for step in range(9 * size):
            x = (paddle.tanh, paddle.erf, paddle.sin)[step % 3](x) * x
        return x

    x = paddle.rand([4096])
    chain(x), chain(x)
    return lambda: chain(x)


def on_noise(function, *shapes):
    def prepare(size):
        arguments = [paddle.rand([max(extent * size // LARGE, 1) for extent in shape]) for shape in shapes]
        return repeated(function, *arguments) if size > 1 else lambda: function(*arguments)

    return prepare


def scattering(function):
    def prepare(size):
        count = 60_000 * size
        return repeated(function, paddle.randint(0, count, [count])) if size > 1 else lambda: function(paddle.arange(9))

    return prepare


def index_add(ids):
    ones = paddle.ones(ids.shape)
    return paddle.index_add(ones, ids, 0, ones)


SMALL, LARGE = 1, 1000
CASES = {
    "matmul": on_noise(paddle.matmul, [8000, 8000], [8000, 8000]),
    "compiled-loop": compiled_loop,
    "compilation": compilation,
    "svd": on_noise(paddle.linalg.svd, [3000, 3000]),
    "det": on_noise(paddle.linalg.det, [7000, 7000]),
    "bincount": scattering(paddle.bincount),
    "index_add": scattering(index_add),
    "argsort": on_noise(paddle.argsort, [50_000_000]),
    "unique": on_noise(paddle.unique, [50_000_000]),
    "fft": on_noise(paddle.fft.fft, [10_000_019]),
}


def victim(name):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    CASES[name](SMALL)()
    call = CASES[name](LARGE)
    try:
        print("starting", flush=True)
        call()
    except KeyboardInterrupt:
        print("caught", flush=True)
        raise


def measure(name):
    command = [sys.executable, "-m", "sampan", "run", __file__, "--victim", name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        child.stdout.readline()
        time.sleep(1)
        child.send_signal(signal.SIGINT)
        sent = time.perf_counter()
        if not child.stdout.readline():
            sys.exit(f"{name} ended before Ctrl-C. To see why, run: {' '.join(command)}")
        caught = time.perf_counter() - sent
    print(f"{name:14} caught after {caught:.2f} s, gone after {time.perf_counter() - sent:.2f} s", flush=True)
    return caught


if __name__ == "__main__":
    if sys.argv[1:2] == ["--victim"]:
        victim(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as empty:  # or the compilation would be found on disk
            os.environ["SAMPAN_CACHE_DIR"] = empty
            sys.exit(max(map(measure, sys.argv[1:] or CASES)) > 1)
