"""Runs a whole graph on tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._engine.backends import planner
from sampan._engine.core import devices, dispatch, timing, tracing, views
from sampan._engine.core.collector import collector_paused
from sampan._engine.core.dispatch import Plan
from sampan._engine.core.graph import Graph
from sampan._engine.core.tensor import Tensor, storage_of
from sampan._engine.runtime import buffers


class Runner:
    """A graph whose inputs have known shapes, with a plan for each layout that they come in.

    A run either makes all its write-backs, or raises and makes none. Nothing goes on the tape. Inputs that are written
    must share no memory with other inputs. A runner that `lends` may return results that share memory, marked so.
    A `sequential` one runs its kernels one after another, each still on all threads, and gives the same bits.
    One that `keeps_pool` is one of many for the same model, which can use each other's idle memory.
    """

    def __init__(
        self, body: Graph, name: str, *, lends: bool = False, sequential: bool = False, keeps_pool: bool = False
    ) -> None:
        self._keeps_pool = keeps_pool
        self.graph, self._name, self._lends, self._sequential = body, name, lends, sequential
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._measured: dict[tuple[Any, ...], Plan] = {}  # those that run while a profiler listens

    def __call__(self, inputs: Sequence[Tensor | None]) -> Sequence[Any]:
        """The outputs that are not write-backs. A failed check raises `planner.CheckFailed`, or the op's own error."""
        key = (devices.current.device, *[None if tensor is None else tensor._type for tensor in inputs])
        if timing.listeners:
            plan = self._measured.get(key) or self._measured.setdefault(key, self._measured_plan(*key))
        else:
            plan = self._plans.get(key) or self._plans.setdefault(key, self._plan(*key))
        results = plan.run(*[None if tensor is None else tensor._data for tensor in inputs])
        for position in self.graph.writes:
            storage_of(inputs[position]).version += 1  # type: ignore[arg-type]
        return dispatch.wrap_results(plan, results)

    def _measured_plan(self, *key: Any) -> Plan:
        from sampan._engine.backends.measuring import Meter

        with timing.span(timing.PLANNING, self._name):
            return (meter := Meter()).plan(self._plan(*key, meter=meter), self.graph, self._name)

    def _plan(self, device: Any, *types: Any, meter: Any = None) -> Plan:
        expected = [value and value.type for value in self.graph.inputs]
        assert [type_ and type_.abstract() for type_ in types] == expected, f"{self._name} takes {expected}"
        for position in self.graph.writes:
            views.check_writable(self._name, types[position])
        if not self._keeps_pool:
            buffers.release()  # the plan will have one block of its own, and eager runs left many others
        with tracing.using(None), collector_paused():
            return planner.plan_graph(
                self.graph, types, self._name, single=False, lends=self._lends, whole=True, sequential=self._sequential,
                device=device, meter=meter,
            )  # fmt: skip
