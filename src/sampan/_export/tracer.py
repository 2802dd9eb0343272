"""The tracer that writes legacy ops: by an op's lowering where it has one, and else through the op's body."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan._engine import ops
from sampan._engine.core import dispatch, dtypes, errors, graph, tape, tracing, views
from sampan._engine.core.dtypes import DType
from sampan._engine.core.op import Attrs, Function, Op, parameters
from sampan._engine.core.origins import source_line, users_line
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.tensor import from_array
from sampan._engine.core.types import UNKNOWN, Array, TensorType
from sampan._engine.ops import arithmetic
from sampan._export import aliases, signatures
from sampan._export.extents import Extent, attempted, comparing, erased, is_pending
from sampan._export.symbols import Symbol, Traced, exporter
from sampan._export.writer import Value, Writer
from sampan._formats.program_desc import OpDesc
from sampan._op_names.rows import CODES, probed
from sampan.nn._parameter import EagerParamBase

LOWERINGS: dict[Op, Function] = {}
OVERRIDES: dict[Function, Function] = {}  # what stands in for an API function; NotImplemented leaves a call to that
_ANY_DTYPE: set[Op] = set()
# Paddle's processor kernels leave out these types here and there, so ops compute in the wider ones.
_WIDER = dict.fromkeys(dtypes.HALVES, dtypes.float32) | dict.fromkeys(
    (dtypes.int8, dtypes.uint8, dtypes.int16), dtypes.int32
)
_LISTS = {"bool": "bool", "int32": "int32", "int64": "int64", "float32": "fp32", "float64": "fp64"}
_ON_ENTRIES: dict[Op, Function] = {
    arithmetic.add: operator.add, arithmetic.subtract: operator.sub, arithmetic.multiply: operator.mul,
    ops.cast: lambda x, dtype: x, ops.subscript: ops.shapes._subscript_array,
    ops.reshape: lambda x, shape: x.reshape(shape),
}  # fmt: skip


def lowers(*which: Op, any_dtype: bool = False) -> Callable[[Function], Function]:
    """Registers how ops are written, as a function of their inputs and attributes.

    One whose first parameter is `out` also gets the results' types. It returns a handle for each result, None for one
    that it cannot give, or NotImplemented to leave the op to its body.
    """

    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(which, function))
        _ANY_DTYPE.update(which if any_dtype else ())
        return function

    return register


class Refusal(NotImplementedError):
    """Something cannot be exported."""


def refusal(what: str, why: str) -> Refusal:
    path, number = exporter().line or users_line()
    place = f'File "{path}", line {number}\n    {source_line(path, number)}'.rstrip()
    return Refusal(*errors.unimplemented("export", f"{what} cannot be exported: {why} It is at {place}\n").args)


def emit(type_: str, out: Any, /, **given: Any) -> Any:
    """Writes a legacy op. `out` has a type, or a list of some, for each of its leading output slots.

    A keyword that is none of the op's attributes is an input slot. Returns handles, nested as `out` is.
    """
    tracer, signature = exporter(), signatures.of(type_)
    desc = OpDesc(type_, attrs=signature.attributes(given))
    for slot, operands in given.items():
        if slot not in desc.attrs and operands is not None:
            desc.inputs[slot] = [tracer.value(x).name for x in (operands if isinstance(operands, list) else [operands])]
    wanted = out if isinstance(out, tuple) else (out,)
    results = []
    for at, slot in enumerate(signature.outputs):
        if at < len(wanted):
            types = wanted[at]
        else:
            first = tracer.value(next(x for x in given.values() if isinstance(x, EngineTensor))).type
            types = TensorType((0, *first.shape) if slot == "XShape" else (UNKNOWN,), first.dtype)
        made = [tracer.handle(tracer.variable(type_, t)) for t in (types if isinstance(types, list) else [types])]
        desc.outputs[slot] = [x._value.name for x in made]
        results.append(made if isinstance(types, list) else made[0])
    tracer.writer.add(desc)
    return tuple(results[: len(wanted)]) if isinstance(out, tuple) else results[0]


def _inferred(op: Op, inputs: Sequence[Any], attrs: Attrs) -> Any:
    types = tuple(erased(x._type) if x is not None else None for x in inputs)
    with tracing.using(None):
        try:
            return op.infer(types, attrs)
        except (ValueError, TypeError, IndexError):
            if op.body is None or len(probes := probed(types)) == 1:
                raise
        found = zip(*[op.infer(each, attrs) for each in probes])  # the body computes with extents
    return [TensorType(tuple(m if m == n else UNKNOWN for m, n in zip(a.shape, b.shape)), a.dtype) for a, b in found]


class Exporter(tracing.Tracer):
    exports = True
    most_inline = 256  # elements of a constant that goes into the program and not among the weights

    def __init__(self) -> None:
        self.writer = Writer()
        self.weights: dict[str, Any] = {}  # the tensors that are stored, by their names in the program
        self.line: tuple[str, int] | None = None  # where the op that is being replayed was made
        self.entered = 0
        self.watchers: list[tuple[int, dict[int, tuple[Any, Value]]]] = []  # see `repoint`
        self._held: dict[tuple[int, TensorType], tuple[Any, Value | None]] = {}
        self.norms: dict[Value, OpDesc] = {}  # batch norms that were met in training mode, by the mean that they found
        self._depth = 0
        self.meets: Callable[[Any], None] = lambda _: None  # is shown each layer that a branch or a loop can reach

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        with tracing.using(self), tape.recording(False):
            try:
                yield
            except errors.NotKnownYet as error:
                self.line = self.line or _last_users_line(error)
                raise refusal("this code", f"{error} {_WAY_OUT}") from error

    # Values

    def variable(self, stem: str, type_: TensorType, name: str | None = None, **facts: Any) -> Value:
        """Declares a variable in the current block."""
        return self.named(self.writer.declare(name or self.writer.fresh(stem), type_, **facts).name, type_)

    def named(self, name: str, type_: TensorType) -> Value:
        value = Value(name, type_.abstract(), self.writer.block)
        if type_.size == UNKNOWN:
            measured: list[Any] = []

            def extent(axis: int) -> Any:
                if not (measured and self.writer.sees(measured[-1]._value)):
                    measured.append(emit("shape", TensorType((type_.ndim,), dtypes.int32), Input=self.handle(value)))
                return ops.subscript(measured[-1], index=(axis,))

            shape = [
                Extent(functools.partial(extent, axis)) if not isinstance(n, Extent) and n == UNKNOWN else n
                for axis, n in enumerate(type_.shape)
            ]
            value.type = TensorType(tuple(shape), type_.dtype)  # type: ignore[arg-type]
        return value

    def handle(self, value: Value) -> Any:
        tensor = object.__new__(Traced if self._depth else Symbol)
        tensor._become(value)
        tensor._born = self.entered
        return tensor

    def own(self, tensor: Any) -> Any:
        """A new handle on any tensor, or on a result that has no variable."""
        return self.handle(
            tensor._value if isinstance(tensor, Traced) and not tensor._value.name else self.value(tensor)
        )

    def publicly(self, body: Callable[..., Any], *operands: Any) -> Any:
        """Calls an op's body that is written with public functions, and so needs the handles that a model gets."""
        depth, self._depth = self._depth, 0
        try:
            return body(*[None if x is None else self.own(x) for x in operands])
        finally:
            self._depth = depth

    def renamed(self, tensor: Any, name: str) -> str:
        """Names the only result of the latest op."""
        self.writer.block.vars[-1].name = tensor._value.name = name
        self.writer.block.ops[-1].desc.outputs["Out"] = [name]
        return name

    def knows(self, tensor: Any) -> None:
        """Has any alias of a parameter or a buffer stored under that one's name."""
        self._held.setdefault(views.identity(tensor), (tensor, None))

    def value(self, tensor: Any) -> Value:
        if isinstance(tensor, Traced):
            if not tensor._value.name:
                raise refusal("a result", "Paddle 2.6's op does not give it.")
            if not self.writer.sees(tensor._value):
                raise refusal("a tensor", "it was made in a branch or a loop, and kept elsewhere than in a variable.")
            return tensor._value
        if graph.is_symbolic(tensor):
            if not isinstance(made := getattr(tensor, "__dict__", {}).get("_data"), graph.Value) or made.node is None:
                raise refusal(f"variable {tensor.name}", "it belongs to a Program. Use static.save_inference_model.")
            return self.value(self.apply(made.node.op, (), made.node.attrs))  # an op without inputs, from a body
        if tensor._literal:
            return self.value(self.made(tensor))
        key = views.identity(tensor)
        tensor, value = self._held.get(key, (tensor, None))
        if value is None:
            name = getattr(tensor, "name", None)
            value = self.stored(tensor, name if name not in self.writer.taken else None)
            self._held[key] = tensor, value
        return value

    def stored(self, tensor: Any, name: str | None) -> Value:
        name, parameter = name or self.writer.fresh("constant"), isinstance(tensor, EagerParamBase)
        facts = {"persistable": True, "is_parameter": parameter, "stop_gradient": tensor.stop_gradient}
        self.writer.declare(name, tensor._type, self.writer.root, **facts)
        self.weights[name] = tensor
        return Value(name, tensor._type.abstract(), self.writer.root, tensor._read)

    def made(self, tensor: EngineTensor) -> Any:
        array, dtype = np.array(tensor._read()), tensor.dtype
        with tracing.using(self):
            if array.ndim == 0 and dtype.kind != "c":
                result = self.apply(ops.constant, (), (("value", array.item()), ("dtype", dtype)))
            elif 0 < array.size <= self.most_inline and dtype.label in _LISTS:
                listed = {f"{_LISTS[dtype.label]}_values": array.ravel().tolist()}
                result = emit("assign_value", tensor._type, shape=array.shape, dtype=CODES[dtype], **listed)
            elif array.size:
                with tracing.using(None):
                    own = from_array(array)
                result = self.handle(self.stored(own, None))
            else:
                result = emit("fill_constant", tensor._type, shape=array.shape, dtype=CODES[dtype])
        result._value.constant = lambda: array
        return result

    def live(self, produce: Callable[[], EngineTensor]) -> Any:
        """A random key. Paddle's ops draw for themselves, so it has no variable."""
        return self.handle(Value("", TensorType((2,), dtypes.int64), self.writer.root))

    def update(self, target: Any, value: Any) -> None:
        if (target.dtype, target.ndim) == (value.dtype, value.ndim):
            aliases.write(self, target, value)
        else:
            self.rebind(target, value)

    def rebind(self, target: Any, value: Any) -> None:
        self.repoint(target, value)
        aliases.unlink(target)

    def repoint(self, target: Any, value: Any) -> None:
        """Each branch and loop that is open notes what a tensor from outside it stood for."""
        if not isinstance(target, Traced):
            raise refusal("a change to a parameter, a buffer or a tensor made earlier", "a model only reads those.")
        for entered, changed in self.watchers:
            if target._born < entered:
                changed.setdefault(id(target), (target, target._value))
        with tracing.using(self):
            target._become(self.value(value))

    def rehoused(self, tensor: EngineTensor, source: EngineTensor) -> None:
        with tracing.using(self):
            raise refusal("a change to the memory of a tensor", "a model's variables share none.")

    # Ops

    def call(self, function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Calls an API function."""

        def attempt() -> Any:
            result = OVERRIDES[function](*args, **kwargs) if function in OVERRIDES else NotImplemented
            return function(*args, **kwargs) if result is NotImplemented else result

        try:
            return attempted(attempt)
        except errors.NotKnownYet as error:
            name = {"get": "indexing", "replaced": "indexing"}.get(function.__name__, function.__name__.strip("_"))
            raise refusal(name, f"{error} {_WAY_OUT}") from None

    def apply(self, op: Op, inputs: Sequence[EngineTensor | None], attrs: Attrs) -> Any:
        with tracing.using(self):
            if op is ops.assign:
                target, value = inputs
                return aliases.write(self, target, ops.shapes.expand_like(value, target))
            if op.updates and op not in LOWERINGS:
                raise refusal(op.name, "it changes its inputs, and a model only reads those.")
            self._depth += 1
            try:
                operands = [x if x is None else self.own(x) for x in inputs]
                results = self._lowered(op, operands, attrs)
                values = [x if x is None else self.own(x)._value for x in results]
            finally:
                self._depth -= 1
            if op.single and values[0] is not None:
                self._remember(op, operands, attrs, values[0])
        handles = tuple(value and self.handle(value) for value in values)
        if op.restride and not self._depth and isinstance(inputs[0], Traced):
            aliases.link(handles[0], inputs[0], op, attrs)
        return handles[0] if op.single else handles

    def _lowered(self, op: Op, inputs: list[Any], attrs: Attrs) -> Sequence[Any]:
        lowering, named = LOWERINGS.get(op), dict(attrs)
        typed = not is_pending(list(named.values())) and not op.updates and (lowering or op.infer_rule)
        types = _inferred(op, inputs, attrs) if typed else None
        if types and op.restride and not inputs[0]._value.name:  # a view of a result that is not given, nor yet needed
            return [self.handle(Value("", types[0], self.writer.root))]
        if lowering and op not in _ANY_DTYPE and any(x is not None and x.dtype in _WIDER for x in inputs):
            narrow = next(x.dtype for x in inputs if x is not None and x.dtype in _WIDER)
            inputs = [ops.cast(x, dtype=_WIDER[x.dtype]) if x is not None and x.dtype in _WIDER else x for x in inputs]
            results = self._lowered(op, inputs, attrs)
            kinds = [t and t.dtype for t in types] if types else [narrow] * len(results)
            return [x if x is None or not x._value.name else ops.cast(x, dtype=k) for x, k in zip(results, kinds)]
        results = NotImplemented
        if lowering is not None:
            wants_types = parameters(lowering)[0][:1] == ("out",)
            if wants_types and types is None:
                raise errors.NotKnownYet(f"Paddle's {op.name} takes no tensor in place of these numbers.")
            if types and op.element:
                types = [_with_shared_extents(types[0], inputs)]
            out = [] if not (wants_types and types) else [types[0] if op.single else tuple(types)]
            with comparing(strictly=True):
                results = lowering(*out, *inputs, **named)
        if results is NotImplemented:
            if op.body is None:
                raise refusal(f"the op {op.name}", "Paddle 2.6 has none that does the same on these arguments.")
            results = attempted(functools.partial(op.body, *inputs, **named))
        results = list(results) if isinstance(results, tuple | list) else [results]
        absent = [t and self.handle(Value("", t, self.writer.root)) for t in (types or ())[len(results) :]]
        return [*results, *absent]

    def _remember(self, op: Op, inputs: Sequence[Any], attrs: Attrs, result: Value) -> None:
        """Keeps what is known of the elements, so that they can still serve as extents, bounds and axes."""
        values: list[Any] = [None if x is None else x._value for x in inputs]
        if result.constant is not None or is_pending([value for _, value in attrs]) or op.effects:
            return
        if all(value is None or value.constant for value in values):
            result.constant = functools.cache(functools.partial(_evaluated, op, values, attrs))
        whole = op in _ON_ENTRIES and result.type.dtype in dtypes.INDICES
        if not whole or result.constant is not None or result.entries is not None:
            return
        if all(v.entries is not None or (v.constant and v.type.size == 1) for v in values):
            given = [v.constant().astype(object) if v.entries is None else v.entries for v in values]
            result.entries = entries = np.array(_ON_ENTRIES[op](*given, **dict(attrs)), object)
            if not is_pending(entries.ravel().tolist()):
                result.constant = lambda: entries.astype(result.type.dtype.numpy)


_WAY_OUT = "Give that extent in input_spec, or keep the value in a tensor."


def _last_users_line(error: BaseException) -> tuple[str, int] | None:
    found, entry = None, error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_globals.get("__name__", "").partition(".")[0] not in ("sampan", "contextlib", "numpy"):
            found = entry.tb_frame.f_code.co_filename, entry.tb_lineno
        entry = entry.tb_next
    return found


def _evaluated(op: Op, values: Sequence[Any], attrs: Attrs) -> Array:
    with tracing.using(None), tape.recording(False):
        operands = [value and from_array(np.array(value.constant())) for value in values]
        return dispatch.apply(op, operands, attrs)._read()


def _with_shared_extents(type_: TensorType, inputs: Sequence[Any]) -> TensorType:
    """Where one unknown extent alone decides the result's, the result has that very one, and needs no measuring."""
    shape: list[Any] = list(type_.shape)
    for back in range(-type_.ndim, 0) if type_.size == UNKNOWN else ():
        found = {id(n): n for x in inputs if x.ndim >= -back and isinstance(n := x._type.shape[back], Extent)}
        if shape[back] == UNKNOWN and len(found) == 1:
            (shape[back],) = found.values()
    return TensorType(tuple(shape), type_.dtype)


def like(x: Any, shape: Sequence[Any] | None = None, dtype: DType | None = None) -> TensorType:
    return TensorType(x._type.shape if shape is None else tuple(shape), dtype or x.dtype)
