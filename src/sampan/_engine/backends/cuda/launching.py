"""A plan's steps, bound to one GPU: where each buffer lies, and how each step is queued."""

from __future__ import annotations

import ctypes
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sampan._engine.backends.building import Origin, PythonStep
from sampan._engine.backends.cuda.sessions import Session
from sampan._engine.backends.cuda.steps import ByValue, Launch, LibraryCall, Step, Supplied
from sampan._engine.backends.reference import bound
from sampan._engine.compiler import memory
from sampan._engine.compiler.frozen import Frozen
from sampan._engine.compiler.layout import Buffer, Ref
from sampan._engine.core import devices
from sampan._engine.core.devices import DeviceArray, Memory
from sampan._engine.core.types import Array, TensorType
from sampan._engine.core.views import replay

Place = tuple[int, int]  # a slot, and bytes from the address in it
Bound = Callable[[Sequence[int], Sequence[Any], int], None]  # takes the slots' addresses, the inputs and a mark


def host_bytes(data: Any, type_: TensorType) -> Array:
    """The memory that an ndarray spans, or a DeviceArray whose values are known, as a vector of uint8."""
    low, high = devices.span(type_)
    if type(data) is DeviceArray:
        return np.frombuffer(data.memory.known or b"", np.uint8)[data.offset + low : data.offset + high]
    return np.frombuffer(memoryview((ctypes.c_char * (high - low)).from_address(data.ctypes.data + low)), np.uint8)


def _frozen_address(session: Session, constant: Frozen) -> int:
    if (sent := constant.derived.get(session)) is None:
        array = constant.borrow()
        sent = constant.derived.setdefault(session, session.send(host_bytes(array, constant.type)))
    return sent.address - devices.span(constant.type)[0]


class Layout:
    """The slots of a run hold the addresses of the inputs, of the results' own blocks, of the scratch block, and 0."""

    def __init__(self, steps: Sequence[Step], inputs: int, origins: Sequence[Origin | None]) -> None:
        used = dict.fromkeys(buffer for step in steps for buffer in (*step.writes, *step.reads))
        self.constants = [buffer.frozen for buffer in used if buffer.frozen is not None]
        self.addressed = sorted({buffer.argument for buffer in used if buffer.argument is not None})
        self.own = list(dict.fromkeys(origin[0] for origin in origins if origin and not origin[0].is_argument))
        self._places = {buffer: (inputs + number, 0) for number, buffer in enumerate(self.own)}
        temporaries = {buffer for buffer in used if not buffer.is_argument and buffer not in self._places}
        schedule = memory.schedule(steps, temporaries, sequential=True)
        self.scratch = schedule.size
        self._places |= {buffer: (inputs + len(self.own), offset) for buffer, offset in schedule.offsets.items()}
        marked = [step for step in steps if step.checks]  # every reference is among them
        self.after_checks = {step for before, step in itertools.pairwise(marked) if not isinstance(before, PythonStep)}

    def place(self, session: Session, ref: Ref | None) -> Place:
        if ref is None or not ref.buffer.type.size:
            return -1, 0
        buffer, offset = ref.buffer, ref.offset * ref.dtype.itemsize
        if buffer.frozen is not None:
            return -1, _frozen_address(session, buffer.frozen) + offset
        slot, start = self._places[buffer] if buffer.argument is None else (buffer.argument, 0)
        return slot, start + offset


def _element(array: Array, offset: int, size: int) -> bytes:
    if array.size <= 2 and array.flags.c_contiguous:  # a number or a key; `ctypes` takes ten times as long
        return array.tobytes()[offset : offset + size]
    return ctypes.string_at(array.ctypes.data + offset, size)


def _bind_launch(session: Session, layout: Layout, step: Launch) -> Bound:
    count = len(step.words)
    words = (ctypes.c_int64 * count)()
    parameters = (ctypes.c_void_p * count)(*range(start := ctypes.addressof(words), start + 8 * count, 8))
    places, values, marks = [], [], []
    for at, word in enumerate(step.words):
        if isinstance(word, Ref):
            places.append((at, *layout.place(session, word)))
        elif isinstance(word, ByValue):
            values.append((at, *layout.place(session, word.ref), word.ref.dtype.itemsize))
        elif word is Supplied.MARK:
            marks.append(at)
        else:
            words[at] = session.status.address if isinstance(word, Supplied) else word
    launch, fixed = session.launch, (session.function(step.kernel), *step.grid, *step.block, 0)

    def run(addresses: Sequence[int], inputs: Sequence[Any], mark: int) -> None:
        for at, slot, offset in places:
            words[at] = addresses[slot] + offset
        for at, slot, offset, size in values:
            words[at] = int.from_bytes(_element(inputs[slot], offset, size), "little", signed=True)
        for at in marks:
            words[at] = mark
        launch(*fixed, session.stream, ctypes.addressof(parameters), 0)

    return run


def _bind_call(session: Session, layout: Layout, step: LibraryCall) -> Bound:
    places, function = [layout.place(session, ref) for ref in step.arguments], step.function

    def run(addresses: Sequence[int], inputs: Sequence[Any], mark: int) -> None:
        function(session, *[addresses[slot] + offset for slot, offset in places])

    return run


def _store(session: Session, target: Any, result: Any) -> None:
    """Both are in C order."""
    if type(result) is DeviceArray:
        session.copy(target.address, result.address, target.nbytes)
    else:
        target.write(result)


def _bind_reference(session: Session, layout: Layout, step: PythonStep) -> Bound:
    def array(addresses: Sequence[int], buffer: Buffer) -> DeviceArray:
        slot, offset = layout.place(session, buffer.whole())
        return DeviceArray(Memory(session, None, addresses[slot] + offset), buffer.type.on(session.device))

    def run(addresses: Sequence[int], inputs: Sequence[Any], mark: int) -> None:
        operands = [origin and replay(array(addresses, origin[0]), origin[1]) for origin in step.inputs]
        targets = [buffer and array(addresses, buffer) for buffer in step.outputs]
        if (op := step.node.op).takes_device_arrays:
            if step in layout.after_checks:  # the other ranks must not get what a failed guard has spoilt
                session.status.is_unread = True
                session.status.settle()
            made = bound(op, step.node.attrs)(*operands)
            for target, result in zip(targets, [made] if op.single else made, strict=True):
                _store(session, target, result)
            return
        session.status.is_unread |= bool(mark)  # an index that failed a check must not reach the reference
        results = step.function(*[operand and operand.read() for operand in operands])
        for target, result in zip(targets, results, strict=True):
            if target is not None:
                target.write(result)

    return run


class Launcher:
    """Queues the steps on the current stream. Making one loads their kernels."""

    def __init__(self, session: Session, layout: Layout, steps: Sequence[Step]) -> None:
        binders: dict[type, Any] = {Launch: _bind_launch, LibraryCall: _bind_call, PythonStep: _bind_reference}
        self._steps: list[Bound] = [binders[type(step)](session, layout, step) for step in steps]
        self._lock = threading.Lock()  # a launch's words are filled in in place

    def __call__(self, addresses: Sequence[int], inputs: Sequence[Any], mark: int, part: slice = slice(None)) -> None:
        with self._lock:
            for step in self._steps[part]:
                step(addresses, inputs, mark)
