"""Every op's record, through descriptions, decomposition, the prim switches and forward mode, on the reference."""

import dataclasses
import itertools

import numpy as np
import pytest

from ops import harness
from ops.harness import assert_close, each_case
from sampan import _op_names
from sampan._engine.autodiff import backward
from sampan._engine.autodiff.gradients import gradient_op, operands_of
from sampan._engine.core import dtypes as dt
from sampan._engine.core import tape
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import TensorType
from sampan._op_names import EMPTY, GRAD, decomposition, forms
from sampan.autograd._products import pushed_forward
from sampan.base import core

with_gradient = each_case(lambda case: case.order > 0 and case.op.differentiable)


@pytest.fixture(autouse=True)
def on_the_reference():
    with harness.running("reference"):
        yield


def dtype_for(case):
    return dt.float64 if dt.float64 in case.dtypes else harness.main_dtype(case)


def small_calls(case):
    return [call for call in case.calls if all(np.prod(getattr(spec, "shape", ())) < 5000 for spec in call.inputs)]


def noise(tensor, seed=1):
    values = np.random.default_rng(seed).uniform(-1, 1, tensor._type.shape)
    return from_array(np.asarray(values).astype(tensor.dtype.numpy))


def arrays(tensors):
    return [tensor._data for tensor in tensors if tensor is not None]


class Scope(dict):
    """Tensors by name. With `hidden`, the first extent of each is unknown to whoever asks for its type."""

    hidden = False
    _numbers = itertools.count()

    def fresh(self):
        return f"v{next(self._numbers)}"

    def add(self, tensors):
        names = [None if tensor is None else self.fresh() for tensor in tensors]
        self.update((name, tensor) for name, tensor in zip(names, tensors) if name)
        return names

    def type_of(self, name):
        type_ = self[name]._type
        return TensorType((-1, *type_.shape[1:]), type_.dtype) if self.hidden and type_.shape else type_

    def run(self, *descriptions):
        for description in descriptions:
            inputs = {slot: [self.get(name) for name in names] for slot, names in description.inputs.items()}
            with tape.recording(False):
                outputs = _op_names.perform(description, inputs, symbolic=False)
            for slot, names in description.outputs.items():
                self.update(pair for pair in zip(names, outputs.get(slot, ())) if pair[0] != EMPTY)


def used(case, call, change=None):
    """A scope with the op's inputs, its description, its inputs and outputs, and their names."""
    values = harness.draw(call, dtype_for(case))
    for at, spec in enumerate(call.inputs):
        if change and values[at] is not None and harness.wants_gradient(spec, values[at]) and spec.low < 0:
            values[at] = np.asarray(change(values[at]), values[at].dtype)
    scope, inputs = Scope(), harness.leaves_for(call, values, gradients=not case.op.updates)
    reads = scope.add(harness.leaves_for(call, values, gradients=False))
    result = case.op(*inputs, **call.attrs)
    outputs = [inputs[at] for at in case.op.updates] or ([result] if case.op.single else list(result))
    writes = [None if tensor is None else scope.fresh() for tensor in outputs]
    return scope, _op_names.describe(case.op, call.attrs, reads, writes), inputs, outputs, reads, writes


@each_case()
def test_a_description_means_its_op(case):
    for call in small_calls(case):
        scope, description, _, outputs, _, writes = used(case, call)
        assert _op_names.is_known(description.type)
        scope.run(description)
        assert_close(arrays(map(scope.get, writes)), arrays(outputs), note=description)


@with_gradient
def test_a_description_means_its_gradient_op_to_second_order(case):
    for call in small_calls(case)[:3]:
        _, forward, inputs, outputs, _, _ = used(case, call)
        op = case.op
        for order in range(1, case.order + 1):
            needs = tuple(tensor is not None and not tensor.stop_gradient for tensor in inputs)
            both = [*inputs, *outputs]
            seeds = [noise(tensor) if tape.edge_to(tensor) else None for tensor in outputs]
            if not any(needs) or all(seed is None for seed in seeds):
                break
            inputs = seeds + [both[at] for at in operands_of(op, len(inputs), len(outputs))]
            op, scope = gradient_op(op, needs, len(outputs)), Scope()
            outputs = list(op(*inputs, **call.attrs))
            writes = [None if tensor is None else scope.fresh() for tensor in outputs]
            description = _op_names.describe(op, call.attrs, scope.add(inputs), writes)
            assert description.type == forward.type + "_grad" * order
            scope.run(description)
            assert_close(arrays(map(scope.get, writes)), arrays(outputs), note=description)


def check_gradients(scope, descriptions, inputs, outputs, reads, writes, slack):
    """Differentiates the descriptions one by one, and compares with the tape. Returns the gradient's descriptions."""
    seed = noise(outputs[0])
    expected = backward.gradients([(outputs[0], seed)], inputs)
    constants = {name + GRAD for name, tensor in zip(reads, inputs) if name and tensor.stop_gradient}
    scope.run(*descriptions)
    totals, made = {writes[0] + GRAD: seed}, []
    for description in reversed(descriptions):
        absent = {name + GRAD for names in description.outputs.values() for name in names} - set(totals)
        gradients, forward_of = _op_names.gradient_descriptions(
            description, constants | absent, scope.type_of, scope.fresh
        )
        assert all(name == forward + GRAD for name, forward in forward_of.items())
        scope.update(totals)
        for gradient in gradients:
            outputs = {
                slot: [name if name not in forward_of else scope.fresh() for name in names]
                for slot, names in gradient.outputs.items()
            }
            scope.run(dataclasses.replace(gradient, outputs=outputs))
            for slot, names in gradient.outputs.items():
                for name, part in zip(names, outputs[slot]):
                    if name in forward_of and scope.get(part) is not None:
                        totals[name] = totals[name] + scope[part] if name in totals else scope[part]
        made += gradients
    for name, tensor, gradient in zip(reads, inputs, expected):
        if name and not tensor.stop_gradient:
            zeros = from_array(np.zeros_like(tensor._data))
            pair = [zeros if found is None else found for found in (totals.get(name + GRAD), gradient)]
            assert_close(arrays(pair[:1]), arrays(pair[1:]), slack, note=descriptions)
    return made


def are_primitives(descriptions, scope):
    ops = [forms.resolve(description, lambda _: None)[0].op for description in descriptions]
    return all(map(decomposition.is_primitive, ops))


@with_gradient
@pytest.mark.parametrize("hidden", [False, True], ids=["known", "unknown extent"])
@pytest.mark.parametrize("prim", [False, True], ids=["fused", "prim"])
def test_gradient_descriptions_agree_with_the_tape(case, prim, hidden):
    core._set_prim_backward_enabled(prim)
    for call in small_calls(case)[:3]:
        scope, description, inputs, outputs, reads, writes = used(case, call)
        scope.hidden = hidden
        if not outputs[0].stop_gradient:
            made = check_gradients(scope, [description], inputs, outputs, reads, writes, case.slack)
            if not prim:
                assert [gradient.type for gradient in made] == [description.type + "_grad"]
            elif not hidden:
                assert are_primitives(made, scope)


@each_case(lambda case: not decomposition.is_primitive(case.op) and not case.op.updates)
@pytest.mark.parametrize("mode", ["known", "unknown extent", "ties", "large"])
def test_decomposition_keeps_values_and_gradients(case, mode):
    for call in small_calls(case)[:3]:
        scope, description, inputs, outputs, reads, writes = used(
            case, call, {"ties": np.round, "large": lambda x: 900 * x}.get(mode)
        )
        scope.hidden = mode == "unknown extent"
        steps = _op_names.decomposed(description, scope.type_of, scope.fresh)
        if not scope.hidden:
            assert are_primitives(steps or [description], scope)
        scope.run(*steps or [description])
        assert_close(arrays(map(scope.get, writes)), arrays(outputs), case.slack, note=steps)
        if steps and case.order and not outputs[0].stop_gradient:
            check_gradients(scope, steps, inputs, outputs, reads, writes, case.slack)


@with_gradient
def test_eager_prim_gives_the_same_gradients(case):
    call = case.calls[0]
    values = harness.draw(call, dtype_for(case))
    expected = harness.run(case, call, values, gradients=True)
    core.set_prim_eager_enabled(True)
    assert_close(harness.run(case, call, values, gradients=True), expected, case.slack)


@each_case(lambda case: case.order > 0 and case.op.differentiable and dt.float64 in case.dtypes)
def test_forward_mode_agrees_with_finite_differences(case):
    call, step = case.calls[0], 1e-6
    values = harness.draw(call, dt.float64)
    inputs = harness.leaves_for(call, values)
    moving = {
        at: noise(tensor, at) for at, tensor in enumerate(inputs) if tensor is not None and not tensor.stop_gradient
    }

    def moved(by):
        shifted = [
            np.asarray(array + by * moving[at]._data) if at in moving else array for at, array in enumerate(values)
        ]
        return harness.run(case, call, shifted)[0]

    output = harness.outputs_of(case.op, inputs, call.attrs)[0]
    (tangent,) = pushed_forward([output], [inputs[at] for at in moving], list(moving.values()))
    expected = (moved(step) - moved(-step)) / (2 * step)
    np.testing.assert_allclose(0 * expected if tangent is None else tangent._data, expected, rtol=1e-4, atol=1e-6)
