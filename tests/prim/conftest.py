import pytest

import sampan as paddle
from sampan.base import core


@pytest.fixture(autouse=True)
def switches_off():
    yield
    core._set_prim_all_enabled(False)
    core.set_prim_eager_enabled(False)
    paddle.incubate.autograd.disable_prim()
    for types in core.prim_config.values():
        types.clear()


@pytest.fixture
def block():
    """The global block of a new default program, in static mode."""
    paddle.enable_static()
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        yield paddle.static.default_main_program().global_block()
    paddle.disable_static()
