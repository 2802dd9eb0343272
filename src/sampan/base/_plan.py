"""How one Program is run for given feeds and fetches."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from sampan import _op_names
from sampan._engine.autodiff.transfer import moved
from sampan._engine.core import devices, errors, views
from sampan._engine.core.modes import mode
from sampan._engine.core.random import Generator, generator
from sampan._engine.core.tensor import from_array
from sampan._engine.ops import basic
from sampan._op_names import Description
from sampan.base import _arrays, _control, _folding, _meaning
from sampan.base._desc import OpDesc, names_in
from sampan.base._program import Block, Program
from sampan.base._stretch import Stretch, Values, blamed

Source = Callable[[Generator], Any]


def _source(desc: OpDesc) -> Source:
    if desc.type() == _meaning.LIVE:
        return lambda _: desc.attr("produce")()
    if desc.type() == _meaning.VALUES:
        with devices.at(None):
            tensor = _meaning.given_values(desc._attrs)
        placed = functools.cache(functools.partial(moved, tensor))
        # to_static must see it made.
        return lambda _: placed(devices.current.device) if mode.tracer is None else from_array(tensor._data)
    return Generator.next_key


def _changed(desc: OpDesc, description: Description) -> OpDesc:
    twin = OpDesc(description)
    twin._line = desc._line
    return twin


def _as_run(descs: Sequence[OpDesc]) -> list[OpDesc]:
    """Without what a stored program has but never does: its ends, and a frozen batch norm's writing of statistics."""

    def frozen(desc: OpDesc) -> OpDesc:
        attrs, outputs = desc._attrs, desc._outputs
        if "MeanOut" not in outputs or outputs["MeanOut"] != desc._inputs.get("Mean"):
            return desc
        if not (attrs.get("use_global_stats") or (attrs.get("is_test") and not attrs.get("trainable_statistics"))):
            return desc
        kept = {slot: names for slot, names in outputs.items() if slot not in ("MeanOut", "VarianceOut")}
        return _changed(desc, Description(desc._type, desc._inputs, kept, attrs))

    return [frozen(desc) for desc in descs if desc._type not in _meaning.ENDS]


def _run_now(description: Description, values: Values) -> Values:
    """An op on tensor arrays, or one whose attributes depend on data. It runs as in eager mode."""
    if missing := [name for name in names_in(description.inputs) if name not in values]:
        raise errors.precondition_not_met("Executor.run", f"{missing[0]} is read, but no op has given it a value.")
    if description.type in _arrays.RUN:
        return _arrays.results_of(description, values)
    results = _meaning.results_of(_op_names.settled(description, lambda name: values[name]._read()), values, False)
    results = {name: moved(x, devices.current.device) for name, x in results.items()}  # constants start on the host
    return {name: basic.copy(x) if x._chain or x._borrowed else x for name, x in results.items()}


class Section:
    """The ops of one block. Of the values that they make, those named in `kept` outlive the run."""

    def __init__(
        self, plan: Plan, block: Block, descs: Sequence[OpDesc], kept: Collection[str], owned: Collection[str] = ()
    ) -> None:
        self._plan, self._kept, self._owned = plan, frozenset(kept), owned
        # Whatever the program's seed, noise is new in each run, as in Paddle.
        dropouts = [desc for desc in descs if "dropout" in desc._type]
        self._all_seeded = bool(block.idx) or plan.initializes
        self._seeded = {name for desc in dropouts for name in names_in(desc._inputs)}
        self._sources: list[tuple[int, str, Source]] = []
        self._descs = [self._supplied(at, desc) for at, desc in enumerate(descs)]
        self._last_use: dict[str, int] = {}
        for at, desc in enumerate(self._descs):
            self._last_use.update(dict.fromkeys(names_in(desc._inputs), at))
        # Control flow ends a stretch, and draws its random keys between those of the ops around it.
        self._limits = [at for at, desc in enumerate(descs) if plan.runs_apart(desc)] + [len(descs)]
        written = {name for desc in descs for name in names_in(desc._outputs)} if block.idx else ()
        found = filter(lambda variable: variable is not None, map(block._find_var_recursive, written))
        self._constants = {variable.name for variable in found if variable.stop_gradient}  # type: ignore[union-attr]
        self._stretches: dict[int, Stretch] = {}
        self._dying: dict[int, list[str]] = {}

    def _supplied(self, at: int, desc: OpDesc) -> OpDesc:
        """The op, changed to read from a hidden variable whatever Python must give it in each run."""
        description, hidden = desc._described(), f"@SOURCE@{id(self)}@{at}"
        if desc.type() in _meaning.SOURCES:
            description = _op_names.describe(basic.stop_gradient, (), [hidden], names_in(desc._outputs))
        elif not _meaning.is_control(desc.type()) and _op_names.needs_key(description):
            description.inputs = description.inputs | {"Key": [hidden]}
        else:
            return desc
        with blamed(desc):
            source = _source(desc)
        seeded = self._all_seeded or "dropout" in desc._type or not self._seeded.isdisjoint(names_in(desc._outputs))
        self._sources.append((at, hidden, source if seeded else lambda _: source(generator)))
        return _changed(desc, description)

    def _needed_after(self, name: str, end: int) -> bool:
        return name in self._kept or self._last_use.get(name, -1) >= end

    def run(self, values: Values, keys: Generator) -> None:
        """Takes the block's inputs from `values`, and leaves its results there."""
        at = drawn = 0
        while at < len(self._descs):
            limit = self._limits[bisect.bisect_left(self._limits, at)]
            while drawn < len(self._sources) and self._sources[drawn][0] <= limit:
                _, name, source = self._sources[drawn]
                values[name], drawn = source(keys), drawn + 1
            if at == limit:
                self._run_control(self._descs[at], values, keys if self._all_seeded else generator)
                end = at + 1
            else:
                if (stretch := self._stretches.get(at)) is None:
                    options = self._constants, self._needed_after, self._owned, self._plan.sequential
                    stretch = self._stretches[at] = self._plan.stretch(self._descs, at, limit, values, *options)
                stretch.run(values)
                end = stretch.end
            if (dying := self._dying.get(at)) is None:
                read = {name for desc in self._descs[at:end] for name in names_in(desc._inputs)}
                dying = self._dying[at] = [n for n in read if n in values and not self._needed_after(n, end)]
            for name in dying:
                values.pop(name, None)
            at = end

    def _run_control(self, desc: OpDesc, values: Values, keys: Generator) -> None:
        if not _meaning.is_control(desc._type):
            with blamed(desc):
                values.update(_run_now(desc._described(), values))
            return
        for name in desc._outputs.get("Scope", ()):
            values[name] = _control.stream_state(keys)
        with blamed(desc):
            results = _control.run(self._plan, desc._type, desc._attrs, [values[n] for n in desc._inputs["X"]], keys)
        for name, result in zip(desc._outputs["Out"], results, strict=True):
            values[name] = views.detach(result) if name in self._constants and type(result) is not tuple else result


class Plan:
    """The ops to run, the names that must come from the feed or the scope, and those that go back to the scope."""

    def __init__(
        self,
        program: Program,
        descs: Sequence[OpDesc],
        feeds: Collection[str],
        fetches: Sequence[str],
        sequential: bool,
        stretch: Callable[..., Stretch] = Stretch,
    ) -> None:
        """With a `stretch` of the caller's own, no value is updated in place."""
        self.program, self.sequential, self.stretch = program, sequential, stretch
        self._version, self._ops = program._version, [list(block.ops) for block in program.blocks]
        self._sections: dict[int, Section] = {}
        block, descs = program.global_block(), _as_run(descs)
        self.needs: dict[str, OpDesc | None] = {}  # each with its first reader
        written: dict[str, None] = {}
        for desc in descs:
            for name in names_in(desc._inputs):
                if name not in written and name not in feeds:
                    self.needs.setdefault(name, desc)
            written.update(dict.fromkeys(names_in(desc._outputs)))
        for name in fetches:
            if name not in written and name not in feeds:
                self.needs.setdefault(name, None)
        self.lasting = [
            name for name in written | dict.fromkeys(feeds) if name in block.vars and block.vars[name].persistable
        ]
        self.initializes = any(block.vars[name].is_parameter for name in set(self.lasting) - {*self.needs, *feeds})
        owned = frozenset(self.lasting if stretch is Stretch else ())
        self.main = Section(self, block, descs, [*fetches, *self.lasting], owned)

    @functools.cached_property
    def _steady(self) -> set[str]:
        return _folding.steady_names(self.program)

    def runs_apart(self, desc: OpDesc) -> bool:
        """Whether Python runs the op, between graphs."""
        if _meaning.is_control(desc._type) or desc._type in _arrays.RUN:
            return True
        slots = _op_names.attribute_slots(desc._described())
        return any(name not in self._steady for slot in slots for name in desc._inputs[slot])

    def is_current(self) -> bool:
        """Whether the program is as it was. Its lists of ops are public, so they may have been edited directly."""
        return self._version == self.program._version and self._ops == [block.ops for block in self.program.blocks]

    def section(self, index: int, kept: Collection[str]) -> Section:
        if index not in self._sections:
            block = self.program.blocks[index]
            self._sections[index] = Section(self, block, _as_run([op.desc for op in block.ops]), kept)
        return self._sections[index]
