"""Plans ops as a GPU would and runs the steps on host arrays, with no runtime in between: the kernels' own harness.

Every buffer is an allocation of its own that starts as junk, and a kernel may touch only those that its step names.
"""

import contextlib
from unittest import mock

import numpy as np

from cuda import grid
from ops import harness
from sampan._engine import ops
from sampan._engine.backends.building import PORTABLE, PythonStep
from sampan._engine.backends.cpu import assemble as cpu_assemble
from sampan._engine.backends.cpu import halves as cpu_halves
from sampan._engine.backends.cpu import lower as cpu_lower
from sampan._engine.backends.cuda import lower, windows
from sampan._engine.backends.cuda.builder import Builder
from sampan._engine.backends.cuda.steps import ByValue, Launch, Supplied
from sampan._engine.compiler.layout import Ref
from sampan._engine.core.dispatch import Plan
from sampan._engine.core.views import replay
from sampan._engine.ops.shapes import unsubscript

_MARK = 77


def _junk(type_):
    nbytes = type_.size * type_.dtype.itemsize
    memory = np.full(nbytes + 64, 0xFF, np.uint8)
    strides = tuple(stride * type_.dtype.itemsize for stride in type_.strides)
    return np.ndarray(type_.shape, type_.dtype.numpy, memory, -memory.ctypes.data % 64, strides)


class _Memory(dict):
    def __init__(self, inputs):
        self.inputs, self.status = inputs, np.zeros(1, np.int64)

    def __missing__(self, buffer):
        if buffer.is_argument:
            return buffer.frozen.array if buffer.frozen else self.inputs[buffer.argument]
        return self.setdefault(buffer, _junk(buffer.type))

    def address(self, buffer, offset):
        return self[buffer].ctypes.data + offset * buffer.type.dtype.itemsize

    def word(self, word):
        if isinstance(word, Ref):
            return self.address(word.buffer, word.offset)
        if isinstance(word, ByValue):
            return int.from_bytes(self[word.ref.buffer].flat[word.ref.offset].tobytes(), "little", signed=True)
        return {Supplied.STATUS: self.status.ctypes.data, Supplied.MARK: _MARK}.get(word, word)

    def launch(self, step):
        spans = [(self.status.ctypes.data, self.status.ctypes.data + 8, 1)]
        spans += [
            (self.address(buffer, buffer.reach[0]), self.address(buffer, buffer.reach[1] + 1), buffer in step.writes)
            for buffer in step.reads | step.writes
            if buffer.nbytes
        ]
        grid.launch(step.kernel.name, step.grid, step.block, [self.word(word) for word in step.words], spans)

    def run(self, step):
        if isinstance(step, Launch):
            return self.launch(step)
        results = step.function(*[origin and replay(self[origin[0]], origin[1]) for origin in step.inputs])
        for buffer, result in zip(step.outputs, results, strict=True):
            if buffer is not None:
                self[buffer][...] = result
        return None


def run(steps, inputs=()):
    """The arrays of the steps' buffers, by buffer. Its `status` holds the status word."""
    memory = _Memory(inputs)
    for step in steps:
        if not (isinstance(step, PythonStep) and memory.status[0]):
            memory.run(step)
    return memory


def _kernels_only(node, find=Builder.lowerings.find):
    """An op that would call a library is opened, or runs its reference."""
    found = find(node)
    return found if found is None or found.__module__.rpartition(".")[2] in _WITH_KERNELS else PORTABLE.find(node)


_WITH_KERNELS = {"lattices", "moves", "regions", "rows", "scans", "signals", "sorting", "windows"}
_KEEP_HALVES = (*windows.OPS, ops.concat, unsubscript)


def has_own_kernels(case):
    found = Builder.lowerings._own.get(case.op)
    return found is not None and found.function.__module__.rpartition(".")[2] in _WITH_KERNELS


def calls_a_library(case):
    return case.op in Builder.lowerings._own and not has_own_kernels(case)


@contextlib.contextmanager
def planning(planned=None, *, by_value=True):
    """Ops run as a GPU's kernels. Each plan's steps are added to the list `planned`."""

    def plan(graph, inputs, single, borrowed, explain, *_):
        host = [at for at, type_ in enumerate(inputs) if by_value and type_ and not type_.shape]
        steps, outputs = lower.lower(graph, inputs, set(host) - set(graph.writes))
        if planned is not None:
            planned.extend(steps)

        def run_plan(*arrays):
            memory = run(steps, arrays)
            if memory.status[0]:
                assert memory.status[0] == _MARK
                explain(*arrays)
            results = [output and replay(memory[output[0][0]], output[0][1]) for output in outputs]
            return results[0] if single and results else results

        return Plan(run_plan, tuple(output and output[1].type for output in outputs), borrowed)

    with (
        harness.running("generated"),
        mock.patch.object(cpu_assemble, "plan", plan),
        mock.patch.object(cpu_lower, "has_lowering", lower.has_lowering),
        mock.patch.object(cpu_halves, "takes_halves", lambda node: node.op in _KEEP_HALVES),
        mock.patch.object(Builder.lowerings, "find", _kernels_only),
    ):
        yield
