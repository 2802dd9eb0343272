"""Whole training runs: they learn, repeat to the bit on any number of threads and agree with the reference."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest

import sampan as paddle
import training_runs
from training_runs import RUNS, start, train, weights


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Maps the two switches, which are read at import, to the results of a process of their own."""

    @functools.cache
    def run(kernels, threads):
        path = tmp_path_factory.mktemp("training") / "results.npz"
        environment = os.environ | {"SAMPAN_KERNELS": kernels, "OMP_NUM_THREADS": str(threads)}
        subprocess.run([sys.executable, training_runs.__file__, path], env=environment, check=True, timeout=600)
        with np.load(path) as arrays:
            return dict(arrays)

    return run


@pytest.mark.parametrize("name", RUNS)
def test_learns(name, results):
    losses = results("generated", 2)[f"{name} losses"]
    assert losses[-1] < losses[0] / 10


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", RUNS)
def test_same_bits_on_any_number_of_threads(name, threads, results):
    for key in (f"{name} losses", f"{name} weights"):
        assert results("generated", threads)[key].tobytes() == results("generated", 2)[key].tobytes()


@pytest.mark.parametrize("name", RUNS)
def test_kernels_agree_with_the_reference(name, results):
    generated, reference = (results(kernels, 2)[f"{name} losses"] for kernels in ("generated", "reference"))
    np.testing.assert_allclose(generated[:5], reference[:5], rtol=1e-4)
    np.testing.assert_allclose(generated, reference, atol=0.01 * reference[0])  # rounding grows with every step


def test_the_physics_run_finds_the_solution():
    net, optimizer, loss_of = start("physics")
    train(optimizer, loss_of, 60)
    x = np.linspace(-1, 1, 9, dtype="float32")[:, None]
    np.testing.assert_allclose((1 - x * x) * net(paddle.to_tensor(x)).numpy(), 1 - np.cosh(x) / np.cosh(1), atol=0.02)


@pytest.mark.parametrize("label", [10, -1, 2**40])
def test_a_bad_batch_leaves_the_run_as_it_was(label):
    def run(interrupted):
        net, optimizer, loss_of = start("mlp")
        net.eval()  # or the failed batch would take a random draw
        train(optimizer, loss_of, 2)
        if interrupted:
            x, labels = paddle.ones([300, 96]), paddle.to_tensor([0] * 299 + [label])
            with pytest.raises((ValueError, IndexError), match=str(label)):
                train(optimizer, lambda: paddle.nn.functional.cross_entropy(net(x), labels), 1)
        train(optimizer, loss_of, 2)
        return weights(net)

    np.testing.assert_array_equal(run(True), run(False))
