import pytest

from ops.harness import running


@pytest.fixture(autouse=True)
def on_the_reference():
    with running("reference"):
        yield
