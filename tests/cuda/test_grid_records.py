"""Every op record as a GPU's kernels: run over the simulated grid against the reference, and assembled by ptxas."""

import numpy as np

from cuda import hosted
from ops.harness import assert_close, draw, each_case, main_dtype, run, running, sorted_dtypes, wants_gradient
from sampan._engine.backends.building import PythonStep

# Libraries serve the first four, and this harness calls none. The last runs on the host.
WITHOUT_KERNELS = {"matmul", "conv", "conv_input_grad", "conv_weight_grad", "rivalry"}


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
    for dtype in sorted_dtypes(case):
        if dtype is not main_dtype(case) and dtype.kind != "c":  # no kernel takes complex numbers
            compare(case, case.calls[0], draw(case.calls[0], dtype))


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
