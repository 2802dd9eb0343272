import subprocess
import sys

import pytest

PROGRAM = """
import resource, sampan as paddle
x, weight = paddle.ones([2, 4, 4, 4]), paddle.ones([4, 4, 3, 3])
resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
try:
    paddle.nn.functional.conv2d(x, weight, padding=[2**30, 1])
except MemoryError as error:
    print(error)
print(x.sum().item())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_result_that_cannot_fit_is_refused_before_it_is_planned():
    message, total = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).splitlines()
    assert "float32[2, 4, 2147483650, 4] result" in message
    assert total == "128.0"
