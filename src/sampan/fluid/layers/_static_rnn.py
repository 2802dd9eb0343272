"""A recurrence over the first axis, whose step is built once.

If the number of steps is known, the step's ops are repeated in the program, and compile into one graph with the rest.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from sampan import tensor
from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core.types import UNKNOWN, TensorType
from sampan._op_names import Description
from sampan.base._builder import builder, current_block
from sampan.base._desc import renamed
from sampan.base._program import Block
from sampan.base._variable import Variable
from sampan.fluid._mode import building, symbolic
from sampan.fluid.layers import _arrays
from sampan.fluid.layers._blocks import append_loop, child_block
from sampan.fluid.layers.tensor import fill_constant_batch_size_like
from sampan.static.nn.control_flow import _assign
from sampan.utils import unique_name

__all__ = ["StaticRNN"]


class StaticRNN:
    """Build one step inside `with rnn.step():`. Calling it then gives the outputs of all steps, stacked."""

    def __init__(self, name: str | None = None) -> None:
        building("StaticRNN")
        self.seq_len: int | None = None
        self._body: Block | None = None
        # By the names of the variables that stand for them in the step.
        self._sequences: dict[str, Any] = {}
        self._starts: dict[str, Any] = {}
        self._updates: dict[str, Any] = {}
        self._step_outputs: list[Any] = []
        self.outputs: list[Any] = []

    @contextlib.contextmanager
    def step(self) -> Iterator[None]:
        try:
            with child_block() as self._body:
                yield
        finally:
            body, self._body = self._body, None
        if self.seq_len is None or self._starts.keys() != self._updates.keys():
            raise ValueError("StaticRNN: a step needs a step_input, and an update_memory for each memory.")
        assert body is not None
        flat = self.seq_len > 0 and body is body.program.blocks[-1]
        self.outputs = self._unrolled(body) if flat else self._looped(body)

    def _inside(self, call: str) -> Block:
        if self._body is None:
            raise ValueError(f"StaticRNN.{call}: it belongs inside `with rnn.step():`.")
        return self._body

    def step_input(self, x: Variable) -> Variable:
        """Stands for x[t]."""
        self._inside("step_input")
        steps, *rest = symbolic("StaticRNN.step_input", "x", x).shape
        if self.seq_len in (None, UNKNOWN):
            self.seq_len = steps
        Arguments("step_input").require(steps in (self.seq_len, UNKNOWN), "x", x, f"of {self.seq_len} steps")
        item = builder.temporary("step_input", TensorType(tuple(rest) or (1,), x.dtype))
        self._sequences[item.name] = x if rest else self._before(lambda: x.unsqueeze(1))
        return item

    def _before(self, build: Any) -> Any:
        body = self._inside("memory")
        with body.program._building(body.program._role, body.program.blocks[body.parent_idx]):
            return build()

    def memory(
        self, init: Variable | None = None, shape: Sequence[int] | None = None, batch_ref: Variable | None = None,
        init_value: float = 0.0, init_batch_dim_idx: int = 0, ref_batch_dim_idx: int = 1,
    ) -> Variable:  # fmt: skip
        """Stands for the last step's value. It starts as `init`, or else as `init_value` in `shape`."""
        self._inside("memory")
        if init is None:
            if shape is None or batch_ref is None:
                raise ValueError("StaticRNN.memory: it needs init, or else shape and batch_ref.")
            whole = self._sequences.get(batch_ref.name, batch_ref)
            options = shape, whole.dtype, init_value, ref_batch_dim_idx, init_batch_dim_idx
            init = self._before(lambda: fill_constant_batch_size_like(whole, *options))
        memory = builder.temporary("memory", symbolic("StaticRNN.memory", "init", init)._type)
        self._starts[memory.name] = init
        return memory

    def update_memory(self, mem: Variable, var: Variable) -> None:
        """Makes `var` the next step's `mem`."""
        self._inside("update_memory")
        Arguments("update_memory").require(getattr(mem, "name", None) in self._starts, "mem", mem, "from memory()")
        self._updates[mem.name] = ops.copy(symbolic("StaticRNN.update_memory", "var", var))

    def step_output(self, o: Variable) -> None:
        self._inside("step_output")
        self._step_outputs.append(ops.copy(symbolic("StaticRNN.step_output", "o", o)))

    def output(self, *outputs: Variable) -> None:
        for each in outputs:
            self.step_output(each)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.outputs:
            raise ValueError("StaticRNN: call it after its step, which must have an output.")
        return self.outputs[0] if len(self.outputs) == 1 else self.outputs

    def _unrolled(self, body: Block) -> list[Any]:
        parent, steps, label = current_block(), self.seq_len or 0, unique_name.generate("@STEP")
        body.program.blocks.pop()
        items = {name: tensor.unstack(x, 0, steps) for name, x in self._sequences.items()}
        memories, found = {name: x.name for name, x in self._starts.items()}, []
        for at in range(steps):
            names = {name: f"{name}{label}@{at}" for name in body.vars.keys() - items.keys() - memories.keys()}
            for name, own in names.items():
                twin = body.vars[name]._twin(parent)
                twin.name, parent.vars[own] = own, parent.vars.pop(name)
            names |= memories | {name: each[at].name for name, each in items.items()}
            for desc in (op.desc for op in body.ops):
                slots = renamed(desc._inputs, names), renamed(desc._outputs, names)
                parent._add(Description(desc._type, *slots, dict(desc._attrs))).desc._line = desc._line
            memories = {name: names[x.name] for name, x in self._updates.items()}
            found.append([parent.var(names[x.name]) for x in self._step_outputs])
        return [tensor.stack(list(column)) for column in zip(*found)]

    def _looped(self, body: Block) -> list[Any]:
        steps = tensor.shape(next(iter(self._sequences.values())))[:1].astype("int64")
        at, memories = tensor.zeros([1], "int64"), {name: ops.copy(x) for name, x in self._starts.items()}
        more, arrays = at < steps, [_arrays.create_array(x.dtype) for x in self._step_outputs]
        step = list(body.ops)
        body.ops.clear()
        with body.program._building(body.program._role, body):
            for name, x in self._sequences.items():
                _assign(body.var(name), tensor.gather(x, at).squeeze(0))
            for name, memory in memories.items():
                _assign(body.var(name), memory)
            body.ops += step
            for name, memory in memories.items():
                _assign(memory, self._updates[name])
                memory.stop_gradient = not memory.dtype.inexact
            for x, array in zip(self._step_outputs, arrays):
                _arrays.array_write(x, at, array)
            _assign(at, at + 1)
            _assign(more, at < steps)
        append_loop(more, body)
        return [_arrays.joined(array, 0, True)[0] for array in arrays]
