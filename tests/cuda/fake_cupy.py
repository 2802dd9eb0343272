"""A stand-in for the parts of CuPy 14.2 that Sampan calls, on a simulated machine. It has CuPy's signatures."""

import collections
import ctypes
import functools
import itertools
import operator
import time
import types

import numpy as np

from cuda import fake_arrays
from cuda.machine import JUNK, Queue, require

_handles = itertools.count(0x1000, 16)
_now = functools.partial(time.perf_counter)  # to_static would take a plain call for the program's own
_PATIENCE = 20  # how often an event says that it is not done


def _integers(*values):
    require(all(type(value) is int for value in values), f"Cython takes ints here, not {values}")


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        self.status = status
        super().__init__(f"cudaError {status}")


class OutOfMemoryError(MemoryError):
    pass


def _runtime(machine):
    def getDeviceCount():
        if machine.driver < 12000 or not machine.gpus:
            raise CUDARuntimeError(35 if machine.driver < 12000 else 100)
        return machine.gpus

    def setDevice(device):
        if not 0 <= device < machine.gpus:
            raise CUDARuntimeError(101)
        machine.thread.device = device

    def getDeviceProperties(device):
        if not 0 <= device < machine.gpus:
            raise CUDARuntimeError(101)
        major, minor = machine.capability
        figures = {"major": major, "minor": minor, "totalGlobalMem": machine.memory, "multiProcessorCount": 108}
        return {"name": b"Simulated GPU", **figures}

    def memGetInfo():
        used = sum(block.nbytes for block in machine.blocks() if block.device == machine.device)
        return machine.memory - used, machine.memory

    def memcpyAsync(dst, src, size, kind, stream):
        _integers(dst, src, size, kind, stream)
        machine.counts[{1: "upload", 2: "download", 3: "copy"}[kind]] += 1
        ends = {1: [dst], 2: [src], 3: [dst, src]}[kind]
        for address in ends:
            machine.check(address, size)
        if kind == 1:  # from pageable memory, the call may wait for the stream
            machine.check(src, size, device=None)
            require(not machine.thread.capturing, "a graph would read this host memory at every launch")
        elif kind == 2:
            require(getattr(machine.block_at(dst), "device", None) is None, "a download's target is on a device")
        else:
            require(abs(dst - src) >= size, "a copy's two ends overlap")
        machine.move(stream, dst, src, size, ends)

    def memcpyPeerAsync(dst, dstDevice, src, srcDevice, size, stream):
        machine.check(dst, size, dstDevice)
        machine.check(src, size, srcDevice)
        machine.move(stream, dst, src, size, [])

    def memsetAsync(ptr, value, size, stream):
        machine.check(ptr, size)
        machine.enqueue(stream, lambda: ctypes.memset(ptr, value, size), [ptr])

    def streamSynchronize(stream):
        machine.wait([machine.queue(stream)])

    def deviceSynchronize():
        machine.wait([queue for queue in list(machine.queues.values()) if queue.device == machine.device])

    def getDevice():
        return machine.device

    def driverGetVersion():
        return machine.driver

    def runtimeGetVersion():
        return 12090

    functions = {name: value for name, value in locals().items() if name != "machine"}
    constants = {"memcpyHostToDevice": 1, "memcpyDeviceToHost": 2, "memcpyDeviceToDevice": 3}
    constants |= {"streamCaptureModeRelaxed": 2, "CUDARuntimeError": CUDARuntimeError}
    return types.SimpleNamespace(**functions, **constants)


def _streams(machine):
    class Event:
        def __init__(self, block=False, disable_timing=False, interprocess=False):
            if interprocess and not disable_timing:
                raise ValueError("Timing must be disabled for interprocess events")
            self.ptr, self._device, self._timed = next(_handles), machine.device, not disable_timing
            self._mark, self._time, self._asked = None, None, 0

        def record(self, stream=None):
            stream = stream or get_current_stream()
            queue = machine.queue(stream.ptr)
            require(queue.device == self._device, "an event and its stream must be of one device")
            require(queue.captured is None, "an event was recorded during a capture")
            machine.enqueue(stream.ptr, lambda: setattr(self, "_time", _now()))
            self._mark, self._asked = (queue, queue.issued), 0

        def _is_reached(self):
            return self._mark is None or self._mark[0].finished >= self._mark[1]

        @property
        def done(self):
            self._asked += 1
            if self._asked > _PATIENCE and self._mark:
                with machine.lock:
                    self._mark[0].run(self._mark[1])
            return self._is_reached()

        def synchronize(self):
            if not self._is_reached():
                machine.wait([self._mark[0]], self._mark[1])

    class Graph:
        def __init__(self, work):
            self._work, self._device = work, machine.device

        def launch(self, stream=None):
            require(self._device == machine.device, "a graph was launched on another device")
            machine.counts["graph"] += 1
            for action, addresses in self._work:
                machine.enqueue((stream or get_current_stream()).ptr, action, addresses)

    class Stream:
        def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
            self.ptr, self.device_id, self._asked = (0, -1, 0) if null else (next(_handles), machine.device, 0)
            if not null:
                machine.queues[self.ptr] = Queue(machine.device)

        def __eq__(self, other):
            return isinstance(other, Stream) and self.ptr == other.ptr

        def __hash__(self):
            return self.ptr

        def use(self):
            require(self.device_id in (-1, machine.device), "a stream was made current on another device")
            machine.thread.streams[machine.device] = self
            return self

        @property
        def done(self):
            self._asked += 1
            queue = machine.queue(self.ptr)
            if self._asked % _PATIENCE == 0:
                with machine.lock:
                    queue.run()
            return not queue.work

        def synchronize(self):
            machine.wait([machine.queue(self.ptr)])

        def record(self, event=None):
            (event := event or Event()).record(self)
            return event

        def wait_event(self, event):
            require(machine.queue(self.ptr).captured is None, "a capture waited for an event from outside it")
            if (mark := event._mark) is not None:
                machine.enqueue(self.ptr, lambda: mark[0].run(mark[1]))

        def begin_capture(self, mode=None):
            if self.ptr == 0:
                raise RuntimeError("cannot capture on the default (legacy) stream")
            machine.counts["capture"] += 1
            machine.queue(self.ptr).captured, machine.thread.capturing = [], True

        def end_capture(self):
            queue = machine.queue(self.ptr)
            work, queue.captured, machine.thread.capturing = queue.captured, None, False
            return Graph(work)

    Stream.null = Stream(null=True)

    def get_current_stream(device_id=-1):
        return machine.thread.streams.get(machine.device if device_id == -1 else device_id, Stream.null)

    def get_elapsed_time(start_event, end_event):
        if not (start_event._timed and end_event._timed and start_event._mark and end_event._mark):
            raise CUDARuntimeError(400)
        if not (start_event._is_reached() and end_event._is_reached()):
            raise CUDARuntimeError(600)
        return (end_event._time - start_event._time) * 1e3

    return {name: value for name, value in locals().items() if name != "machine"}


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        require(device_id >= 0, "CuPy would have to look the device up")
        self.ptr, self.size, self._owner, self.device_id = ptr, size, owner, device_id


class _Pooled:
    """Goes back on its shelf at once, whatever work is still queued for it."""

    def __init__(self, block, shelf):
        self._block, self._shelf, block.in_use = block, shelf, True
        self.ptr, self.size, self.device_id = block.address, block.nbytes, block.device

    def __del__(self):
        self._block.in_use = False
        self._shelf.append(self._block)


class PinnedMemoryPointer(ctypes.Structure):
    """ctypes lends it the buffer protocol."""


def _memory(machine, current_stream):
    shelves = collections.defaultdict(list)

    class MemoryPool:
        def __init__(self):
            self._total = collections.Counter()

        def malloc(self, size):
            _integers(size)
            if not size:
                return MemoryPointer(UnownedMemory(0, 0, None, machine.device), 0)
            size, stream = -(-size // 16) * 16, current_stream().ptr
            with machine.lock:
                if shelf := shelves[machine.device, stream, size]:
                    memory = _Pooled(block := shelf.pop(), shelf)
                    if not machine.thread.capturing:
                        machine.enqueue(stream, lambda: block.bytes.fill(JUNK))
                    return MemoryPointer(memory, 0)
                if self.total_bytes() + size > machine.memory:
                    self.free_all_blocks()
                if self.total_bytes() + size > machine.memory:
                    raise OutOfMemoryError(size)
                self._total[machine.device] += size
                return MemoryPointer(_Pooled(machine.new_block(size, machine.device), shelf), 0)

        def total_bytes(self):
            return self._total[machine.device]

        def used_bytes(self):
            idle = sum(key[2] * len(shelf) for key, shelf in list(shelves.items()) if key[0] == machine.device)
            return self.total_bytes() - idle

        def free_all_blocks(self, stream=None):
            idle = [shelf for key, shelf in list(shelves.items()) if key[0] == machine.device]
            machine.wait([queue for queue in list(machine.queues.values()) if queue.device == machine.device])
            for shelf in idle:
                while shelf:
                    machine.drop_block(block := shelf.pop())
                    self._total[machine.device] -= block.nbytes

    kinds = {}

    def alloc_pinned_memory(size):
        size = max(512, 1 << (operator.index(size) - 1).bit_length())
        with machine.lock:
            block = shelf.pop() if (shelf := shelves[None, 0, size]) else machine.new_block(size, None)
        block.bytes.fill(JUNK)
        if size not in kinds:
            kinds[size] = type("Pinned", (PinnedMemoryPointer,), {"_fields_": [("bytes", ctypes.c_byte * size)]})
        pointer = kinds[size].from_address(block.address)
        pointer.mem, pointer.ptr = _Pooled(block, shelf), block.address
        return pointer

    return MemoryPool(), alloc_pinned_memory


def _kernels(machine, load):
    functions = {}

    class Function:
        def __init__(self, module, funcname):
            self.module, self.ptr = module, next(_handles)
            functions[self.ptr] = module._device, *load(module._text, funcname)

    class Module:
        def load(self, cubin):
            require(type(cubin) is bytes, "a module is loaded from bytes")
            require(not machine.thread.capturing, "a module was loaded during a capture")
            self._text, self._device = cubin.decode(), machine.device

        def get_function(self, name):
            return Function(self, name)

    def launchKernel(
        f, grid_dim_x, grid_dim_y, grid_dim_z, block_dim_x, block_dim_y, block_dim_z, shared_mem_bytes, stream,
        kernel_params, extra,
    ):  # fmt: skip
        grid, block = (grid_dim_x, grid_dim_y, grid_dim_z), (block_dim_x, block_dim_y, block_dim_z)
        _integers(f, *grid, *block, shared_mem_bytes, stream, kernel_params, extra)
        device, read, run = functions[f]
        require(device == machine.device, "a function was launched on another device than it was loaded on")
        require(min(grid + block) > 0 and grid[0] < 1 << 31 and max(grid[1:]) < 1 << 16, f"a grid of {grid}")
        require(np.prod(block) <= 1024 and block[2] <= 64 and not extra, f"a block of {block}")
        words, addresses = read(kernel_params)  # the driver copies them now
        machine.counts["launch"] += 1
        machine.enqueue(stream, lambda: run(grid, block, words), addresses)

    return Module, types.SimpleNamespace(launchKernel=launchKernel)


def build(machine, load):
    """The module `cupy`.

    `load(ptx, name)` gives two functions: one from a launch's parameters to its words and the addresses among them, and
    one that runs the kernel on a grid, a block and the words.
    """
    streams = _streams(machine)
    pool, alloc_pinned_memory = _memory(machine, streams["get_current_stream"])
    module_class, driver = _kernels(machine, load)
    cupy = types.ModuleType("cupy")
    cupy.__version__, cupy.machine = "14.2.0", machine
    cupy.get_default_memory_pool = lambda: pool
    cupy.cuda = types.SimpleNamespace(
        runtime=_runtime(machine), driver=driver, Module=module_class, MemoryPointer=MemoryPointer,
        UnownedMemory=UnownedMemory, PinnedMemoryPointer=PinnedMemoryPointer, alloc_pinned_memory=alloc_pinned_memory,
        **streams,
    )  # fmt: skip
    fake_arrays.add_to(cupy)
    return cupy
