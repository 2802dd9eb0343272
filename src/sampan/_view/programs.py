"""Draws a Program: its ops, and the kernels of each stretch, found by tracing at given shapes. Nothing runs."""

from __future__ import annotations

import bisect
import collections
import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sampan._engine.backends import freezing
from sampan._engine.compiler.frozen import Frozen
from sampan._engine.core import dtypes
from sampan._engine.core.graph import value_of
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan._view import kernels
from sampan._view.sheets import Box, Marked, Page, Part, Port, block_title, facts
from sampan.base import _folding, _meaning
from sampan.base._desc import OpDesc, OpRole, names_in
from sampan.base._plan import Plan, Section
from sampan.base._program import Block, Program
from sampan.base._stretch import Stretch, _Trace

_ASSUMED = 64  # for an unknown extent other than the first, which is taken to be 1
_FEW = 64  # elements of an integer tensor that may be a shape
_KINDS = {OpRole.Forward: "op", OpRole.Backward: "gradient", OpRole.Optimize: "update"}
_BLOCKS = ("true_block", "false_block", "sub_block", "backward_block")


class _StandIn:
    """All that a stretch asks of a tensor: its type, and the values of one that gives a shape."""

    def __init__(self, type_: TensorType, array: Any = None) -> None:
        self.traced, self._array = type_, array
        extents = enumerate((1,) if type_.shape is None else type_.shape)
        shape = tuple(extent if extent >= 0 else _ASSUMED if axis else 1 for axis, extent in extents)
        self._type = TensorType(shape, type_.dtype or dtypes.float32).dense()

    def _read(self) -> Any:
        if self._array is None:
            raise ValueError("it needs the values of a tensor, which only a run can give.")
        return self._array


class _Traced(Stretch):
    def _compile(self, trace: _Trace) -> Any:
        self.trace = trace
        return super()._compile(trace)


def _blocks_of(desc: OpDesc) -> list[int]:
    attrs = desc._attrs if _meaning.is_control(desc._type) else {}
    while "forward" in attrs:  # a gradient runs the forward op again
        attrs = attrs["forward"]
    return [attrs[name] for name in _BLOCKS if attrs.get(name) is not None]


def _ends(program: Program) -> list[str]:
    """What its fetch ops name, or else the first result of each op that nothing else needs."""
    block = program.global_block()
    if fetched := [name for op in block.ops if op.type == _meaning.FETCH for name in names_in(op.desc._inputs)]:
        return fetched
    descs = [op.desc for op in block.ops if op.type != _meaning.FEED]
    used = {name for name, variable in block.vars.items() if variable.persistable}
    for desc in descs:  # a loss is a result, although the gradients start from it
        read = names_in(desc._inputs)
        used.update(name for name in read if desc._role is not OpRole.Backward or _is_working(block, name))
    return [names[0] for desc in descs if (names := names_in(desc._outputs)) and used.isdisjoint(names)]


def _is_working(block: Block, name: str) -> bool:
    maker = getattr(block.vars.get(name), "op", None)
    return maker is None or maker.desc._role is not OpRole.Forward


class _Walk:
    """Goes through the blocks as the Executor would, but into both branches, and round a loop once."""

    def __init__(self, program: Program, fetches: Sequence[str], weights: Mapping[str, Any] | None) -> None:
        self.program, self.problems = program, list[str]()
        self.parts = [Part(block_title(block.idx)) for block in program.blocks]
        self._visited: set[int] = set()
        main, self._weights = program.global_block(), weights or {}
        self.feeds = [name for name, variable in main.vars.items() if variable.is_data]
        descs = [op.desc for op in main.ops]
        options = () if weights is None else (_Traced,)  # as in the predictor, which updates nothing in place
        self.plan = Plan(program, descs, self.feeds, fetches, False, *options)
        changing = {*self.plan.lasting, *self.feeds}
        self._frozen = {name: Frozen.of(array) for name, array in self._weights.items() if name not in changing}
        self._freezes = weights is not None

    def declared(self, block: Block, name: str) -> _StandIn:
        variable = block._find_var_recursive(name)
        return _StandIn(TensorType(None, None) if variable is None else variable._type, self._weights.get(name))

    def block(self, section: Section, block: Block, values: dict[str, Any], given: list[str], kept: list[str]) -> None:
        self._visited.add(block.idx)
        part, ops = self.parts[block.idx], [op.desc for op in block.ops if op.type not in _meaning.ENDS]

        def ports(names: Iterable[str]) -> list[Port]:
            return [Port(name, name, str((values.get(name) or self.declared(block, name)).traced)) for name in names]

        part.before.enter(ports(given))
        part.after.enter(ports(given))
        for number, desc in enumerate(section._descs, len(given)):
            desc._line = Marked.of(desc._line[0], number), desc._line[1]
        for at, name, _ in section._sources:
            values[name] = self._source(block, ops[at])
        at = 0
        while at < len(ops):
            stretch, problem = self._stretch(section, at, values)
            end = stretch.end if stretch else at + 1
            counts = collections.Counter(name for desc in ops[at:end] for name in names_in(desc._outputs))
            reads = ports(stretch._reads) if stretch else []
            for desc in ops[at:end]:
                box = Box(desc._type, _KINDS[desc._role], ports(names_in(desc._inputs)), parts=_blocks_of(desc))
                box.facts = facts(desc._attrs, *desc._line)
                if stretch is None:
                    values |= self._apart(block, desc, values)
                for name in names_in(desc._outputs) if stretch else ():
                    tensor = stretch.trace.written.get(name) if stretch and counts[name] == 1 else None
                    values[name] = self.declared(block, name) if tensor is None else _StandIn(tensor._type)
                box.outputs = ports(names_in(desc._outputs))
                number = part.before.add(box)
            if stretch:
                self._fuse(part, stretch, reads, values)
            else:
                kind, known = ("problem", {"not traced": problem}) if problem else ("python", {})
                part.after.add(Box(box.title, kind, box.inputs, box.outputs, known, [number], box.parts))
            at = end
        part.before.leave(ports(kept))
        part.after.leave(ports(kept))

    def _source(self, block: Block, desc: OpDesc) -> _StandIn:
        if desc._type == _meaning.VALUES:
            tensor = _meaning.given_values(desc._attrs)
            return _StandIn(tensor._type.abstract(), tensor._read())
        if desc._type == _meaning.LIVE:
            return self.declared(block, names_in(desc._outputs)[0])
        return _StandIn(TensorType((2,), dtypes.int64))  # a random key

    def _stretch(self, section: Section, at: int, values: dict[str, Any]) -> tuple[_Traced | None, str]:
        """None for an op that Python runs, and for one that cannot be traced, which comes with the reason."""
        limit = section._limits[bisect.bisect_left(section._limits, at)]
        options = dict(values), section._constants, section._needed_after, section._owned, False
        problem = ""
        while limit > at:
            try:
                return _Traced(section._descs, at, limit, *options), ""
            except Exception as error:  # whatever a run would raise. The rest of the program is still worth seeing
                trace, problem, last, limit = _Trace(values, section._constants), str(error), limit - 1, at
                with contextlib.suppress(Exception):
                    while limit < last:
                        trace.accept(section._descs[limit], trace.results(section._descs[limit])[0])
                        limit += 1
        self.problems += filter(None, [problem])
        return None, problem

    def _apart(self, block: Block, desc: OpDesc, values: dict[str, Any]) -> dict[str, Any]:
        """The results of an op that is not traced. Those of control flow are what its last block leaves."""
        results = {name: self.declared(block, name) for name in names_in(desc._outputs)}
        if desc._type not in (_meaning.IF, _meaning.WHILE):
            return results
        reads, writes = desc._attrs["reads"], desc._attrs["writes"]
        given = [values.get(name) or self.declared(block, name) for name in desc._inputs["X"]]
        for index in reversed(_blocks_of(desc)):
            child = self.program.blocks[index]
            # A loop's variables are other numbers in each turn.
            inner = {name: _StandIn(x.traced) if name in writes else x for name, x in zip(reads, given)}
            self.inner(child, inner, writes, [*reads, *writes] if desc._type == _meaning.WHILE else writes)
            results |= {out: _StandIn(inner[n].traced) for out, n in zip(desc._outputs["Out"], writes) if n in inner}
        return results

    def inner(self, block: Block, values: dict[str, Any], writes: Sequence[str], kept: Sequence[str]) -> None:
        if block.idx in self._visited:
            return
        made: set[str] = set()
        needs: dict[str, None] = {}
        for op in block.ops:
            needs |= {name: None for name in names_in(op.desc._inputs) if name not in made}
            made.update(names_in(op.desc._outputs))
        values |= {name: self.declared(block, name) for name in needs if name not in values}
        given = [name for name in needs if not getattr(block._find_var_recursive(name), "persistable", False)]
        self.block(self.plan.section(block.idx, kept), block, values, given, [name for name in writes if name in made])

    def _fuse(self, part: Part, stretch: _Traced, reads: list[Port], values: dict[str, Any]) -> None:
        trace, ((runner, names),) = stretch.trace, stretch._compiled.values()
        fold = _folding.Folder(trace._consult)
        for name in stretch._writes:
            tensor, array = trace.written[name], None
            if name in self.plan._steady and tensor._type.size in range(_FEW + 1) and (value := value_of(tensor)):
                with contextlib.suppress(ValueError):
                    array = fold(value)
            values[name] = _StandIn(tensor._type, array)
        graph = runner.graph
        if self._freezes:
            weights = {x: self._frozen[port.key] for x, port in zip(graph.inputs, reads) if port.key in self._frozen}
            absorbed: list[Any] = []
            graph = freezing.freeze(graph, weights, absorbed)
            reads = [port for port in reads if port.key not in self._frozen]
            for product, other in absorbed:
                product.file.boxes.append(other.file.boxes[0])
        types = tuple(trace.values[port.key]._type for port in reads)
        reads = [port._replace(name=port.name.partition("@SOURCE@")[0] or "per call") for port in reads]
        if graph.outputs:
            kernels.draw(part, graph, types, reads, [Port(n, n, str(values[n].traced)) for n in names], False)


def _fed(call: str, declared: Mapping[str, TensorType], shapes: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    for name, shape in shapes.items():
        if name not in declared:
            raise ValueError(f"{call}: a shape is given for {name!r}, but the inputs are {list(declared)}.")
        if (own := declared[name].shape) is not None and len(own) != len(shape):
            raise ValueError(f"{call}: the input {name!r} is {declared[name]}, so it cannot have shape {list(shape)}.")
    types = {n: TensorType(tuple(shapes[n]), type_.dtype) if n in shapes else type_ for n, type_ in declared.items()}
    return {name: _StandIn(_StandIn(type_)._type.abstract()) for name, type_ in types.items()}


def page(
    call: str, title: str, program: Program, shapes: Mapping[str, Sequence[int]], fetches: Sequence[str] | None = None,
    weights: Mapping[str, Any] | None = None,
) -> Page:  # fmt: skip
    """With `weights`, the kernels are the predictor's. Otherwise they are the Executor's."""
    program = program.clone()
    main, fetches = program.global_block(), list(dict.fromkeys(_ends(program) if fetches is None else fetches))
    if missing := [name for name in fetches if name not in main.vars]:
        raise ValueError(f"{call}: fetch_list names {missing[0]!r}, which is not a variable of the program.")
    walk = _Walk(program, fetches, weights)
    declared = {name: main.vars[name]._type for name in walk.feeds}
    values = {name: walk.declared(main, name) for name in walk.plan.needs} | _fed(call, declared, shapes)
    notes = [
        f"{name} is declared as {type_}, and drawn as {values[name].traced}."
        for name, type_ in declared.items()
        if name not in shapes and type_.size == UNKNOWN
    ]
    walk.block(walk.plan.main, main, values, walk.feeds, fetches)
    for block in program.blocks[1:]:  # such as a PyLayer's backward
        written = list(dict.fromkeys(name for op in block.ops[-1:] for name in names_in(op.desc._outputs)))
        walk.inner(block, {}, written, written)
    if walk.problems:
        count = f"{len(walk.problems):,} op{'s' * (len(walk.problems) > 1)}"
        notes.append(f"{count} could not be traced at these shapes. The first: {' '.join(walk.problems[0].split())}")
    return Page(title, walk.parts, notes)
