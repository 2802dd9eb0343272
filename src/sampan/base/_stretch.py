"""A straight run of ops, traced into one graph for each set of shapes that it meets."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from sampan import _op_names
from sampan._engine.backends import planner
from sampan._engine.backends.runner import Runner
from sampan._engine.core import devices, dispatch, dtypes, errors, graph, origins, tape
from sampan._engine.core.graph import Graph, Value
from sampan._engine.core.op import Op
from sampan._engine.core.origins import source_line
from sampan._engine.core.types import UNKNOWN, check_allocation
from sampan._engine.ops import basic
from sampan.base import _meaning
from sampan.base._desc import OpDesc, OpRole, names_in
from sampan.base._folding import Folder
from sampan.framework import _numerics

MAX_SHAPES = 64  # graphs that one stretch keeps
Values = dict[str, Any]

# A whole graph as one op, so that the tape takes it in a single step and its gradient is compiled too.
_replay = Op("program", ["*tensors"], ["*out"])
_replay.body = lambda *tensors, body: body.evaluate(tensors, dispatch.apply_node)


@contextlib.contextmanager
def blamed(desc: OpDesc) -> Iterator[None]:
    """Puts the line that made an op in front of an error's message, unless a deeper op has been named."""
    try:
        with origins.at(origins.Origin(desc._type, *desc._line)):
            yield
    except Exception as error:
        if not hasattr(error, "_op"):
            file, line = desc._line
            place = f'in op {desc.type()}, made at File "{file}", line {line}'
            source = source_line(file, line) if line else f"it gives {names_in(desc._outputs)[:1]}"
            place = place if line else f"in op {desc.type()} of {file}"  # a stored program has no lines
            vars(error)["_op"], error.args = desc.type(), (f"{place}\n    {source}\n{error}",)
        raise


def _read(values: Mapping[str, Any], name: str) -> Any:
    if (tensor := values.get(name)) is None:
        raise errors.precondition_not_met("Executor.run", f"{name} is read, but no op has given it a value.")
    return tensor


def _has_effects(tensor: Any) -> bool:
    op = tensor._data.op
    return op is not None and (op.gradient_of[0] if op.gradient_of else op).effects


class _Trace:
    """Applies ops to symbolic stand-ins for `values`, which become the graph's inputs as they are first read."""

    def __init__(self, values: Mapping[str, Any], constants: Collection[str]) -> None:
        self.values, self.constants = values, constants
        self.inputs: Values = {}
        self.written: Values = {}
        self.checked: list[Value] = []  # computed even if nothing reads them, so that a bad batch always stops a run
        self.consulted: list[str] = []  # inputs whose values have gone into attributes
        self._fold = Folder(self._consult)

    def _consult(self, value: Value) -> Any:
        self.consulted.append(name := next(name for name, tensor in self.inputs.items() if tensor._data is value))
        return self.values[name]._read()

    def operand(self, name: str) -> Any:
        if name not in self.written and name not in self.inputs:
            self.inputs[name] = graph.symbolic(Value(_read(self.values, name)._type.abstract()))
        return self.written[name] if name in self.written else self.inputs[name]

    def results(self, desc: OpDesc) -> tuple[Values, list[Any]]:
        """What an op would write, and the types of all that it touches."""
        with blamed(desc), tape.recording(False):
            description = _op_names.settled(desc._described(), lambda name: self._fold(self.operand(name)._data))
            operands = {name: self.operand(name) for name in names_in(description.inputs)}
            results = _meaning.results_of(description, operands)
            for name in results.keys() & self.constants:
                results[name] = basic.stop_gradient(results[name])
            for tensor in results.values():
                if tensor._type.size != UNKNOWN:
                    check_allocation(desc._type, tensor._type)
        return results, [tensor._type for tensor in (*operands.values(), *results.values())]

    def accept(self, desc: OpDesc, results: Values) -> None:
        self.written |= results
        value = next((tensor._data for tensor in results.values()), None)
        if value is None or value.node is None:
            return
        if value.node.op.effects or (desc._role is OpRole.Forward and value.node.may_fail()):
            self.checked.append(value)

    def graph(self, reads: Sequence[str], writes: Sequence[str], owned: Collection[str]) -> tuple[Graph, list[str]]:
        """The graph, and the names of its leading results. An `owned` input that keeps its type is written in place."""
        inputs, written = self.inputs, self.written
        kept = {
            name for name in writes if name in owned and name in inputs and inputs[name]._type is written[name]._type
        }
        places = [at for at, name in enumerate(reads) if name in kept]
        fresh = [name for name in writes if name not in kept and name in written]
        outputs = [written[name]._data for name in (*[reads[at] for at in places], *fresh)]
        taken = set(outputs)
        outputs += [value for value in self.checked if value not in taken]
        return Graph([inputs[name]._data for name in reads], outputs, places), fresh


class Stretch:
    """The ops from `start` on that can share a graph.

    It ends where `limit` says, and around ops that would send the whole graph to NumPy: those whose results' shapes
    depend on values, and those on complex numbers. A collective stands alone too, so that it never runs twice.
    """

    def __init__(
        self, descs: Sequence[OpDesc], start: int, limit: int, values: Values, constants: Collection[str],
        needed_after: Callable[[str, int], bool], owned: Collection[str], sequential: bool,
    ) -> None:  # fmt: skip
        trace, end, was_complex = _Trace(values, constants), start, None
        while end < limit:
            results, types = trace.results(descs[end])
            alone = any(type_.size == UNKNOWN for type_ in types) or any(map(_has_effects, results.values()))
            is_complex = any(type_.dtype in dtypes.COMPLEX for type_ in types)
            if end > start and (alone or is_complex != was_complex):
                break
            trace.accept(descs[end], results)
            end, was_complex = end + 1, is_complex
            if alone:
                break
        self.end, self._descs, self._constants, self._sequential = end, descs[start:end], constants, sequential
        self._reads = list(trace.inputs)
        self._writes = [name for name in trace.written if needed_after(name, end)]
        self._owned = owned if end == len(descs) else ()  # after an earlier stretch, a later one may still fail
        self._consulted = trace.consulted
        self._compiled = {self._key(values): self._compile(trace)}

    @property
    def _varying(self) -> list[str]:
        """The names of the graph's inputs."""
        return self._reads

    def _key(self, values: Values) -> tuple[Any, ...]:
        types = [values[name]._type for name in self._varying]
        return (*types, *[values[name]._read().tobytes() for name in self._consulted])

    def _compile(self, trace: _Trace) -> tuple[Runner, list[str]]:
        for name in self._reads:
            trace.inputs.setdefault(name, graph.symbolic(Value(trace.values[name]._type.abstract())))
        body, names = trace.graph(self._reads, self._writes, self._owned)
        return self._runner(body), names

    def _runner(self, body: Graph) -> Runner:
        return Runner(body, "Executor.run", sequential=self._sequential)

    def _compiled_for(self, values: Values) -> tuple[Runner, list[str]]:
        key = self._key(values)
        if (compiled := self._compiled.pop(key, None)) is None:
            trace = _Trace(values, self._constants)
            for desc in self._descs:
                trace.accept(desc, trace.results(desc)[0])
            compiled = self._compile(trace)
            if len(self._compiled) >= MAX_SHAPES:
                del self._compiled[next(iter(self._compiled))]
        self._compiled[key] = compiled
        return compiled

    def run(self, values: Values) -> None:
        if _numerics.is_on():
            self._find_fault(dict(values))
        runner, names = self._compiled_for(values)
        inputs = [values[name] for name in self._varying]
        try:
            taped = tape.mode.recording and not all(tensor.stop_gradient for tensor in inputs)
            if names and (taped or tape.mode.tracer is not None):
                results = _replay(*inputs, body=runner.graph)
            else:
                results = runner(inputs) if runner.graph.outputs else ()
        except Exception as error:
            failure = error
        else:
            values.update(zip(names, results))
            return
        if errors.is_late(failure):
            raise failure
        with devices.using(devices.current.device, prompt=True):
            self._find_fault(dict(values))
        if isinstance(failure, planner.CheckFailed):
            raise errors.precondition_not_met("Executor.run", "its inputs changed as it ran.")
        raise failure

    def _find_fault(self, values: Values) -> None:
        """Runs the ops one at a time, writing nothing, so that the one at fault raises its own error."""
        for desc in self._descs:
            trace = _Trace(values, ())
            trace.written = trace.results(desc)[0]
            body, names = trace.graph(list(trace.inputs), list(trace.written), ())
            inputs = [values[name] for name in trace.inputs]
            with blamed(desc):
                plan = planner.plan_graph(body, tuple(x._type for x in inputs), desc.type(), single=False, lends=True)
                values.update(zip(names, dispatch.wrap_results(plan, plan.run(*[x._data for x in inputs]))))
                if _numerics.is_on() and inputs:
                    given = [*[x._data for x in inputs], *_numerics.infinities(desc._attrs.values())]
                    _numerics.check(desc.type(), given, [values[name]._data for name in names], names_line=False)
