"""Runs a CUDA kernel's own LLVM IR on the host, over a simulated grid.

Each thread of a block has a stack of its own, and runs until it meets a shuffle or a barrier. A warp then runs as far
ahead of the others as a barrier lets it, and shared memory starts as junk, so a missing barrier changes the result.
What a device would fault on or hang at raises `Fault`: an address outside the memory given, one that is not aligned,
and a shuffle or barrier that only some of its threads reach. The device's mathematical library is the host's here.
"""

import collections
import contextlib
import ctypes
import ctypes.util
import functools
import itertools
import re
import threading

import numpy as np
from llvmlite import binding

from sampan._engine.backends.cuda.kernel import KERNELS, WARP
from sampan._engine.core.dtypes import bfloat16, float16, float32, int16, int32, int64
from sampan._engine.dsl import Function, halves, select
from sampan._engine.dsl.function import SELF
from sampan._engine.runtime import jit

BACKWARD = False  # whether blocks, warps and lanes take their turns from the last to the first

_THREADS, _STACK, _CONTEXT, _SHARED = 1024, 64 << 10, 64, 48 << 10
_FAULTS = {1: "an illegal address", 2: "a misaligned address", 3: "a warp that diverged", 4: "a barrier that some miss"}
_NEW, _DONE = -2, -1  # otherwise a thread waits at a site, whose number is odd for a barrier
_FIELDS = ("thread", "x", "y", "fault", "address", "function", "words", "spans", "count", "trace", "room")

_state = np.zeros(len(_FIELDS), np.int64)
_sites, _offers, _board = np.zeros(_THREADS, np.int64), np.zeros(_THREADS, np.int64), np.zeros(WARP, np.int64)
_contexts = np.zeros((_THREADS + 1, _CONTEXT), np.int64)  # the last is the scheduler's
_stacks, _shared, _sink = np.empty((_THREADS + 1) * _STACK, np.uint8), np.empty(2 * _SHARED, np.uint8), np.empty(8)
_lock = threading.Lock()
_traces, _TRACED = [], 1 << 14

_SWITCHING = """
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
define void @grid.switch(ptr %from, ptr %to, ptr %stack) noinline "frame-pointer"="all" {
  %again = call i32 @_setjmp(ptr %from) returns_twice
  %back = icmp ne i32 %again, 0
  br i1 %back, label %out, label %away
away:
  %fresh = icmp ne ptr %stack, null
  br i1 %fresh, label %start, label %resume
start:
  call void @llvm.stackrestore.p0(ptr %stack)
  call i64 %to()
  unreachable
resume:
  call void @_longjmp(ptr %to, i32 1)
  unreachable
out:
  ret void
}
"""


class Fault(AssertionError):
    pass


def _aligned(array):
    return -(-array.ctypes.data // 64) * 64


class _Routine(Function):
    """A function of the simulator, which takes and returns words."""

    def at(self, array):
        return self.pointer_at(self.index(array.ctypes.data), int64)

    def field(self, name):
        return self.at(_state) + _FIELDS.index(name)

    def context(self, thread):
        return self.at(_contexts) + thread * _CONTEXT

    def fail(self, fault, address=0):
        with self.when(self.field("fault").load().eq(0)):
            self.field("fault")[0], self.field("address")[0] = fault, address

    def run_thread(self):
        self.call_at(self.field("function").load(), self.field("words").load())

    def wait_at(self, site):
        thread = self.field("thread").load()
        self.at(_sites)[thread] = site
        self.call("grid.switch", self.context(thread), self.context(_THREADS), "ptr null")


def _thread(f):
    f.run_thread()
    f.wait_at(_DONE)


def _wait(f, site, offer):
    f.at(_offers)[f.field("thread").load()] = offer
    f.wait_at(site)


def _shuffle(f, site, offer, mode, operand):
    _wait(f, site, offer)
    lane = f.field("thread").load() % WARP
    source = select(mode.eq(0), operand, select(mode.eq(1), lane ^ operand, lane - operand))
    return f.at(_board)[select(source < 0, lane, source % WARP)]


def _ballot(f, site, offer):
    _wait(f, site, offer)
    return sum(f.at(_board)[lane] << lane for lane in range(WARP))


def _checked(f, address, size, alignment, writes, site):
    with f.when((room := f.field("room").load()) > 0):
        f.field("room")[0] = room - 1
        entry = f.pointer_at(f.field("trace").load(), int64) + 4 * (room - 1)
        entry[0], entry[1], entry[2], entry[3] = (
            site,
            f.field("thread").load() + f.field("x").load() * _THREADS,
            address,
            size,
        )
    found, spans = f.variable(0), f.pointer_at(f.field("spans").load(), int64)
    with f.loop(0, 3 * f.field("count").load(), 3) as at:
        found.value |= ((spans[at] <= address) & (address + size <= spans[at + 1]) & (writes <= spans[at + 2])).to(
            int64
        )
    fault = select(found.value.eq(0), 1, select((address & alignment - 1).ne(0), 2, 0))
    with f.when(fault.ne(0)):
        f.fail(fault, address)
    return select(fault.eq(0), address, _sink.ctypes.data)


def _block(f, threads, backward):
    sites, warps = f.at(_sites), threads // WARP

    def turn(index, count):
        return select(backward.eq(0), index, count - 1 - index)

    with f.loop(0, threads) as thread:
        sites[thread] = _NEW
    with f.forever() as leave_block_if:
        with f.loop(0, warps) as warp, f.forever() as leave_warp_if:
            first = turn(warp, warps) * WARP
            with f.loop(0, WARP) as lane:
                f.field("thread")[0] = thread = first + turn(lane, WARP)
                stack = f.pointer_at((thread + 1) * _STACK + _aligned(_stacks), int64)
                f.branch(
                    sites[thread].eq(_NEW),
                    lambda: f.call("grid.switch", f.context(_THREADS), "ptr @grid.thread", stack),
                    lambda: f.call("grid.switch", f.context(_THREADS), f.context(thread), "ptr null"),
                )
            with f.loop(0, WARP) as lane:
                f.at(_board)[lane] = f.at(_offers)[first + lane]
                with f.when(sites[first + lane].ne(sites[first])):
                    f.fail(3)
            leave_block_if(f.field("fault").load().ne(0))
            leave_warp_if((sites[first] & 1).ne(0))
        with f.loop(0, warps) as warp, f.when(sites[warp * WARP].ne(sites[0])):
            f.fail(4)
        leave_block_if(sites[0].eq(_DONE) | f.field("fault").load().ne(0))


def _grid(f, width, height, threads, shared, together, backward):
    with f.loop(0, width * height) as step, f.when(f.field("fault").load().eq(0)):
        block = select(backward.eq(0), step, width * height - 1 - step)
        f.field("x")[0], f.field("y")[0] = block % width, block // width
        with f.loop(0, shared // 8) as word:
            f.pointer_at(f.index(_aligned(_shared)), int64)[word] = -1

        def one_by_one():
            with f.loop(0, threads) as thread:
                f.field("thread")[0] = select(backward.eq(0), thread, threads - 1 - thread)
                f.run_thread()

        f.branch(together.ne(0), lambda: f.call("grid.block", threads, backward, returns=int64), one_by_one)


def _narrow(f, bits, is_bfloat):
    x = bits.to(int32).bits_as(float32)
    return select(is_bfloat.ne(0), *[halves.convert(x, half).bits_as(int16).to(int64) for half in (bfloat16, float16)])


def _widen(f, bits):
    return halves.convert(bits.to(int16).bits_as(float16), float32).bits_as(int32).to(int64)


_ROUTINES = (_thread, _wait, _shuffle, _ballot, _checked, _block, _grid, _narrow, _widen)


def _name(routine):
    return f"grid.{routine.__name__[1:]}"


def _machine(level):
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(cpu=binding.get_host_cpu_name(), opt=level, codemodel="jitdefault", jit=True)


@functools.cache
def _engine():
    jit._llvm()
    texts = [_SWITCHING]
    for routine in _ROUTINES:
        f = _Routine()
        if (result := routine(f, *[f.parameter() for _ in range(routine.__code__.co_argcount - 1)])) is not None:
            f.status.value = result
        texts.append(re.sub(r"declare .*", "", f.source().replace(SELF, f"@{_name(routine)}")))
    binding.load_library_permanently(ctypes.util.find_library("m"))
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(0))
    _add(engine, "\n".join(texts), _machine(2), ["sroa"])
    return engine


def _add(engine, source, machine, passes=()):
    with binding.create_context() as context, binding.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if passes:
            jit.run_passes(module, machine, passes)
        engine.add_object_file(binding.ObjectFileRef.from_data(machine.emit_object(module)))
    engine.finalize_object()


def _bytes(type_):
    lanes, element = re.fullmatch(r"(?:<(\d+) x )?(\w+)>?", type_).groups()
    return int(lanes or 1) * ({"float": 4, "double": 8}.get(element) or int(element[1:]) // 8)


def _for_host(source):
    """The same IR, with the simulator's routines where it calls on the device. Also gives its shared arrays' spans."""
    spans, end = {}, _aligned(_shared)
    for name, size in re.findall(r"(@shared\d+) = .*\[(\d+) x i8\]", source):
        spans[name] = (end, end + int(size), 1)
        end += -(-int(size) // 16) * 16 + 64
    assert sum(-(-(stop - start) // 16) * 16 for start, stop, _ in spans.values()) <= _SHARED, "too much shared memory"
    numbers = itertools.count()

    def through(routine, result, type_, *arguments):
        """A call on words, whose result is given a type and a name."""
        lines, words, call = [], [], f"%g{next(numbers)}"
        for position, argument in enumerate(map(str, arguments)):
            if argument.startswith("float"):
                lines.append(f"{call}f = bitcast {argument} to i32")
                argument = f"i32 {call}f"
            if " " in argument:
                lines.append(f"{call}.{position} = {'ptrtoint' if argument[0] == 'p' else 'zext'} {argument} to i64")
            words.append(f"i64 {call}.{position}" if " " in argument else f"i64 {argument}")
        lines.append(f"{call} = call i64 @{_name(routine)}({', '.join(words)})")
        if type_ == "float":
            return "\n".join([*lines, f"{call}t = trunc i64 {call} to i32", f"{result} = bitcast i32 {call}t to float"])
        return "\n".join([*lines, f"{result} = {'inttoptr' if type_ == 'ptr' else 'trunc'} i64 {call} to {type_}"])

    def access(match):
        head, type_, pointer, alignment = match.groups()
        assert int(alignment) == min(_bytes(type_), 16), f"a GPU would split this access: {match[0]}"
        safe = f"%a{next(numbers)}"
        writes = int(head.startswith("store"))
        check = through(_checked, safe, "ptr", f"ptr {pointer}", _bytes(type_), alignment, writes, next(numbers))
        return f"{check}\n{head}, ptr {safe}, align 1"

    def header(match):
        loads = [
            f"%w{n} = getelementptr i64, ptr %words, i64 {n}\n{name} = load i64, ptr %w{n}"
            for n, name in enumerate(re.findall(r"%[\w.]+", match[2]))
        ]
        return "\n".join([f"define void {match[1]}(ptr %words) {{", *loads])

    def register(match):
        address = _state.ctypes.data + 8 * _FIELDS.index({"tid.x": "thread", "ctaid.x": "x", "ctaid.y": "y"}[match[1]])
        return f"load volatile i32, ptr inttoptr (i64 {address} to ptr)"

    def shuffle(match):
        assert match[5] == ("0" if match[2] == "up" else "31"), match[0]
        mode = ("idx", "bfly", "up").index(match[2])
        return through(_shuffle, match[1], "i32", 2 * next(numbers), match[3], mode, match[4])

    rewrites = {
        r"^(?:@shared|declare .*@llvm\.nvvm).*": "",
        r"^((?:%v\d+ = load|store) (<[^>]*>|\w+)[^,]*), ptr (%v\d+), align (\d+)$": access,
        r"^define ptx_kernel void (@\w+)\((.*?)\).*": header,
        r"addrspacecast ptr addrspace\(3\) (@shared\d+)": lambda match: f"inttoptr i64 {spans[match[1]][0]}",
        r"addrspacecast ptr addrspace\(1\)": "bitcast ptr",
        r" addrspace\(1\)": "",
        r"call i32 @llvm\.nvvm\.read\.ptx\.sreg\.(\S+)\(\)": register,
        r"call void @llvm\.nvvm\.barrier\.cta\.sync\.aligned\.all\(i32 0\)": lambda _: (
            f"call i64 @grid.wait(i64 {2 * next(numbers) + 1}, i64 0)"
        ),
        r"(%v\d+) = call i32 @llvm\.nvvm\.shfl\.sync\.(\w+)\.i32\(i32 -1, (.*), (.*), i32 (\d+)\)": shuffle,
        r"(%v\d+) = call i32 @llvm\.nvvm\.vote\.ballot\.sync\(i32 -1, (.*)\)": lambda match: through(
            _ballot, match[1], "i32", 2 * next(numbers), match[2]
        ),
        # Not every host has instructions for halves.
        r"%v\d+ = fptrunc (float \S+) to (half|bfloat)\n(%v\d+) = .*": lambda match: through(
            _narrow, match[3], "i16", match[1], int(match[2] == "bfloat")
        ),
        r"%v\d+ = bitcast (i16 \S+) to half\n(%v\d+) = .*": lambda match: through(_widen, match[2], "float", match[1]),
        "@__nv_": "@",
    }
    for pattern, replacement in rewrites.items():
        source = re.sub(pattern, replacement, source, flags=re.MULTILINE)
    assert "nvvm" not in source, "the simulator does not know this intrinsic"
    declared = [f"declare i64 @{_name(r)}({', '.join(['i64'] * (r.__code__.co_argcount - 1))})" for r in _ROUTINES]
    return "\n".join([source, *declared]), list(spans.values()), end - _aligned(_shared)


_quick_machine = functools.cache(lambda: _machine(0))


@functools.cache
def _loaded(name):
    kernel, engine = KERNELS[name], _engine()
    source, spans, shared = _for_host(kernel.source)
    _add(engine, source, _quick_machine())
    together = re.search(r"nvvm\.(shfl|vote|barrier)", kernel.source) is not None
    return engine.get_function_address(name), spans, shared, together, len(kernel.kinds)


def launch(name, grid, block, words, spans=None):
    """Runs the kernel of that name. `spans` is the memory that it may touch, each as (start, stop, writable)."""
    with _lock, jit.lock:
        address, own, shared, together, count = _loaded(name)
        (width, height, depth), words = (*grid, 1, 1)[:3], np.array(words, np.int64)
        assert (*block, 1, 1)[:3] == (KERNELS[name].threads, 1, 1) and block[0] <= _THREADS, f"a block of {block}"
        assert 0 < width < 1 << 31 and 0 < height < 1 << 16 and depth == 1, f"a grid of {grid}"
        assert len(words) == count, f"{name} takes {count} words, not {len(words)}"
        table = np.array([*own, *([(0, 1 << 62, 1)] if spans is None else spans)], np.int64)
        _state[:] = (0, 0, 0, 0, 0, address, words.ctypes.data, table.ctypes.data, len(table), 0, 0)
        if _traces:
            _traces[-1].append(trace := np.zeros((_TRACED, 4), np.int64))
            _state[-2:] = trace.ctypes.data, _TRACED
        run = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)(_engine().get_function_address("grid.grid"))
        run(width, height, block[0], shared, together, BACKWARD)
        thread, x, y, fault, address = _state[:5]
    if fault:
        raise Fault(f"{name}: {_FAULTS[fault]} ({address:#x}) in block ({x}, {y}), by thread {thread} or before")


def _requests(trace):
    """The addresses and the size of what each warp asks for at once."""
    turns, found = collections.Counter(), collections.defaultdict(list)
    entries = trace[trace[:, 3] > 0][::-1]
    last_block = entries[-1, 1] // _THREADS if len(entries) == _TRACED else -1  # its trace is cut short
    for site, thread, address, size in entries[entries[:, 1] // _THREADS != last_block].tolist():
        turns[site, thread] += 1
        found[site, thread // WARP, turns[site, thread], size].append(address)
    return [(np.unique(addresses), key[-1]) for key, addresses in found.items()]


@contextlib.contextmanager
def traffic():
    """Yields a list that afterwards holds two figures for the first accesses of each launch.

    One is the share of the bytes in the 32-byte sectors of global memory asked for that were wanted. The other is the
    most words of shared memory that one request wanted from one bank.
    """
    _traces.append(traces := [])
    try:
        yield (figures := [])
    finally:
        _traces.pop()
    for trace in traces:
        wanted, moved, conflicts = 0, 0, 1
        for addresses, size in _requests(trace):
            if 0 <= addresses[0] - _shared.ctypes.data < _shared.size:
                conflicts = max(conflicts, np.bincount(np.unique(addresses // 4) % WARP).max())
            elif len(addresses) > 1:  # one address is a broadcast
                wanted, moved = wanted + size * len(addresses), moved + 32 * len(np.unique(addresses // 32))
        figures.append((wanted / moved if moved else 1, conflicts))
