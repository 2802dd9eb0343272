"""`sampan run --paddle` and SAMPAN_PADDLE. A dialect lasts for a whole process, so each test starts one."""

from pathlib import Path

import pytest

from sampan import _dialects
from test_alias_and_command import RUN, python

CALLS = Path(__file__).with_name("dialect_calls.py")
TRAINING = """
import pickle
import numpy as np, paddle
from paddle import static

x = paddle.to_tensor(2.0, stop_gradient=False)
(x * x).backward()
assert x.shape == [1] and x.grad.numpy()[0] == 4

square = paddle.jit.to_static(lambda x: (x * x).sum())
assert [square(paddle.ones([n])).numpy()[0] for n in (2, 2, 2, 3)] == [2, 2, 2, 3]
assert pickle.loads(pickle.dumps(paddle.nn.functional.relu)) is paddle.nn.functional.relu

paddle.enable_static()
x = static.data("x", [None, 2])
loss = paddle.mean(static.nn.fc(x, 1) ** 2)
paddle.optimizer.SGD(0.1).minimize(loss)
executor = static.Executor()
executor.run(static.default_startup_program())
runs = [executor.run(feed={"x": np.ones((3, 2), "float32")}, fetch_list=[loss, paddle.shape(x)[0]]) for _ in range(2)]
assert runs[1][0][0] < runs[0][0][0] and runs[0][1].tolist() == [3]
"""


@pytest.mark.parametrize("dialect", ["1.8", "2.4", "2.6"])
def test_calls_give_that_releases_results(dialect):
    assert python(CALLS, SAMPAN_PADDLE=dialect, SAMPAN_KERNELS="reference").stdout.strip() == ""


def test_losses_of_one_element_train_in_every_mode():
    python("-W", "error", "-c", TRAINING, SAMPAN_PADDLE="2.4", SAMPAN_KERNELS="reference")


@pytest.mark.parametrize(
    ("option", "printed"),
    [(["--paddle", "1.8"], "1.8.5 8 False"), (["--paddle=2.6"], "2.6.2 6 True")],
)
def test_the_option_sets_the_version_and_the_mode(option, printed):
    program = (
        "import paddle, sys; print(paddle.__version__, paddle.version.minor, paddle.in_dynamic_mode(), sys.argv[1])"
    )
    assert python(*RUN, *option, "-c", program, "--paddle").stdout == f"{printed} --paddle\n"


def test_an_unknown_release_is_refused():
    assert "invalid choice" in python(*RUN, "--paddle", "2.5", "-c", "", status=2).stderr
    assert "SAMPAN_PADDLE is '2.5'" in python("-c", "import paddle", status=1, SAMPAN_PADDLE="2.5").stderr


def test_older_releases_give_alltoall_its_input_first():
    def alltoall(out_list, in_list, group=None):
        return out_list, in_list, group

    assert _dialects._input_first(alltoall, "in", "out", "group") == ("out", "in", "group")
    assert _dialects._input_first(alltoall, "in", out_list="out") == ("out", "in", None)
