"""The native code that runs a list of kernel launches, alone or with the pool's workers.

A caller posts a job in a free slot and works on it itself. Workers that find the job claim tasks from any step whose
predecessors have finished. Nothing is assigned beforehand, so a worker that is asleep or descheduled delays nobody.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from sampan._engine.core.dtypes import int32, int64
from sampan._engine.dsl import Pointer, V, maximum, minimum, select
from sampan._engine.runtime.kernel import Routine, routine
from sampan._engine.runtime.threads import MAX_THREADS

MAX_STEPS = 512  # in one native call
MAX_WORDS = 1024  # of one kernel's arguments
SLOTS = 16  # callers at once; any more work alone
LINE = 16  # words, so that what different threads write lies in different cache lines
_WINDOW = 16  # how far past the first unfinished step to look for work
_SPINS, _YIELDS = 2000, 3000  # about a millisecond in all, which bridges the Python between two eager ops
_DATA = object.__basicsize__ // 8  # the word of an ndarray that holds its address


# The words of each structure.
Pool = IntEnum("Pool", ["THREADS", "SLEEPERS", "WORK", "RUN", "CANCELS", "BUSY"], start=0)
Slot = IntEnum("Slot", ["TAKEN", "JOB", "VISITORS"], start=0)
Worker = IntEnum("Worker", ["ASLEEP", "LOCK", "POOL", "NUMBER"], start=0)
Job = IntEnum("Job", ["STRETCH", "ARRAYS", "STATUS", "CANCELS", "PROGRESS"], start=0)
Stretch = IntEnum("Stretch", ["POOL", "STEPS", "PARALLEL", "UNLOCKS"], start=0)
Step = IntEnum("Step", ["KERNEL", "TASKS", "FLUSHES", "WORDS", "WORD_COUNT", "AFTER", "AFTER_COUNT", "ROUND"], start=0)
FIRST_SLOT = LINE
FIRST_WORKER = FIRST_SLOT + SLOTS * LINE
POOL_WORDS = FIRST_WORKER + MAX_THREADS * LINE
CANCELLED = -1


def _words(f: Routine, address: V) -> Pointer:
    return f.pointer_at(address, int64)


def _step(stretch: Pointer, number: V) -> Pointer:
    return stretch + (number * len(Step) + len(Stretch))


def _relax(f: Routine, waited: V, patience: int) -> None:
    """Spins at first, then lets other processes have the core."""

    def pause() -> None:
        if f.isa.family == "x86":
            f.call("llvm.x86.sse2.pause")
        elif f.isa.family == "arm":
            f.call("llvm.aarch64.hint", "i32 1")

    give_way = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    f.branch(waited < patience, pause, lambda: f.call(give_way, returns=int32))


@contextmanager
def _rounding(f: Routine, flushes: V) -> Iterator[None]:
    """Sets the floating-point mode, so that no result depends on the mode that a thread happened to be in."""
    if f.isa.family == "x86":
        saved, ours = f.stack(1, int32), f.stack(1, int32)
        f.call("llvm.x86.sse.stmxcsr", saved)
        ours.store(select(flushes.ne(0), 0x9FC0, 0x1F80).to(int32))
        differs = (saved.load() & ~0x3F).ne(ours.load())  # the low bits only record past exceptions
        with f.when(differs):
            f.call("llvm.x86.sse.ldmxcsr", ours)
        yield
        with f.when(differs):
            f.call("llvm.x86.sse.ldmxcsr", saved)
    elif f.isa.family == "arm":
        previous = f.call("llvm.aarch64.get.fpcr", returns=int64)
        f.call("llvm.aarch64.set.fpcr", flushes << 24)
        yield
        f.call("llvm.aarch64.set.fpcr", previous)
    else:
        yield


@routine
def run_tasks(f: Routine) -> None:
    """(stretch, arrays, step, begin, end). An argument is a pair: which array's address to add, if any, and a value."""
    stretch, arrays = _words(f, f.parameter()), _words(f, f.parameter())
    step, begin, end = _step(stretch, f.parameter()), f.parameter(), f.parameter()
    pairs, args = stretch + step[Step.WORDS], f.stack(MAX_WORDS, int64)
    with f.loop(0, step[Step.WORD_COUNT]) as position:
        array, word = pairs[2 * position], f.variable(pairs[2 * position + 1])
        with f.when(array >= 0):
            word.value += _words(f, arrays[array])[_DATA]
        args[position] = word.value
    with _rounding(f, step[Step.FLUSHES]):
        f.status.value = f.call_at(step[Step.KERNEL], args, begin, end)


def _wake(f: Routine, pool: Pointer) -> None:
    with f.when((pool + Pool.SLEEPERS).atomic_load() > 0), f.loop(1, pool[Pool.THREADS]) as number:
        worker = pool + (number * LINE + FIRST_WORKER)
        with f.when((worker + Worker.ASLEEP).swap_if(1, 0)):
            (pool + Pool.SLEEPERS).atomic("sub", 1)
            f.call("PyThread_release_lock", worker[Worker.LOCK])


@routine
def work(f: Routine) -> None:
    """(job, patience): runs tasks until the job is over, or none was ready that many times. Says if it ran any."""
    job, patience = _words(f, f.parameter()), f.parameter()
    stretch, progress = _words(f, job[Job.STRETCH]), _words(f, job[Job.PROGRESS])
    pool, steps = _words(f, stretch[Stretch.POOL]), stretch[Stretch.STEPS]
    first, waited = f.variable(0), f.variable(0)

    def finished(number: V) -> V:
        return (progress + (2 * number + 1)).atomic_load() >= _step(stretch, number)[Step.TASKS]

    def try_step(number: V) -> None:
        step, claimed = _step(stretch, number), progress + 2 * number
        begin, tasks = claimed.atomic_load(), step[Step.TASKS]
        with f.when(begin < tasks):
            done_in_round = begin % (round_ := step[Step.ROUND])
            ready = f.variable((claimed + 1).atomic_load() >= begin - done_in_round)
            with f.loop(0, step[Step.AFTER_COUNT]) as position:
                ready.value &= finished(stretch[step[Step.AFTER] + position])
            share = maximum((round_ - done_in_round) // (2 * pool[Pool.THREADS]), 1)  # large at first, single at the end
            with f.when(ready.value):
                waited.value = 0
                with f.when(claimed.swap_if(begin, begin + share)):
                    with f.when(done_in_round.eq(0) & (round_ > 1)):
                        _wake(f, pool)
                    status = f.call_at(pool[Pool.RUN], stretch, job[Job.ARRAYS], number, begin, begin + share)
                    # A step that failed never finishes, so nothing that depends on it can start.
                    f.branch(
                        status.eq(0),
                        lambda: (claimed + 1).atomic("add", share),
                        lambda: (job + Job.STATUS).atomic("xchg", status),
                    )
                    f.status.value = 1

    with f.forever() as leave_if:
        with f.forever() as stop_if:
            stop_if(first.value >= steps)
            stop_if(~finished(first.value))
            first.value += 1
        leave_if(first.value >= steps)
        with f.when((pool + Pool.CANCELS).atomic_load().ne(job[Job.CANCELS])):
            (job + Job.STATUS).swap_if(0, CANCELLED)
        leave_if((job + Job.STATUS).atomic_load().ne(0) | (waited.value > patience))
        waited.value += 1
        with f.loop(first.value, minimum(first.value + _WINDOW, steps)) as number, f.when(waited.value > 0):
            try_step(number)
        with f.when(waited.value > 0):
            _relax(f, waited.value, _SPINS)


@routine
def serve(f: Routine) -> None:
    """(worker): a worker thread's whole life."""
    worker = _words(f, f.parameter())
    pool, waited = _words(f, worker[Worker.POOL]), f.variable(_SPINS + _YIELDS)
    with f.forever():
        spare = worker[Worker.NUMBER] >= (pool + Pool.THREADS).atomic_load()
        with f.when((waited.value >= _SPINS + _YIELDS) | spare):
            (pool + Pool.SLEEPERS).atomic("add", 1)
            (worker + Worker.ASLEEP).atomic("xchg", 1)
            f.call("PyThread_acquire_lock", worker[Worker.LOCK], "i32 1", returns=int32)
            waited.value = 0
        waited.value += 1
        with f.loop(0, (pool + Pool.BUSY).atomic_load()) as number:
            slot = pool + (number * LINE + FIRST_SLOT)
            with f.when((slot + Slot.JOB).atomic_load().ne(0)):
                (slot + Slot.VISITORS).atomic("add", 1)  # the job lies on its caller's stack, which waits for us
                job = (slot + Slot.JOB).atomic_load()
                with f.when(job.ne(0)):
                    waited.value = select(f.call_at(pool[Pool.WORK], job, 16).ne(0), 0, waited.value)
                (slot + Slot.VISITORS).atomic("sub", 1)
        _relax(f, waited.value, _SPINS)


def _share(f: Routine, pool: Pointer, number: V, stretch: Pointer, arrays: V) -> V:
    """Runs a stretch as a job in slot `number`, and returns its status."""
    slot = pool + (number * LINE + FIRST_SLOT)
    job, progress = f.stack(len(Job), int64), f.stack(2 * MAX_STEPS, int64)
    with f.loop(0, 2 * stretch[Stretch.STEPS]) as position:
        progress[position] = 0
    job[Job.STRETCH], job[Job.ARRAYS], job[Job.PROGRESS] = stretch.address(), arrays, progress.address()
    job[Job.STATUS], job[Job.CANCELS] = 0, (pool + Pool.CANCELS).atomic_load()
    with f.when((pool + Pool.BUSY).atomic_load() <= number):
        (pool + Pool.BUSY).atomic("max", number + 1)
    (slot + Slot.JOB).atomic("xchg", job.address())
    f.call_at(pool[Pool.WORK], job, sys.maxsize)
    (slot + Slot.JOB).atomic("xchg", 0)
    waited = f.variable(0)
    with f.forever() as leave_if:
        leave_if((slot + Slot.VISITORS).atomic_load().eq(0))
        waited.value += 1
        _relax(f, waited.value, _SPINS)
    (slot + Slot.TAKEN).atomic("xchg", 0)
    return job[Job.STATUS]


@routine
def enter(f: Routine) -> None:
    """(stretch array, arrays, count) -> status, as a METH_FASTCALL function of Python's."""
    stretch, arrays = _words(f, _words(f, f.parameter())[_DATA]), f.parameter()
    f.parameter()
    pool, thread, status = _words(f, stretch[Stretch.POOL]), f.variable(0), f.variable(0)
    with f.when(stretch[Stretch.UNLOCKS].ne(0)):
        thread.value = f.call("PyEval_SaveThread", returns=int64)

    slot = f.variable(select(stretch[Stretch.PARALLEL].ne(0) & (pool[Pool.THREADS] > 1), 0, SLOTS))
    with f.forever() as leave_if:
        leave_if(slot.value >= SLOTS)
        leave_if((pool + (slot.value * LINE + FIRST_SLOT + Slot.TAKEN)).swap_if(0, 1))
        slot.value += 1

    def together() -> None:
        status.value = _share(f, pool, slot.value, stretch, arrays)

    def alone() -> None:
        cancels = (pool + Pool.CANCELS).atomic_load()
        with f.loop(0, stretch[Stretch.STEPS]) as number:
            status.value = select((pool + Pool.CANCELS).atomic_load().ne(cancels), CANCELLED, status.value)
            with f.when(status.value.eq(0)):
                tasks = _step(stretch, number)[Step.TASKS]
                status.value = f.call_at(pool[Pool.RUN], stretch, arrays, number, 0, tasks)

    f.branch(slot.value < SLOTS, together, alone)
    with f.when(thread.value.ne(0)):
        f.call("PyEval_RestoreThread", thread.value)
    f.status.value = f.call("PyLong_FromLongLong", status.value, returns=int64)
