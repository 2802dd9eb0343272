import pytest

import sampan as paddle
from cuda.simulation import REAL, gpus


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
