import dataclasses

import pytest

from random_programs.check import check
from random_programs.generator import generate


@pytest.mark.parametrize("seed", range(300))
def test_every_way_of_running_agrees(seed):
    program = generate(seed)
    print(program.source)  # shown on failure
    check(program)


def test_a_small_difference_is_noticed():
    source = "def program(x, w, y, mode):\n    return [x * (1.001 if mode.static else 1)]"
    with pytest.raises(AssertionError, match="static is"):
        check(dataclasses.replace(generate(0), source=source))
