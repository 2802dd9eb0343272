import pytest

import sampan as paddle
from sampan import static


@pytest.fixture
def programs():
    """Static mode, with fresh default programs, names and scope."""
    paddle.seed(0)
    paddle.enable_static()
    try:
        with (
            static.program_guard(static.Program(), static.Program()),
            static.scope_guard(static.Scope()),
            paddle.utils.unique_name.guard(),
        ):
            yield static.default_main_program(), static.default_startup_program()
    finally:
        paddle.disable_static()


@pytest.fixture
def run(programs):
    """Runs the startup program once, and then the main one with the keywords as its feed."""
    executor, started = static.Executor(), []

    def run(fetches=None, program=None, **feed):
        if not started:
            started.append(executor.run(programs[1]))
        return executor.run(program or programs[0], feed, fetches)

    return run
