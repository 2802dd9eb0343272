"""Every op record as a GPU's kernels: run over the simulated grid against the reference, and assembled by ptxas."""

import zlib
from unittest import mock

import numpy as np

from cuda import grid, hosted
from cuda.simulation import EVERYTHING
from ops.harness import assert_close, draw, each_case, main_dtype, run, running, sorted_dtypes, wants_gradient
from sampan._engine.backends.building import PythonStep

# Libraries serve the first four, and this harness calls none. The last runs on the host.
WITHOUT_KERNELS = {"matmul", "conv", "conv_input_grad", "conv_weight_grad", "rivalry"}
# Their kernels differ from those of bfloat16, int64 and uint8 only in a conversion, a width or a sign.
RARE = () if EVERYTHING else ("float16", "int32", "int16", "int8")


def compare(case, call, arrays, layout=None, gradients=True):
    with running("reference"):
        expected = run(case, call, arrays, gradients=gradients)
    actual = run(case, call, arrays, layout, gradients)
    assert [array.dtype for array in actual] == [array.dtype for array in expected]
    assert_close(actual, expected, case.slack, f"{call} with layout {layout}")


@each_case()
def test_every_call_and_dtype(case, on_grid):
    for call in case.calls:
        compare(case, call, draw(call, main_dtype(case)))
    if case.generated:
        assert {step.node.op.name for step in on_grid if isinstance(step, PythonStep)} <= WITHOUT_KERNELS
    first, others = case.calls[0], [dtype for dtype in sorted_dtypes(case) if dtype is not main_dtype(case)]
    others = [dtype for dtype in others if dtype.kind != "c" and dtype.label not in RARE]
    # The dtypes share their index arithmetic, so they take turns on the grid. All are assembled.
    turn = zlib.crc32(case.op.name.encode())
    for number, dtype in enumerate(others):
        if EVERYTHING or not case.generated or number == turn % len(others):
            compare(case, first, draw(first, dtype), gradients=EVERYTHING)
        else:
            with mock.patch.object(grid, "launch", lambda *_: None):
                run(case, first, draw(first, dtype), None, False)


@each_case(hosted.has_own_kernels)
def test_other_strides_and_special_values(case, on_grid):
    first, dtype = case.calls[0], main_dtype(case)
    compare(case, first, draw(first, dtype), "gaps")
    for call in case.calls:
        compare(case, call, draw(call, dtype), "rotated")
    for specials in ([np.nan], [np.inf], [-np.inf, 0.0, -0.0]) if case.specials and dtype.kind == "f" else ():
        arrays = draw(first, dtype)
        for array in [a for spec, a in zip(first.inputs, arrays) if a is not None and wants_gradient(spec, a)][:1]:
            array.flat[np.random.default_rng(0).permutation(array.size)[: len(specials)]] = specials
        compare(case, first, arrays, gradients=False)
