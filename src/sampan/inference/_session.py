"""A model with frozen weights, compiled for each set of input shapes. Predictors that are clones share one."""

from __future__ import annotations

import functools
import importlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sampan._engine.autodiff.transfer import moved
from sampan._engine.backends import freezing
from sampan._engine.backends.runner import Runner
from sampan._engine.compiler.frozen import Frozen
from sampan._engine.core import devices, errors, tape, tracing
from sampan._engine.core.collector import collector_paused
from sampan._engine.core.graph import Graph
from sampan._engine.core.random import generator
from sampan.base._desc import names_in
from sampan.base._plan import Plan
from sampan.base._stretch import Stretch, Values
from sampan.static._loading import Model, fitting, set_testing

# Elsewhere these load on first use. Whoever imports this module will need them, and a first request should not wait.
for _library in ("google.protobuf.descriptor_pb2", "llvmlite.binding", "sampan._engine.backends.cpu.assemble"):
    importlib.import_module(_library)

Hook = Callable[[str, str, Any], object]
_compiling = threading.Lock()

if hasattr(os, "register_at_fork"):  # a thread that holds it stays with the parent
    os.register_at_fork(after_in_child=_compiling._at_fork_reinit)  # type: ignore[attr-defined]


class _FrozenStretch(Stretch):
    """Its graphs hold the weights as constants. Several threads may run it at once."""

    def __init__(self, weights: Mapping[str, Frozen], *arguments: Any) -> None:
        self._weights = weights
        super().__init__(*arguments)

    @functools.cached_property
    def _varying(self) -> list[str]:
        return [name for name in self._reads if name not in self._weights]

    def _runner(self, body: Graph) -> Runner:
        constants = {value: self._weights[n] for value, n in zip(body.inputs, self._reads) if n in self._weights}
        return Runner(freezing.freeze(body, constants), "run", keeps_pool=True)

    def _compiled_for(self, values: Values) -> tuple[Runner, list[str]]:
        if found := self._compiled.get(self._key(values)):
            return found
        with _compiling, collector_paused():
            return super()._compiled_for(values)


class _WatchedStretch(Stretch):
    """A single op, whose inputs and outputs are shown to hooks."""

    def __init__(self, hooks: tuple[list[Hook], list[Hook]], descs: Any, start: int, _: int, *arguments: Any) -> None:
        self._hooks = hooks
        super().__init__(descs, start, start + 1, *arguments)

    def _show(self, hooks: list[Hook], names: Sequence[str], values: Values) -> None:
        for hook in hooks:
            for name in names:
                hook(self._descs[0].type(), name, values[name].clone())

    def run(self, values: Values) -> None:
        self._show(self._hooks[0], self._reads, values)
        super().run(values)
        self._show(self._hooks[1], self._writes, values)


class Session:
    def __init__(self, model: Model, device: devices.Device = None) -> None:
        self.model, self.device, program = model, device, model.program
        set_testing(program, True)
        written = {name for block in program.blocks for op in block.ops for name in names_in(op.desc._outputs)}
        self._frozen: dict[str, Frozen] = {}
        self.plan = self._plan(functools.partial(_FrozenStretch, self._frozen))
        if missing := [name for name in self.plan.needs if name not in model.weights]:
            raise errors.invalid_argument("create_predictor", f"{model.origin} reads {missing[0]}, which no op gives.")
        changing = written.intersection([*self.plan.lasting, *model.feeds])
        self._frozen |= {name: Frozen.of(x._read()) for name, x in model.weights.items() if name not in changing}

    def _plan(self, stretch: Callable[..., Stretch]) -> Plan:
        model = self.model
        descs = [op.desc for op in model.program.global_block().ops]
        return Plan(model.program, descs, model.feeds, model.fetches, False, stretch)

    def watched(self, hooks: tuple[list[Hook], list[Hook]]) -> Plan:
        """A plan that runs op by op."""
        return self._plan(functools.partial(_WatchedStretch, hooks))

    def run(self, plan: Plan, state: Values, feeds: Values) -> Values:
        """The outputs by name. `state` has the weights, and takes the new values of any that the program writes."""
        with tracing.using(None), tape.recording(False), fitting("run", self.model.program, feeds):
            if self.device is not None:  # a frozen stretch holds its own copy of the weights that never change
                needed = [name for name in state if plan is not self.plan or name not in self._frozen]
                state.update({name: moved(state[name], self.device) for name in needed})
            values = state | {name: moved(tensor, self.device) for name, tensor in feeds.items()}
            with devices.using(self.device, prompt=True):
                plan.main.run(values, generator)
        state.update((name, values[name]) for name in plan.lasting)
        return {name: values[name] for name in self.model.fetches}
