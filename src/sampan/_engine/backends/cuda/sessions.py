"""A GPU in use: its streams, memory, copies, modules and graphs, through CuPy."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sampan._engine.backends.cuda import driver
from sampan._engine.backends.cuda.checks import Status
from sampan._engine.core import devices, errors
from sampan._engine.core.devices import Memory
from sampan._engine.core.types import Array

_OLDEST = 70  # the compute capability below which the libraries do not run
_BESIDE_FROM = 256 << 10  # bytes; a larger upload overlaps the kernels that were queued before it
_PIECE, _STAGED_UP_TO = 32 << 20, 256 << 20  # of page-locked memory, which the system cannot swap out
_CONSTANTS = 4096

_lock = threading.RLock()


def of(device: int) -> Session:
    """Opened on first use."""
    if (found := devices.sessions.get(device)) is None:
        with _lock:
            driver.check("set_device", device)
            found = devices.sessions[device] = devices.sessions.get(device) or Session(device)
    return found


def opened() -> list[Session]:
    return list(devices.sessions.values())


def _disown() -> None:
    for each in opened():
        each.is_forked = True


if hasattr(os, "register_at_fork"):  # to_static would take a call of getpid() for the program's own
    os.register_at_fork(after_in_child=_disown)


class _Loan(weakref.ref[Memory]):
    """Keeps a block of the upload stream's from that stream until the kernels that read it have finished."""

    __slots__ = ("owner",)
    owner: Any


class _Capture(threading.local):
    workspaces: list[Memory] | None = None  # during a capture, the last being the largest
    size = 0
    stream: Any = None  # where the graph will run


class Session:
    """One GPU. Work goes to the thread's current stream and is not waited for, except by `receive` and `wait`.

    The methods that queue work expect `activate` to have been called, as every plan does when it starts.
    """

    def __init__(self, device: int) -> None:
        self.device, self.lock, self.cupy = device, threading.RLock(), driver.cupy()
        self._cuda, self._runtime = self.cupy.cuda, self.cupy.cuda.runtime
        self.properties = driver.properties(device)
        self.architecture = 10 * self.properties.major + self.properties.minor
        if self.architecture < _OLDEST:
            raise errors.unimplemented(
                "set_device",
                f"gpu:{device} ({self.properties.name}) has compute capability {self.architecture / 10}, and "
                f"{_OLDEST / 10} or later is needed. Use another GPU, or 'cpu'.",
            )
        self.handles: dict[Any, Any] = {}  # the libraries', by their own keys
        self.many_streams = False  # the program has streams of its own, so memory may be freed on another
        self.replays: weakref.WeakSet[Any] = weakref.WeakSet()  # which give up their memory before an allocation fails
        self.peak_allocated = self.peak_reserved = 0
        self.launch: Callable[..., None] = self._cuda.driver.launchKernel
        self.is_forked = False
        self._pool = self.cupy.get_default_memory_pool()
        self._functions: dict[Any, Any] = {}
        self._constants: dict[bytes, Memory] = {}
        self._in_flight: collections.deque[tuple[Any, Any, int]] = collections.deque()  # an event, what it keeps, bytes
        self._staged = 0
        self._graph_scratch: dict[int, tuple[int, weakref.ref[Memory]]] = {}  # by stream, with its size
        self._loans: set[_Loan] = set()
        self._returned: collections.deque[_Loan] = collections.deque()
        self.activate()
        self._uploads, self._capturing = self.new_stream(), self.new_stream()
        self._capture = _Capture()
        self.status = Status(self)

    def activate(self) -> None:
        """Makes this the device of the thread's CUDA calls."""
        if self.is_forked:
            raise errors.precondition_not_met(
                f"gpu:{self.device}",
                "a forked process cannot use its parent's GPU. Keep a dataset's tensors on the CPU, use "
                "num_workers=0, or start the process with 'spawn'.",
            )
        self._runtime.setDevice(self.device)

    # Streams

    @property
    def stream(self) -> int:
        """The current stream, as libraries take it."""
        return self._cuda.get_current_stream(self.device).ptr

    def current_stream(self) -> Any:
        return self._cuda.get_current_stream(self.device)

    def new_stream(self, urgent: bool = False) -> Any:
        """One that does not wait for the default stream."""
        self.activate()
        return self._cuda.Stream(non_blocking=True, priority=-1 if urgent else 0)

    def use_stream(self, stream: Any) -> None:
        self.activate()
        if not self.many_streams and stream.ptr != self.stream:
            self._runtime.deviceSynchronize()  # so far, constants were uploaded with no thought of other streams
            self.many_streams = True
        stream.use()

    @contextlib.contextmanager
    def on(self, stream: Any) -> Iterator[None]:
        """Makes a stream current for a while. CuPy's own `with` would forget one that `use_stream` chose."""
        previous = self.current_stream()
        stream.use()
        try:
            yield
        finally:
            self.activate()
            previous.use()

    def new_event(self, timed: bool = False, sleeps: bool = False, interprocess: bool = False) -> Any:
        self.activate()
        return self._cuda.Event(block=sleeps, disable_timing=not timed, interprocess=interprocess)

    def elapsed(self, start: Any, end: Any) -> float:
        """In milliseconds."""
        return self._cuda.get_elapsed_time(start, end)

    def keep(self, what: Any, staged: int = 0) -> None:
        """Holds an object until the current stream has done what it has been given so far."""
        event = self.current_stream().record(self._cuda.Event(disable_timing=True))
        with self.lock:
            self._in_flight.append((event, what, staged))
            self._staged += staged
            self._release()

    def _release(self) -> None:
        with self.lock:
            while self._in_flight and (self._staged > _STAGED_UP_TO or self._in_flight[0][0].done):
                self._in_flight[0][0].synchronize()
                self._staged -= self._in_flight.popleft()[2]

    def wait(self) -> None:
        """For everything on the device. An error that a kernel has found is raised here."""
        self.activate()
        self._take_back()
        self._runtime.deviceSynchronize()
        self._release()
        self.status.settle(everywhere=True)

    # Memory

    def allocate(self, nbytes: int, what: object = "a block") -> Memory:
        """Uninitialised, and aligned to 256 bytes or more. The pool reuses it in the order of the current stream."""
        try:
            pointer = self._pool.malloc(nbytes)
        except MemoryError:
            pointer = self._allocate_again(nbytes, what)
        if (used := self._pool.used_bytes()) > self.peak_allocated:
            self.peak_allocated = used
        return Memory(self, pointer, pointer.ptr)

    def scratch(self, nbytes: int) -> Memory:
        """The workspace of one library call. The calls of a graph run in turn, so they share theirs."""
        capture = self._capture
        if capture.workspaces is None:
            return self.allocate(nbytes, "a library's workspace")
        if nbytes > capture.size or not capture.workspaces:
            with self.on(capture.stream):
                capture.workspaces.append(self.allocate(nbytes, "a library's workspace"))
            capture.size = nbytes
        return capture.workspaces[-1]

    def graph_scratch(self, nbytes: int, what: object) -> Memory:
        """Room for a graph's temporaries. The graphs of one stream run in turn, so one per input size costs no more."""
        size, shared = self._graph_scratch.get(self.stream, (-1, None))
        if shared is None or (memory := shared()) is None or size < nbytes:
            size = nbytes if shared is None or shared() is None else max(nbytes, size * 5 // 4)
            memory = self.allocate(size, what)
            self._graph_scratch[self.stream] = size, weakref.ref(memory)
        return memory

    def _allocate_again(self, nbytes: int, what: object) -> Any:
        if self._capture.workspaces is None:
            for replay in list(self.replays):
                replay.forget()
            self.trim()
            with contextlib.suppress(MemoryError):
                return self._pool.malloc(nbytes)
        free, total = self._runtime.memGetInfo()
        raise errors.resource_exhausted(
            "allocate",
            f"Out of memory on gpu:{self.device} for {what} ({nbytes:,} bytes). Of its {total:,} bytes, tensors hold "
            f"{self._pool.used_bytes():,} and {free:,} are free. Use a smaller batch, amp or recompute.",
        ) from None

    def usage(self) -> tuple[int, int]:
        """The bytes in use, and the bytes that the pool holds."""
        self.activate()
        self._take_back()
        self._release()
        self.peak_reserved = max(self.peak_reserved, reserved := self._pool.total_bytes())
        return self._pool.used_bytes(), reserved

    def room(self) -> tuple[int, int]:
        """The device's free bytes, and all of its bytes."""
        self.activate()
        return self._runtime.memGetInfo()

    def trim(self) -> None:
        """Gives idle memory back to the driver."""
        self.usage()
        self._runtime.deviceSynchronize()
        self._release()
        self._pool.free_all_blocks()

    def pinned(self, nbytes: int) -> Array:
        """Page-locked bytes on the host."""
        self.activate()
        return np.frombuffer(self._cuda.alloc_pinned_memory(max(nbytes, 1)), np.uint8, nbytes)

    def is_pinned(self, array: Array) -> bool:
        owner: Any = array
        while isinstance(owner, np.ndarray | memoryview):
            owner = owner.obj if isinstance(owner, memoryview) else owner.base
        return isinstance(owner, self._cuda.PinnedMemoryPointer)

    # Copies

    def upload(self, address: int, values: bytes | Array) -> None:
        """The values are staged in page-locked memory, so the caller may change them at once."""
        flat = np.frombuffer(values, np.uint8) if isinstance(values, bytes) else values
        for start in range(0, flat.size, _PIECE):
            piece = flat[start : start + _PIECE]
            staged = self._cuda.alloc_pinned_memory(piece.size)
            ctypes.memmove(staged.ptr, piece.ctypes.data, piece.size)
            kind = self._runtime.memcpyHostToDevice
            self._runtime.memcpyAsync(address + start, staged.ptr, piece.size, kind, self.stream)
            self.keep(staged, piece.size)

    def send(self, values: bytes | Array) -> Memory:
        """New memory that holds bytes, or a vector of uint8."""
        self.activate()
        if len(values) < _BESIDE_FROM and not self.many_streams:
            self.upload((memory := self.allocate(len(values))).address, values)
            return memory
        self._take_back()
        stream = self.current_stream()
        with self.on(self._uploads):
            self.upload((memory := self.allocate(len(values), "a tensor from the host")).address, values)
        if self.many_streams:  # any of them may be the first to read it
            self._uploads.synchronize()
        else:
            stream.wait_event(self._uploads.record(self._cuda.Event(disable_timing=True)))
        loan = _Loan(memory, self._returned.append)  # not a Python callback, in which a Ctrl-C would be lost
        loan.owner = memory.owner
        self._loans.add(loan)
        return memory

    def _take_back(self) -> None:
        with self.lock:
            while self._returned:
                self._loans.remove(loan := self._returned.popleft())
                self.keep(loan.owner)

    def constant(self, values: bytes) -> Memory:
        """Memory that holds a few bytes and is never written."""
        if (memory := self._constants.get(values)) is None:
            if len(self._constants) >= _CONSTANTS:
                self._constants.clear()
            memory = self._constants[values] = self.send(values)
        return memory

    def peek(self, address: int, nbytes: int) -> Array:
        """Waits for the current stream, and gives a vector of uint8."""
        self.activate()
        block, stream = np.empty(nbytes, np.uint8), self.stream
        if nbytes:
            self._runtime.memcpyAsync(block.ctypes.data, address, nbytes, self._runtime.memcpyDeviceToHost, stream)
            self._runtime.streamSynchronize(stream)
        return block

    def receive(self, address: int, nbytes: int) -> Array:
        """`peek`, unless a kernel has failed meanwhile."""
        block = self.peek(address, nbytes)
        self.status.settle()
        return block

    def copy(self, target: int, source: int, nbytes: int) -> None:
        if nbytes:
            self._runtime.memcpyAsync(target, source, nbytes, self._runtime.memcpyDeviceToDevice, self.stream)

    def clear(self, address: int, nbytes: int) -> None:
        self._runtime.memsetAsync(address, 0, nbytes, self.stream)

    def fetch(self, other: Session, address: int, nbytes: int) -> Memory:
        """A copy of memory on another GPU. Each device's stream waits for the other's, and the host for neither."""
        ready = other.new_event()
        (theirs := other.current_stream()).record(ready)
        done, ours = self.new_event(), self.current_stream()
        memory = self.allocate(nbytes)
        ours.wait_event(ready)
        if nbytes:
            self._runtime.memcpyPeerAsync(memory.address, self.device, address, other.device, nbytes, ours.ptr)
        ours.record(done)
        other.activate()
        theirs.wait_event(done)
        return memory

    # Kernels

    def function(self, kernel: Any) -> int:
        """What `launch` takes. The driver compiles the PTX, and has a disk cache of its own."""
        if (function := self._functions.get(kernel)) is None:
            (module := self._cuda.Module()).load(kernel.ptx(self.architecture).encode())
            function = self._functions.setdefault(kernel, module.get_function(kernel.name))
        return function.ptr

    def capture(self, queue: Callable[[], None]) -> tuple[Any, list[Memory]]:
        """What the function queues does not run, but becomes a graph with a `launch()`. Also gives its workspaces."""
        capture, stream, workspaces = self._capture, self._capturing, list[Memory]()
        capture.stream, capture.size = self.current_stream(), 0
        with self.lock, self.on(stream):
            # In any other mode, a library or the pool could not allocate meanwhile.
            stream.begin_capture(self._runtime.streamCaptureModeRelaxed)
            capture.workspaces = workspaces
            try:
                queue()
            except BaseException:
                with contextlib.suppress(RuntimeError):
                    stream.end_capture()
                raise
            finally:
                capture.workspaces = None
            return stream.end_capture(), workspaces
