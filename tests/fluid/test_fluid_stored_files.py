"""Files that fluid has written open for ever. The figures are what PaddlePaddle 1.8.5 gave for the same files."""

import numpy as np
import pytest

import paddle
from fluid import stored_files
from fluid.snippets import fresh_programs
from ops.harness import running


@pytest.mark.parametrize(
    ("opened", "expected"),
    [
        (stored_files.resumed, [-2.1485102, -2.1990795]),
        (stored_files.inferred, [-0.7845805, -0.7854647, -0.8157622, -0.9652860, -0.9459269, 0, 2, 5]),
        (stored_files.resumed_in_dygraph, [-0.9922230, -0.9959657]),
    ],
)
def test_a_stored_file_gives_what_it_gave(opened, expected):
    try:
        with fresh_programs(), running("reference"):
            np.testing.assert_allclose(opened(), expected, rtol=1e-5)
    finally:
        paddle.disable_static()
