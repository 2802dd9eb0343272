"""From a prepared graph to steps: loops from the fuser, lowerings for the heavy ops, references for the rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sampan._engine import ops
from sampan._engine.backends import reference
from sampan._engine.backends.building import BaseBuilder, Origin, PythonStep
from sampan._engine.compiler import ordering
from sampan._engine.compiler.frozen import frozen
from sampan._engine.compiler.fusion import Fuser, is_fusible
from sampan._engine.compiler.layout import Buffer, Ref, allocate
from sampan._engine.compiler.terms import Loop, Term, load
from sampan._engine.core.graph import Graph, Node
from sampan._engine.core.op import Types
from sampan._engine.core.tensor import Chain


@dataclass
class _Placed:
    term: Term
    chain: Chain = ()

    @property
    def ref(self) -> Ref:
        assert self.term.ref is not None
        return self.term.ref

    @property
    def origin(self) -> Origin:
        return self.ref.buffer, self.chain


def _whole(builder: BaseBuilder, ref: Ref, taken: set[Buffer]) -> Ref:
    """A lowering's result as a buffer of its own, so that it can be handed out as an array."""
    buffer = ref.buffer
    if buffer.is_argument or buffer in taken or ref.size != buffer.type.size or not ref.is_dense(ref.order):
        builder.copy(ref, ref := allocate(ref.shape, ref.dtype, ref.order))
    taken.add(ref.buffer)
    ref.buffer.type = ref.type
    return ref.buffer.whole()


def _stage(builder: BaseBuilder, node: Node, inputs: list[Any]) -> tuple[list[Any], list[Any]]:
    """The steps and results of a node that does not fuse."""
    results = [value and allocate(value.type.shape, value.type.dtype) for value in node.outputs]
    if (lowering := builder.lowerings.find(node)) is None:
        function = reference.evaluator(node)
        run = (lambda *arrays: [function(*arrays)]) if node.op.single else function
        origins = [placed and placed.origin for placed in inputs]
        builder.steps.append(PythonStep(node, reference.quieted(run), origins, [ref and ref.buffer for ref in results]))
    elif any(ref and ref.size for ref in results):
        refs = [placed and placed.ref for placed in inputs]
        made = lowering(builder, *refs, **dict(node.attrs))
        made = [made] if node.op.single else list(made)
        assert [ref and ref.type.abstract() for ref in made] == [v and v.type for v in node.outputs], node.op
        taken = {ref.buffer for ref in refs if ref}
        results = [ref and _whole(builder, ref, taken) for ref in made]
        builder.credit(node)
    return builder.steps, results


def _opaque(steps: list[Any], results: list[Ref]) -> ordering.Opaque:
    reads = {buffer for step in steps for buffer in step.reads}
    return ordering.Opaque(steps, reads, {ref.buffer for ref in results}, any(step.checks for step in steps))


def _steps(builder: BaseBuilder, stages: list[ordering.Stage]) -> list[Any]:
    for stage in stages:
        if isinstance(stage, Loop):
            builder.fused(stage)
        else:
            builder.steps += stage.steps
    return builder.steps


def lower(
    graph: Graph, inputs: Types, new_builder: Callable[[], BaseBuilder]
) -> tuple[list[Any], list[tuple[Origin, Ref] | None]]:
    """The steps, and where each output that is not a write-back is found afterwards."""
    fuser = Fuser(graph)
    arguments = [type_ and Buffer(type_, position).whole() for position, type_ in enumerate(inputs)]
    targets: dict[Any, Any] = {value: arguments[position] for value, position in zip(graph.outputs, graph.writes)}

    def visit(node: Node, operands: list[Any]) -> list[Any]:
        if node.op is frozen:
            constant = dict(node.attrs)["value"]
            return [_Placed(load(Buffer(constant.type, frozen=constant).whole()))]
        if is_fusible(node):
            target = targets.get(node.output)
            return [_Placed(fuser.fuse(node, [placed.term for placed in operands], target and target.order))]
        if node.op.restride:
            source = operands[0]
            if source.term.ref is None:
                if term := fuser.view(node, source.term):
                    return [_Placed(term)]
                source = _Placed(load(fuser.root(source.term)))
            if source.ref.viewed(node.op, node.attrs) is None:
                copy = Term(source.ref.shape, source.ref.dtype, ops.copy, (source.term,))
                source = _Placed(load(fuser.root(copy, tuple(range(source.ref.ndim)))))
            return [_Placed(load(source.ref.viewed(node.op, node.attrs)), (*source.chain, (node.op, node.attrs)))]
        steps, results = _stage(new_builder(), node, operands)
        made = [ref for ref in results if ref]
        fuser.add_stage(_opaque(steps, made), made)
        return [ref and _Placed(load(ref)) for ref in results]

    outputs = graph.evaluate([ref and _Placed(load(ref)) for ref in arguments], visit)
    stages = fuser.stages
    if graph.writes:
        writes: Any = [(placed.ref, arguments[position]) for placed, position in zip(outputs, graph.writes) if placed]
        stages, outputs = ordering.write_back(stages, writes), outputs[len(graph.writes) :]
    kept = [placed.ref.buffer for placed in outputs if placed]
    stages = ordering.prune(stages, kept)
    stages = ordering.hoist(stages, kept) if len(stages) > 2 else stages
    return _steps(new_builder(), stages), [placed and (placed.origin, placed.ref) for placed in outputs]
