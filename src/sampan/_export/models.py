"""Whole exports: from a layer, a function or a Program to a ProgramDesc and its weights, and from those to files."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from sampan._engine.core import dtypes, errors
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan._engine.core.types import Array, TensorType, same_shape
from sampan._export import conversion
from sampan._export.arrays import TensorArray
from sampan._export.extents import erased
from sampan._export.places import Clash
from sampan._export.programs import replay
from sampan._export.tracer import Exporter, emit, refusal
from sampan._formats import exports, program_desc
from sampan._formats.program_desc import ProgramDesc
from sampan.base import _nests
from sampan.base._program import Program
from sampan.jit._spec import InputSpec
from sampan.jit.api import _StaticFunction
from sampan.jit.translated_layer import TranslatedLayer
from sampan.nn.layer.layers import Layer


class Model(NamedTuple):
    """`weights` has a tensor, or for a Program a variable, for each of `desc.stored()`, in that order."""

    desc: ProgramDesc
    weights: dict[str, Any]


def export(layer: Any, input_spec: Sequence[Any] | None = None, **options: Any) -> tuple[ProgramDesc, dict[str, Array]]:
    """A layer's `forward`, or a function, as a program and the arrays of its weights. Do not write to those."""
    desc, weights = of_function("export", layer, input_spec, **options)
    return desc, {name: tensor._read() for name, tensor in weights.items()}


def _input_names(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[str]:
    """For each leaf of the arguments, the name of its parameter, with a number if that holds several."""
    try:
        declared = inspect.signature(function).parameters.values()
        labels = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    except (TypeError, ValueError):
        labels = []
    named = [(labels[at] if at < len(labels) else f"input_{at}", x) for at, x in enumerate(args)]
    return [
        f"{label}_{at}" if isinstance(nest, list | tuple | dict) else label
        for label, nest in [*named, *sorted(kwargs.items())]
        for at in range(len(_nests.leaves(nest)))
    ]


def _feed(call: str, tracer: Exporter, name: str, type_: TensorType) -> Any:
    if name in tracer.writer.taken:
        raise errors.invalid_argument(call, f"the input name {name!r} is taken. Give each InputSpec a name of its own.")
    return tracer.handle(tracer.variable("", type_.abstract(), name, need_check_feed=True, stop_gradient=True))


def _fetches(tracer: Exporter, results: Sequence[Any]) -> list[str]:
    """Each result gets a variable of its own. Paddle 2.6's `jit.load` takes its usual name only from a `scale`."""
    scalable = all(x.dtype in (*dtypes.INDICES, dtypes.float32, dtypes.float64) for x in results)
    scales = [step.desc for step in tracer.writer.block.ops if step.desc.type in ("scale", "dropout")]
    scaled, names = {op.outputs["Out"][0] for op in scales}, []
    for at, x in enumerate(results):
        if not scalable or tracer.value(x).name in scaled:  # of two scales after a product, oneDNN keeps the last alone
            x = emit("assign", erased(x._type), X=x)
        x = emit("scale", erased(x._type), X=x) if scalable else x
        names.append(tracer.renamed(x, f"save_infer_model/scale_{at}.tmp_0" if scalable else f"fetch_name_{at}"))
    return names


def _finished(tracer: Exporter, feeds: Sequence[str], fetches: Sequence[str]) -> Model:
    desc = tracer.writer.finished(feeds, fetches)
    return Model(desc, {var.name: tracer.weights[var.name] for var in desc.stored()})


def _chosen(call: str, results: list[Any], output_spec: Sequence[Any] | None) -> list[Any]:
    """A tensor from an earlier call picks the one result that has its dtype and shape."""
    if output_spec is None or (len(output_spec) == len(results) and not any(type(x) is int for x in output_spec)):
        return results
    chosen = []
    for wanted in output_spec:
        if isinstance(wanted, EngineTensor):
            found = [x for x in results if x.dtype is wanted.dtype and same_shape(x._type.shape, wanted._type.shape)]
        else:
            found = results[wanted:][:1] if type(wanted) is int and wanted >= 0 else []
        if len(found) != 1:
            shown, kinds = getattr(wanted, "_type", wanted), [x._type for x in results]
            raise ValueError(f"{call}: {shown!r} in output_spec does not single out one of {kinds}. Give its position.")
        chosen += found
    return chosen


def _arguments(call: str, function: Any, input_spec: Sequence[Any] | None) -> tuple[Sequence[Any], dict[str, Any]]:
    if isinstance(function, _StaticFunction) and input_spec is None:
        if function._input_spec is None and function._latest is not None:
            return function._latest
        input_spec = function._input_spec
    if input_spec is not None and not isinstance(input_spec, list | tuple):
        raise TypeError(f"{call}: input_spec must be a list, but is {type(input_spec).__name__}.")
    try:
        inspect.signature(function).bind(*input_spec or ())
    except TypeError as error:
        way_out = "Give an InputSpec or an example tensor for each argument"
        raise ValueError(f"{call}: input_spec does not fit the function: {error}. {way_out}.") from None
    except ValueError:  # it has no signature
        pass
    return input_spec or (), {}


def owner_of(target: Any) -> Layer | None:
    function = target.dygraph_function if isinstance(target, _StaticFunction) else target
    return next((x for x in (target, getattr(function, "__self__", None)) if isinstance(x, Layer)), None)


def of_function(
    call: str, target: Callable[..., Any], input_spec: Sequence[Any] | None, output_spec: Sequence[Any] | None = None,
    input_names_after_prune: Collection[str] | None = None,
) -> Model:  # fmt: skip
    """Of a layer, a method or a function, in evaluation mode. The layers are left as they were."""
    function = target.forward if isinstance(target, Layer) else target
    if input_spec is None and isinstance(target, TranslatedLayer):
        input_spec = target._input_spec()
    nest, tracer, feeds = _arguments(call, function, input_spec), Exporter(), []
    if (owner := owner_of(target)) is not None:
        for tensor in (*owner.parameters(), *owner.buffers()):
            tracer.knows(tensor)

    def argument(leaf: Any, label: str) -> Any:
        if isinstance(leaf, InputSpec):
            label, leaf = leaf.name or label, TensorType(leaf.shape, leaf.dtype)
        elif isinstance(leaf, EngineTensor):
            label, leaf = vars(leaf).get("name", label), leaf._type
        if not isinstance(leaf, TensorType):
            return leaf
        feeds.append(label)
        return _feed(call, tracer, label, leaf)

    tracer.meets = conversion.prepare
    with conversion.session(owner), tracer.tracing():
        args, kwargs = _nests.rebuilt(nest, map(argument, _nests.leaves(nest), _input_names(function, *nest)))
        leaves = _nests.leaves(conversion.converted(target)(*args, **kwargs))
        for leaf in leaves:
            if type(leaf) is Clash:
                leaf.fail()
            if type(leaf) is TensorArray:
                raise refusal("the result", "it is a list whose length a tensor decides. Return paddle.stack of it.")
        results = list({id(x): x for x in leaves if isinstance(x, EngineTensor)}.values())
        if not results:
            raise ValueError(f"{call}: the function returns no tensor, so there is nothing to export.")
        fetches = _fetches(tracer, _chosen(call, results, output_spec))
    if input_names_after_prune is None:
        return _finished(tracer, feeds, fetches)
    model = _finished(tracer, [name for name in feeds if name in input_names_after_prune], fetches)
    if unknown := [name for name in input_names_after_prune if name not in feeds]:
        raise ValueError(f"{call}: input_names_after_prune has {unknown[0]!r}, but the inputs are {feeds}.")
    if needed := [
        v.name for v in model.desc.blocks[0].vars if v.name in feeds and v.name not in input_names_after_prune
    ]:
        raise ValueError(f"{call}: the outputs need the input {needed[0]!r}, which input_names_after_prune leaves out.")
    return model


def of_program(
    call: str, program: Program, feeds: Sequence[str], fetches: Sequence[str], *, named: bool = False
) -> Model:
    """Of the ops that lead from the feeds to the fetches. With `named`, the results keep their names."""
    tracer, block = Exporter(), program.global_block()
    tracer.most_inline = 1 << 62  # there may be no file of weights to hold a constant
    with tracer.tracing():
        values = {name: _feed(call, tracer, name, block.var(name)._type) for name in feeds}
        tracer.writer.taken.update(fetches if named else ())
        replay(call, program, values, fetches)
        results = [values[name] for name in fetches]
        if not named:
            return _finished(tracer, feeds, _fetches(tracer, results))
        for name, x in zip(fetches, results):
            if x._value.name not in (name, ""):
                tracer.renamed(emit("assign", erased(x._type), X=x), name)
    return _finished(tracer, feeds, [name for name, x in zip(fetches, results) if x._value.name])


def checked_prefix(call: str, path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"{call}: the path must be a string, but is {type(path).__name__}.")
    if not os.path.basename(prefix := os.fsdecode(path)):
        raise ValueError(f"{call}: the path {prefix!r} must end in the start of a file's name, as in 'folder/model'.")
    return prefix


def write(call: str, prefix: str, desc: ProgramDesc, arrays: Sequence[Array], info: Any = None) -> None:
    """Both forms of the program, beside one file of weights."""
    from sampan._op_names import pir

    try:
        json = pir.encode(desc)
    except NotImplementedError as error:
        json = None
        warnings.warn(f"{call}: {prefix}.pdmodel has no .json beside it, since {error}.", stacklevel=3)
    exports.write(prefix, program_desc.encode(desc), json, arrays or None, info or None)
