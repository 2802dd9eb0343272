"""Each op's reference, type rule and derivative."""

import importlib
import pkgutil

import numpy as np
import pytest

from ops.harness import CASES, assert_close, draw, each_case, leaves_for, main_dtype, outputs_of, run, running
from sampan._engine import ops
from sampan._engine.autodiff import backward
from sampan._engine.core import dtypes as dt
from sampan._engine.core import graph
from sampan._engine.core.tensor import OPS, from_array
from sampan._engine.core.types import UNKNOWN, TensorType, same_shape

SIZED_BY_VALUES = ("nonzero", "masked", "progression", "viterbi_decode")
SIZED_BY_VALUES += ("nms", "matrix_nms", "multiclass_nms3", "generate_proposals", "distribute_fpn_proposals")


def test_every_op_has_a_record():
    for module in pkgutil.iter_modules(ops.__path__):
        importlib.import_module(f"{ops.__name__}.{module.name}")
    local = {name for name, op in OPS.items() if not op.effects}  # tests/distributed runs the rest, on real processes
    assert sorted(local - {case.op.name for case in CASES}) == []


def test_every_composite_has_an_oracle():
    judged = {case.op for case in CASES if case.oracle}
    assert sorted({case.op.name for case in CASES if case.op.body and case.op not in judged}) == []


@each_case(lambda case: case.oracle)
def test_reference_agrees_with_oracle(case):
    for call in case.calls:
        arrays = draw(call, dt.float64 if dt.float64 in case.dtypes else main_dtype(case))
        with running("reference"):
            actual = run(case, call, arrays)
        with np.errstate(all="ignore"):
            expected = case.oracle(*arrays, **call.attrs)
        expected = [x for x in expected if x is not None] if isinstance(expected, tuple | list) else [expected]
        assert_close(actual[: len(expected)], expected, case.slack, str(call))


def differentiated(function):
    """Tensors -> the gradients of a fixed weighting of the function's outputs."""

    def gradients(tensors):
        rng = np.random.default_rng(2)
        weighted = [(y, from_array(random_like(rng, y._data))) for y in function(tensors)]
        found = backward.gradients(weighted, tensors, create_graph=True, retain_graph=True)
        return [
            from_array(np.zeros_like(x._data)) if gradient is None else gradient
            for x, gradient in zip(tensors, found)
            if x is not None and not x.stop_gradient
        ]

    return gradients


def random_like(rng, array):
    real, imaginary = rng.uniform(-1, 1, (2, *array.shape))
    return np.asarray(real + 1j * imaginary if array.dtype.kind == "c" else real).astype(array.dtype)


def check_derivative(function, call, arrays, slack):
    """Compares the slope along a random direction with a central difference."""
    rng, step = np.random.default_rng(3), 1e-6
    tensors = leaves_for(call, arrays)
    moves = [None if x is None or x.stop_gradient else random_like(rng, x._data) for x in tensors]
    gradients = differentiated(function)(tensors)
    slope = sum(np.vdot(g._data, move).real for g, move in zip(gradients, [m for m in moves if m is not None]))

    def height(distance):
        moved = [array if move is None else np.asarray(array + distance * move) for array, move in zip(arrays, moves)]
        weights = np.random.default_rng(2)
        outputs = [y._data for y in function(leaves_for(call, moved))]
        return sum(np.vdot(random_like(weights, y), y).real * (y.dtype.kind in "fc") for y in outputs)

    assert slope == pytest.approx((height(step) - height(-step)) / (2 * step), rel=2e-6 * slack, abs=2e-6 * slack), call


@each_case(lambda case: case.order and case.op.differentiable)
def test_derivatives_against_finite_differences(case):
    small = [call for call in case.calls[1:] if all(np.prod(getattr(x, "shape", 0)) < 600 for x in call.inputs)]
    with running("reference"):
        for call in [case.calls[0], *small]:
            for dtype in [dtype for dtype in (dt.float64, dt.complex128) if dtype in case.dtypes]:

                def function(tensors, call=call):
                    return outputs_of(case.op, tensors, call.attrs)

                for _ in range(case.order):
                    check_derivative(function, call, draw(call, dtype), case.slack)
                    function = differentiated(function)


@each_case(lambda case: case.calls[0].inputs and not case.op.updates)
def test_symbolic_tensors(case):
    call = case.calls[0]
    arrays = draw(call, main_dtype(case))
    with running("reference"):
        expected = [TensorType.of(array).abstract() for array in run(case, call, arrays)]

    def traced(types):
        tensors = [type_ and graph.symbolic(graph.Value(type_)) for type_ in types]
        return [result._type for result in outputs_of(case.op, tensors, call.attrs)]

    known = [None if array is None else TensorType.of(array).abstract() for array in arrays]
    for found, wanted in zip(traced(known), expected, strict=True):  # some lengths depend on values
        assert found is wanted or (case.op.name in SIZED_BY_VALUES and same_shape(found.shape, wanted.shape))
    assert set(traced([type_ and TensorType(None, None) for type_ in known])) == {TensorType(None, None)}


@each_case(lambda case: any(len(getattr(spec, "shape", ())) for spec in case.calls[0].inputs) and not case.op.updates)
def test_unknown_batch(case):
    """The type rule and the derivative accept a leading extent that is not known yet."""
    call = case.calls[0]
    arrays = draw(call, main_dtype(case))
    with running("reference"):
        expected = [array.shape for array in run(case, call, arrays, gradients=True)]
    tensors, batch = [], next(array.shape[:1] for array in arrays if array is not None and array.ndim)
    for array, leaf in zip(arrays, leaves_for(call, arrays, gradients=case.order > 0)):
        tensors.append(None)
        if leaf is not None:
            shape = (UNKNOWN, *array.shape[1:]) if array.shape[:1] == batch else array.shape
            tensors[-1] = graph.symbolic(graph.Value(TensorType(shape, leaf.dtype)))
            tensors[-1].stop_gradient = leaf.stop_gradient
    results = outputs_of(case.op, tensors, call.attrs)
    if not results[0].stop_gradient:
        seed = graph.symbolic(graph.Value(results[0]._type))
        results += [found for found in backward.gradients([(results[0], seed)], tensors) if found is not None]
    assert len(results) == len(expected)
    assert all(same_shape(result.shape, shape) for result, shape in zip(results, expected))


@pytest.mark.parametrize("kernels", ["reference", "generated"])
@each_case(lambda case: case.rejects)
def test_bad_input_is_refused(case, kernels):
    with running(kernels, guard="end"):
        for call, exception, pattern in case.rejects:
            with pytest.raises(exception, match=pattern):
                run(case, call, draw(call, main_dtype(case)))
