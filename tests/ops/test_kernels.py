"""Generated kernels against the reference."""

import numpy as np
import pytest

from ops.harness import (
    assert_close,
    draw,
    each_case,
    instruction_sets,
    main_dtype,
    run,
    running,
    sorted_dtypes,
    wants_gradient,
)


def compare(case, call, arrays, layout, gradients=True, **options):
    with running("reference"):
        expected = run(case, call, arrays, gradients=gradients)
    real = not any(array.dtype.kind == "c" for array in [*arrays, *expected] if array is not None)
    with running("generated", numpy_steps=not (case.generated and real), **options):
        actual = run(case, call, arrays, layout, gradients)
    assert [array.dtype for array in actual] == [array.dtype for array in expected]
    assert_close(actual, expected, case.slack, f"{call} with layout {layout}")


@each_case()
def test_every_call_between_guard_pages(case):
    for call in case.calls:
        for side in ("start", "end"):
            compare(case, call, draw(call, main_dtype(case)), side, guard=side)


@each_case()
def test_every_dtype(case):
    for dtype in sorted_dtypes(case):
        call = case.calls[0]
        compare(case, call, draw(call, dtype), "end", gradients=dtype.label in ("float64", "bfloat16"), guard="end")


@each_case()
def test_other_strides(case):
    compare(case, case.calls[0], draw(case.calls[0], main_dtype(case)), "gaps")
    for call in case.calls:
        compare(case, call, draw(call, main_dtype(case)), "rotated")


@each_case(lambda case: case.specials and main_dtype(case).kind == "f")
def test_nan_and_infinity(case):
    call = case.calls[0]
    for specials in ([np.nan], [np.inf], [-np.inf, 0.0, -0.0]):
        arrays = draw(call, main_dtype(case))
        for number, (spec, array) in enumerate(zip(call.inputs, arrays)):
            if array is not None and array.size > 1 and wants_gradient(spec, array):
                places = np.random.default_rng(number // 2).permutation(array.size)[: len(specials)]
                array.flat[places] = specials
                if case.op.element is None:
                    break
        compare(case, call, arrays, None, gradients=case.op.element is not None)


@pytest.mark.parametrize("target", instruction_sets()[1:], ids=lambda target: target.name)
@each_case(lambda case: case.generated)
def test_other_instruction_sets(case, target):
    # A fused loop differs little from call to call, while each call of a heavy op takes another path.
    largest = max(case.calls, key=lambda call: sum(np.prod(getattr(spec, "shape", 0)) for spec in call.inputs))
    for call in [largest] if case.op.element else case.calls:
        compare(case, call, draw(call, main_dtype(case)), "end", target=target, guard="end")


@each_case()
def test_same_bits_on_any_number_of_threads(case):
    for call in case.calls:
        arrays, seen = draw(call, main_dtype(case)), set()
        for threads in (1, 2, 3):
            with running("generated", threads=threads):
                seen.add(b"".join(array.tobytes() for array in run(case, call, arrays, gradients=True)))
        assert len(seen) == 1, call
