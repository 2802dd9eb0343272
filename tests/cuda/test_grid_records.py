"""Every op record as a GPU's kernels: run over the simulated grid against the reference, and assembled by ptxas."""

import numpy as np

from cuda import hosted
from cuda.hosted import batches, planned  # noqa: F401
from ops.harness import assert_close, draw, each_case, main_dtype, run, running, sorted_dtypes, wants_gradient
from sampan._engine.backends.building import PythonStep

# Libraries serve the first four, and this harness calls none. The rest run their references on a GPU.
WITHOUT_KERNELS = {"matmul", "conv", "conv_input_grad", "conv_weight_grad", "weigh_bins", "spread_bins", "rivalry"}


def compare(case, call, arrays, layout=None, gradients=True):
    with running("reference"):
        expected = run(case, call, arrays, gradients=gradients)
    actual = run(case, call, arrays, layout, gradients)
    assert [array.dtype for array in actual] == [array.dtype for array in expected]
    assert_close(actual, expected, case.slack, f"{call} with layout {layout}")


@each_case()
def test_every_call_and_dtype(case, planned):  # noqa: F811
    for call in case.calls:
        compare(case, call, draw(call, main_dtype(case)))
    if case.generated:
        assert {step.node.op.name for step in planned if isinstance(step, PythonStep)} <= WITHOUT_KERNELS
    for dtype in sorted_dtypes(case):
        if dtype is not main_dtype(case) and dtype.kind != "c":
            compare(case, case.calls[0], draw(case.calls[0], dtype), gradients=dtype.label == "float64")


@each_case(hosted.has_own_kernels)
def test_other_strides_and_special_values(case, planned):  # noqa: F811
    first, dtype = case.calls[0], main_dtype(case)
    compare(case, first, draw(first, dtype), "gaps")
    for call in case.calls:
        compare(case, call, draw(call, dtype), "rotated")
    for specials in ([np.nan], [np.inf], [-np.inf, 0.0, -0.0]) if case.specials and dtype.kind == "f" else ():
        arrays = draw(first, dtype)
        for array in [a for spec, a in zip(first.inputs, arrays) if a is not None and wants_gradient(spec, a)][:1]:
            array.flat[np.random.default_rng(0).permutation(array.size)[: len(specials)]] = specials
        compare(case, first, arrays, gradients=False)
