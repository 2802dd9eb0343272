"""Static mode: the tracer that turns each op that the API applies into an op of the default main program."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from sampan import _op_names
from sampan._engine import ops
from sampan._engine.core import dtypes, errors, tape, tracing, types
from sampan._engine.core.op import Attrs, Op, Types
from sampan._engine.core.random import generator
from sampan._engine.core.tensor import Tensor
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan._engine.ops import extents, filling
from sampan._op_names import Description
from sampan.base import _deferred, _meaning, _nests
from sampan.base._desc import OpRole
from sampan.base._program import Block, default_main_program, default_startup_program
from sampan.base._variable import Parameter, Variable
from sampan.nn._parameter import _OPTIONS, EagerParamBase
from sampan.utils import unique_name

_MOST_REMEMBERED = 64  # elements of a filled variable that can still be read as an argument, such as a shape


def current_block() -> Block:
    return default_main_program().current_block()


def _label(kind: str) -> str:
    """kind_0, kind_1 and so on, counted apart from the layers of that kind, whose numbers are in checkpoints."""
    return unique_name.generate(f"{kind}#").replace("#", "")


def _options_of(parameter: Any) -> dict[str, Any]:
    return {option: copy.copy(getattr(parameter, option)) for option in (*_OPTIONS, "name", "trainable")}


def _check_extents(op: Op, attrs: dict[str, Any], results: Types) -> None:
    """Notices an unknown extent that has been taken for a number."""
    given = attrs.get("shape", ()).count(UNKNOWN) if isinstance(attrs.get("shape"), tuple) else 0
    sizes = [extent for type_ in results if type_ and type_.shape for extent in type_.shape]
    if given > (op is ops.reshape) or min(sizes, default=0) < UNKNOWN:
        raise errors.NotKnownYet(
            f"{op.name}: a shape has extents that are not known yet. Take them from paddle.shape(x)."
        )


class Builder(tracing.Tracer):
    """While one of these methods runs on behalf of the engine, no tracer is set, so they call one another directly."""

    def __init__(self) -> None:
        self._layer: str | None = None

    @contextlib.contextmanager
    def layer(self, kind: str, name: str | None) -> Iterator[str]:
        """Names the variables that are made inside after a new layer, and yields the layer's name."""
        previous, self._layer = self._layer, name or unique_name.generate(kind)
        try:
            yield self._layer
        finally:
            self._layer = previous

    def temporary(self, kind: str, type_: TensorType, stop_gradient: bool = False) -> Variable:
        block = current_block()
        while True:  # a unique_name.guard() may have turned the counters back
            name = unique_name.generate(f"{self._layer}.tmp") if self._layer else f"{_label(kind)}.tmp_0"
            if block._find_var_recursive(name) is None:
                break
        differentiable = tape.mode.recording and (type_.dtype is None or type_.dtype.inexact)
        variable = Variable(block, name=name, stop_gradient=stop_gradient or not differentiable)
        variable._type, variable._began_as_constant = type_.abstract(), stop_gradient
        return variable

    def apply(self, op: Op, inputs: Sequence[Tensor | None], attrs: Attrs) -> Any:
        if op is ops.assign:
            return self.write(*inputs)
        if op.updates:
            return self._add(op, inputs, attrs, [self._writable(inputs[position]) for position in op.updates])
        literal = not any(isinstance(tensor, Variable) or getattr(tensor, "persistable", False) for tensor in inputs)
        results = op.infer(tuple([None if tensor is None else tensor._type for tensor in inputs]), attrs)
        _check_extents(op, dict(attrs), results)
        outputs = [type_ and self.temporary(op.name, type_, literal or not op.differentiable) for type_ in results]
        self._add(op, inputs, attrs, outputs)
        first: Any = outputs[0] if outputs else None
        if literal and op is filling.fill and 0 <= first._type.size <= _MOST_REMEMBERED:
            first._constant = np.broadcast_to(inputs[0]._read(), first.shape)  # type: ignore[union-attr]
        return first if op.single else tuple(outputs)

    def call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Calls an API function now or, if it needs what is not known yet, in every run."""
        block = current_block()
        ops_before, variables_before = len(block.ops), len(block.vars)
        try:
            if isinstance(name := kwargs.get("name"), str):
                with self.layer(name, name):
                    return function(*args, **kwargs)
            return function(*args, **kwargs)
        except Exception as error:
            failure = error
        del block.ops[ops_before:]
        while len(block.vars) > variables_before:
            block.vars.popitem()
        call = _deferred.Call(function, args, kwargs)
        waiting = isinstance(failure, errors.NotKnownYet)
        if not (waiting or any(x._type.size == UNKNOWN for x in call.tensors)):
            raise failure
        try:
            nest, results = _deferred.result_types(call)
        except Exception as error:
            raise (error if waiting else failure) from None
        outputs = iter(self.defer(call, results))
        return _nests.rebuilt(nest, (None if leaf is None else next(outputs) for leaf in _nests.leaves(nest)))

    def defer(self, call: _deferred.Call, results: Sequence[TensorType]) -> list[Any]:
        inputs = [self.variable(tensor) for tensor in call.tensors]
        constant = not any(x.dtype.inexact for x in inputs)
        outputs = [self.temporary(call.name, type_, constant) for type_ in results]
        self.add_control(_meaning.CALL, [x.name for x in inputs], [x.name for x in outputs], {"function": call})
        return outputs

    def add_control(self, type_: str, reads: list[str], writes: list[str], attrs: dict[str, Any]) -> None:
        scope = self.temporary(f"{type_}_scope", TensorType((2,), dtypes.int64))
        current_block()._add(Description(type_, {"X": reads}, {"Out": writes, "Scope": [scope.name]}, attrs))

    def reshaped(self, function: Callable[..., Any], x: Any, shape: Any) -> Any:
        """`function(x, shape)`, where variables give some extents. Samples could not guess values that fit."""
        entries = [None] * len(shape) if isinstance(shape, Variable) else shape
        given = [int(n) if isinstance(n, Integral) else UNKNOWN for n in entries]
        kept = tuple(x._type.shape[at] if n == 0 and at < x.ndim else n for at, n in enumerate(given))
        return self.defer(_deferred.Call(function, (x, shape), {}), [TensorType(kept, x.dtype)])[0]

    def _add(self, op: Op, inputs: Sequence[Tensor | None], attrs: Attrs, outputs: Sequence[Any]) -> None:
        reads = [None if tensor is None else self.variable(tensor).name for tensor in inputs]
        writes = [None if variable is None else variable.name for variable in outputs]
        current_block()._add(_op_names.describe(op, attrs, reads, writes))
        for variable in outputs:
            if variable is not None:
                variable._constant = None  # it may be another program's twin of the one that the block knows

    def variable(self, tensor: Any) -> Variable:
        """What stands for a tensor in the current block."""
        block = current_block()
        if isinstance(tensor, Variable):
            if (found := block._find_var_recursive(tensor.name)) is not None:
                return tensor if tensor.block is found.block else found
            if tensor.persistable:
                return tensor._twin(block.program.global_block())
            raise errors.invalid_argument(
                "static mode",
                f"variable {tensor.name} belongs to another program, or to a branch or loop body that has ended. "
                "Make it under the same program_guard, or return it from the branch.",
            )
        if isinstance(tensor, EagerParamBase):  # of a layer that was made before static mode began
            known = block._find_var_recursive(tensor.name)
            return self._adopted(tensor) if known is None else known
        if tensor.ndim:
            return self.made(tensor)
        constant = self.temporary("fill_constant", tensor._type, True)
        self._add(ops.constant, (), (("value", tensor._read().item()), ("dtype", tensor.dtype)), [constant])
        return constant

    def _adopted(self, parameter: EagerParamBase) -> Variable:
        def initialize(target: Tensor, _: Any) -> None:
            self.write(target, self.made(parameter))

        return self.parameter(parameter.shape, parameter.dtype, initialize, **_options_of(parameter))

    def _writable(self, tensor: Any) -> Variable | None:
        if tensor is not None and not isinstance(tensor, Variable | EagerParamBase):
            raise errors.invalid_argument("static mode", "a program cannot write to a tensor of eager mode.")
        return None if tensor is None else self.variable(tensor)

    def write(self, target: Any, value: Any) -> None:
        """Gives the target's name a new value. Variables share no memory, so no other one changes."""
        target, shape = self._writable(target), target._type.shape
        if shape is not None and shape != value._type.shape and UNKNOWN not in shape:
            self._add(filling.fill, (value,), (("shape", shape),), [target])
        elif shape is None or shape == value._type.shape:
            self._add(ops.copy, (value,), (), [target])
        else:
            self._add(extents.fill_like, (value, target), (), [target])
        if tape.mode.recording and not (value.stop_gradient or target.persistable):
            target.stop_gradient = False

    def rebind(self, target: Any, value: Any) -> None:
        """Makes the Python object `target` stand for `value`, whose type may be another."""
        old, new = target._type, value._type
        if old.shape is None or old.dtype is None:
            target._type = old = new
        with tracing.using(None):
            shared = target.persistable or target.block is not current_block()
            if old is new.abstract() or (shared and old.dtype is new.dtype and types.same_shape(old.shape, new.shape)):
                self._add(ops.copy, (value,), (), [self._writable(target)])
                target.stop_gradient &= value.stop_gradient or target.persistable
                return
            if shared:
                raise errors.invalid_argument(
                    "static mode", f"{target.name} is {old} for other runs or blocks, so it cannot become {new}."
                )
            fresh = self.apply(ops.copy, (value,), ())
        target._twin(target.block)  # earlier ops keep the old name and type
        vars(target).clear()
        vars(target).update(vars(fresh))
        target.block.vars[target.name] = target

    def made(self, tensor: Tensor) -> Any:
        with tracing.using(None):
            values = np.array(tensor._read())
        variable = self.temporary(_meaning.VALUES, tensor._type, True)
        attrs = {"shape": list(values.shape), "dtype": tensor.dtype, "values": values}
        current_block()._add(Description(_meaning.VALUES, {}, {"Out": [variable.name]}, attrs))
        variable._constant = values
        return variable

    def live(self, produce: Callable[[], Tensor]) -> Any:
        if produce == generator._advance:
            kind, type_, attrs = _meaning.KEY, TensorType((2,), dtypes.int64), {}
        else:
            kind, type_, attrs = _meaning.LIVE, produce()._type, {"produce": produce}
        variable = self.temporary(kind, type_, True)
        current_block()._add(Description(kind, {}, {"Out": [variable.name]}, attrs))
        return variable

    def parameter(self, shape: Any, dtype: Any, initializer: Callable[..., Any], **options: Any) -> Any:
        """Declares a parameter in both default programs. One that is declared already is shared."""
        block = default_main_program().global_block()
        if (earlier := block.vars.get(options["name"])) is None:
            return self._initialized(Parameter(block, shape, dtype, **options), initializer)
        if not earlier.is_parameter or earlier._type is not TensorType(tuple(map(int, shape)), dtype):
            raise errors.invalid_argument("create_parameter", f"the name is taken, by another type: {earlier}.")
        return earlier

    def state(self, name: str, shape: Any, dtype: Any, initial: Any, **options: Any) -> Variable:
        """Declares a persistable variable that starts as a number, or as a copy of another."""
        block = default_main_program().global_block()
        variable = block.create_var(name=name, shape=shape, dtype=dtype, persistable=True, **options)
        variable.stop_gradient = True

        def initialize(target: Any, _: Any) -> None:
            if isinstance(initial, Tensor):
                ops.assign(target, ops.cast(initial, dtype=target.dtype))
            else:
                target.fill_(initial)

        return self._initialized(variable, initialize)

    def copy_of(self, parameter: Any, name: str) -> Variable:
        options = _options_of(parameter) | {"name": name}
        return self.parameter(parameter.shape, parameter.dtype, lambda twin, _: ops.assign(twin, parameter), **options)

    def _initialized(self, variable: Variable, initializer: Callable[..., Any]) -> Variable:
        startup = default_startup_program()
        block, layer = startup.global_block(), self._layer
        if block is variable.block or not block.has_var(variable.name):
            self._layer = None
            try:
                with startup._building(OpRole.Forward, block), tracing.using(self), tape.recording(False):
                    initializer(variable if block is variable.block else variable._twin(block), block)
            finally:
                self._layer = layer
        return variable


builder = Builder()
