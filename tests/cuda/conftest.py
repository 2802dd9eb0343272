import gc

import pytest

import sampan as paddle
from cuda import assembler, hosted
from cuda.simulation import EVERYTHING, REAL, gpus
from sampan._engine.backends.cuda import assemble
from sampan._engine.backends.cuda.steps import Launch
from sampan._engine.core import devices, dispatch


@pytest.fixture(scope="package", autouse=True)
def _rare_collections():
    """The kernels and plans that these tests keep make each full collection slow."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, 500)
    yield
    gc.set_threshold(young, middle, old)


@pytest.fixture(params=["simulated", REAL])
def gpu(request):
    """Makes gpu:0 current. It is the simulated machine, or None for a real GPU."""
    with gpus(request.param) as machine:
        paddle.set_device("gpu:0")
        yield machine


@pytest.fixture(params=["simulated", REAL])
def two_gpus(request):
    """The CPU stays current."""
    with gpus(request.param, gpus=2) as machine:
        yield machine


@pytest.fixture(scope="session")
def batches(tmp_path_factory):
    yield (waiting := assembler.Batches(tmp_path_factory.mktemp("ptx")))
    waiting.flush()


@pytest.fixture
def on_grid(batches):
    """Ops run as kernels over the bare simulated grid. It is their steps, which ptxas gets in a later batch."""
    with hosted.planning(steps := []):
        yield steps
    batches.add(step.kernel for step in steps if isinstance(step, Launch))


def _is_rare(kernel):
    """ptxas sees plenty of loops with 32-bit indices among the records and the workloads."""
    return ("kept", "extents") not in [field[:2] for field in kernel.fields]


@pytest.fixture(params=["grid", *["simulated"] * EVERYTHING, REAL])
def planned(request, monkeypatch, batches):
    """The steps of the test's ops, which run on the bare grid or on a GPU."""
    if request.param == "grid":
        with hosted.planning(steps := []):
            yield steps
        batches.add(step.kernel for step in steps if isinstance(step, Launch) and (EVERYTHING or _is_rare(step.kernel)))
        return

    def noting(*arguments, lower=assemble.lower):
        steps.extend((made := lower(*arguments))[0])
        return made

    steps = []
    monkeypatch.setattr(assemble, "lower", noting)
    monkeypatch.setattr(dispatch, "_plans", {})
    with gpus(request.param), devices.using(0, prompt=True):
        yield steps
