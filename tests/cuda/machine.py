"""Simulated GPUs on host memory, for the stand-ins of CuPy and of NVIDIA's libraries to share.

Work is put off for as long as CUDA would allow: a stream runs only when someone waits for it, and then only what that
stream depends on. So a missing wait, or staging memory that is freed too soon, gives wrong values here too.
"""

import bisect
import collections
import ctypes
import threading

import numpy as np

JUNK = 0xFF


class Refused(AssertionError):
    """A real device would fail, or give wrong results."""


def require(condition, problem):
    if not condition:
        raise Refused(problem)


class Block:
    """Memory of a device, or page-locked memory where `device` is None."""

    def __init__(self, nbytes, device):
        self.nbytes, self.device, self.in_use = nbytes, device, True
        self._memory = np.full(nbytes + 1024, JUNK, np.uint8)
        self.address = -(-(self._memory.ctypes.data + 256) // 512) * 512
        start = self.address - self._memory.ctypes.data
        self.bytes, self._fences = self._memory[start : start + nbytes], (start, start + nbytes)

    def is_intact(self):
        start, end = self._fences
        return (self._memory[:start] == JUNK).all() and (self._memory[end:] == JUNK).all()


class Busy(Refused):
    """A stream was asked for later work from within its current work, as when a collective waits for a peer."""


class Queue:
    def __init__(self, device):
        self.device, self.work, self.issued, self.finished = device, collections.deque(), 0, 0
        self.captured = None  # a list, during a capture
        self._is_running = False

    def run(self, until=None):
        while self.finished < (self.issued if until is None else until):
            if self._is_running:
                raise Busy("a stream's work cannot overtake what was queued before it")
            self._is_running, action = True, self.work.popleft()
            try:
                action()
            except Busy:  # it waits for an event of a stream that is busy, and can be tried again
                self.work.appendleft(action)
                raise
            finally:
                self._is_running, self.finished = False, self.issued - len(self.work)


class Machine:
    """`counts` has the calls that tests ask about: sync, launch, graph, capture, upload, download and copy."""

    def __init__(self, gpus=1, memory=1 << 30, capability=(8, 0), driver=12090, puts_off=True):
        self.gpus, self.memory, self.capability, self.driver, self.puts_off = gpus, memory, capability, driver, puts_off
        self.counts = collections.Counter()
        self.lock = threading.RLock()
        self.thread = _Thread()
        self.queues = {}  # by device for the default streams, and by handle for the rest
        self._starts, self._blocks = [], {}

    @property
    def device(self):
        """The calling thread's current device."""
        return self.thread.device

    # Memory

    def new_block(self, nbytes, device):
        block = Block(nbytes, device)
        with self.lock:
            bisect.insort(self._starts, block.address)
            self._blocks[block.address] = block
        return block

    def drop_block(self, block):
        require(block.is_intact(), f"something wrote outside a block of {block.nbytes} bytes")
        with self.lock:
            self._starts.remove(block.address)
            del self._blocks[block.address]

    def blocks(self):
        return list(self._blocks.values())

    def block_at(self, address):
        with self.lock:
            place = bisect.bisect_right(self._starts, address)
            block = self._blocks[self._starts[place - 1]] if place else None
        return block if block and address <= block.address + block.nbytes else None

    def check(self, address, nbytes=0, device=...):
        """The bytes must lie within one allocation of a device, by default the current one."""
        block, device = self.block_at(address), self.device if device is ... else device
        require(block is not None and block.device == device, f"{address:#x} is not memory of device {device}")
        require(block.in_use, f"{address:#x} has been freed")
        require(address + nbytes <= block.address + block.nbytes, f"{nbytes} bytes at {address:#x} leave their block")

    def array(self, address, shape, dtype, strides=None):
        """Device memory as an ndarray, for queued work to use. Strides count bytes."""
        if 0 in shape:
            return np.empty(shape, dtype)
        block = self.block_at(address)
        require(block is not None, f"{address:#x} is not a device's memory")
        return np.ndarray(shape, dtype, block.bytes, address - block.address, strides)

    # Streams

    def queue(self, stream):
        """The queue behind a stream's handle."""
        require(isinstance(stream, int), f"{stream!r} is not a stream's handle")
        if stream in (0, 1):
            return self.queues.setdefault(("default", self.device), Queue(self.device))
        require(stream in self.queues, f"{stream:#x} is not a stream")
        return self.queues[stream]

    def enqueue(self, stream, action, addresses=()):
        """Queues `action()` on a stream of the current device. The addresses are the device memory that it uses."""
        queue = self.queue(stream)
        require(queue.device == self.device, f"the stream is device {queue.device}'s, but {self.device} is current")
        addresses = [address for address in addresses if address]
        for address in addresses:
            self.check(address)
        with self.lock:
            if queue.captured is not None:
                queue.captured.append((action, addresses))
                return
            require(not self.thread.capturing, "work went to another stream during a capture")
            queue.work.append(action)
            queue.issued += 1
            if not self.puts_off:
                queue.run()

    def wait(self, queues, until=None):
        require(not self.thread.capturing, "the host waited for the device during a capture")
        with self.lock:
            self.counts["sync"] += 1
            for queue in queues:
                queue.run(until)

    def finish(self):
        """Runs all that is left, and checks that nothing wrote outside its memory."""
        with self.lock:
            for queue in list(self.queues.values()):
                queue.run()
            require(all(block.is_intact() for block in self.blocks()), "something wrote outside its block")

    def move(self, stream, target, source, nbytes, addresses):
        self.enqueue(stream, lambda: ctypes.memmove(target, source, nbytes), addresses)


class _Thread(threading.local):
    device = 0
    capturing = False

    def __init__(self):
        self.streams = {}
