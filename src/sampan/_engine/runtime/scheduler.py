"""The native code that runs a list of kernel launches, alone or with the pool's workers.

A caller posts a job in a free slot and works on it itself. Whoever finishes a step counts it off in each of its
followers, and marks those that are now ready in a bitmap. Every thread claims tasks from the earliest marked step.
Nothing is assigned beforehand, so a worker that is asleep or descheduled delays nobody.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from sampan._engine.core.dtypes import int32, int64
from sampan._engine.dsl import Pointer, V, maximum, minimum, select
from sampan._engine.runtime import interrupts
from sampan._engine.runtime.kernel import Routine, routine
from sampan._engine.runtime.threads import MAX_THREADS

MAX_STEPS = 4096  # in one native call
MAX_WORDS = 1024  # of one kernel's arguments
SLOTS = 16  # callers at once; any more work alone
LINE = 16  # words, so that what different threads write lies in different cache lines
_COUNT_BITS = 40  # of a step's CLAIMED word; the rest count the tasks of this round that were taken from its far end
_SPINS, _YIELDS = 2000, 3000  # about a millisecond in all, which bridges the Python between two eager ops
_DATA = object.__basicsize__ // 8  # the word of an ndarray that holds its address


# The words of each structure.
Pool = IntEnum("Pool", ["THREADS", "SLEEPERS", "WORK", "SHARE", "RUN", "BUSY", "INTERRUPTS"], start=0)
Slot = IntEnum("Slot", ["TAKEN", "JOB", "VISITORS"], start=0)
Worker = IntEnum("Worker", ["ASLEEP", "LOCK", "POOL", "NUMBER"], start=0)
Job = IntEnum("Job", ["STRETCH", "ARRAYS", "STATUS", "PROGRESS", "READY", "ENDS"], start=0)
Progress = IntEnum("Progress", ["CLAIMED", "DONE", "ARRIVED"], start=0)
Stretch = IntEnum("Stretch", ["POOL", "STEPS", "PARALLEL", "UNLOCKS", "READY", "ENDS"], start=0)
Step = IntEnum(
    "Step",
    ["KERNEL", "TASKS", "ROUND", "FLUSHES", "MOST", "WORDS", "WORD_COUNT", "AWAITS", "NEXT", "NEXT_COUNT"],
    start=0,
)
FIRST_SLOT = LINE
FIRST_WORKER = FIRST_SLOT + SLOTS * LINE
POOL_WORDS = FIRST_WORKER + MAX_THREADS * LINE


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
def rounding(f: Routine, flushes: V) -> Iterator[None]:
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
    with rounding(f, step[Step.FLUSHES]):
        f.status.value = f.call_at(step[Step.KERNEL], args, begin, end)


def _wake(f: Routine, pool: Pointer) -> None:
    with f.when((pool + Pool.SLEEPERS).atomic_load() > 0), f.loop(1, pool[Pool.THREADS]) as number:
        worker = pool + (number * LINE + FIRST_WORKER)
        with f.when((worker + Worker.ASLEEP).swap_if(1, 0)):
            (pool + Pool.SLEEPERS).atomic("sub", 1)
            f.call("PyThread_release_lock", worker[Worker.LOCK])


class _Labour:
    """The code of one thread at work on one job."""

    def __init__(self, f: Routine, job: Pointer, from_far_end: V) -> None:
        self.f, self.job, self.from_far_end = f, job, from_far_end
        self.stretch, self.ready = _words(f, job[Job.STRETCH]), _words(f, job[Job.READY])
        self.pool = _words(f, self.stretch[Stretch.POOL])
        self.number, self.begin, self.share = f.variable(-1), f.variable(0), f.variable(0)  # the tasks in hand

    def progress(self, number: V, word: Progress) -> Pointer:
        return _words(self.f, self.job[Job.PROGRESS]) + (number * len(Progress) + word)

    def flip(self, number: V) -> None:
        (self.ready + (number >> 6)).atomic("xor", self.f.index(1) << (number & 63))

    def claim(self, number: V) -> None:
        """Takes a share of a step's tasks: a large one at first, single tasks at the end.

        Threads keep to their own end of every step, and so mostly read what their own core has just written.
        """
        f, step, claimed = self.f, _step(self.stretch, number), self.progress(number, Progress.CLAIMED)
        word, tasks, round_ = claimed.atomic_load(), step[Step.TASKS], step[Step.ROUND]
        count, far = word & (1 << _COUNT_BITS) - 1, word >> _COUNT_BITS
        left = round_ - count % round_
        with f.when((count < tasks) & (self.progress(number, Progress.DONE).atomic_load() >= count + left - round_)):
            share = minimum(maximum(left // (2 * self.pool[Pool.THREADS]), 1), step[Step.MOST])
            backwards = self.from_far_end & (round_ < 1 << 63 - _COUNT_BITS)
            farther = select(share.eq(left), 0, select(backwards, far + share, far))
            with f.when(claimed.swap_if(word, count + share | farther << _COUNT_BITS)):
                self.number.value, self.share.value = number, share
                self.begin.value = count - far + select(backwards, left - share, 0)
                with f.when((count + share).eq(tasks)):
                    self.flip(number)

    def search(self) -> None:
        f = self.f
        with f.loop(0, (self.stretch[Stretch.STEPS] + 63) >> 6) as word, f.when(self.number.value < 0):
            bits = f.variable((self.ready + word).atomic_load())
            with f.forever() as leave_if:
                leave_if(bits.value.eq(0) | (self.number.value >= 0))
                self.claim(word * 64 + f.call("llvm.cttz.i64", bits.value, "i1 true", returns=int64))
                bits.value &= bits.value - 1

    def release(self, number: V) -> None:
        """Tells a finished step's followers. The first lone task among them stays with this thread."""
        f, step = self.f, _step(self.stretch, number)
        with f.when(step[Step.NEXT_COUNT].eq(0)):
            (self.job + Job.ENDS).atomic("sub", 1)
        with f.loop(0, step[Step.NEXT_COUNT]) as position:
            following = self.stretch[step[Step.NEXT] + position]
            follower, missing = _step(self.stretch, following), f.variable(0)
            with f.when(follower[Step.AWAITS] > 1):
                arrived = self.progress(following, Progress.ARRIVED).atomic("add", 1) + 1
                missing.value = follower[Step.AWAITS] - arrived

            def keep() -> None:
                self.number.value, self.begin.value, self.share.value = following, 0, 1

            def offer() -> None:
                self.flip(following)
                _wake(f, self.pool)

            with f.when(missing.value.eq(0)):
                f.branch((self.number.value < 0) & follower[Step.TASKS].eq(1), keep, offer)

    def run(self) -> None:
        f, number, begin, share = self.f, self.number.value, self.begin.value, self.share.value
        status = f.call_at(self.pool[Pool.RUN], self.stretch, self.job[Job.ARRAYS], number, begin, begin + share)
        self.number.value = -1

        def count_off() -> None:
            step, done = _step(self.stretch, number), f.variable(share)
            with f.when(step[Step.TASKS] > 1):
                done.value += self.progress(number, Progress.DONE).atomic("add", share)
            with f.when((done.value % step[Step.ROUND]).eq(0)):
                f.branch(done.value.eq(step[Step.TASKS]), lambda: self.release(number), lambda: _wake(f, self.pool))

        # A step that failed never finishes, so nothing that depends on it can start.
        f.branch(status.eq(0), count_off, lambda: (self.job + Job.STATUS).atomic("xchg", status))


@routine
def work(f: Routine) -> None:
    """(job, patience, thread, watch): runs tasks until the job ends, or none was ready so many times.

    It says whether it ran any. Only the job's caller has a watch.
    """
    job, patience = _words(f, f.parameter()), f.parameter()
    labour, waited = _Labour(f, job, (f.parameter() & 1).ne(0)), f.variable(0)
    watch = _words(f, f.parameter())

    def busy() -> None:
        labour.run()
        waited.value, f.status.value = 0, 1

    def idle() -> None:
        waited.value += 1
        _relax(f, waited.value, _SPINS)

    with f.forever() as leave_if:
        with f.when(watch.address().ne(0)), f.when(interrupts.check(f, watch).ne(0)):
            (job + Job.STATUS).swap_if(0, interrupts.CANCELLED)
        over = (job + Job.ENDS).atomic_load().eq(0) | (job + Job.STATUS).atomic_load().ne(0)
        leave_if(over | (waited.value > patience))
        with f.when(labour.number.value < 0):
            labour.search()
        f.branch(labour.number.value >= 0, busy, idle)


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
                    worked = f.call_at(pool[Pool.WORK], job, 16, worker[Worker.NUMBER], 0)
                    waited.value = select(worked.ne(0), 0, waited.value)
                (slot + Slot.VISITORS).atomic("sub", 1)
        _relax(f, waited.value, _SPINS)


@routine
def share(f: Routine) -> None:
    """(stretch, arrays, slot number, watch) -> status: runs a stretch as a job."""
    stretch, arrays, number, watch = _words(f, f.parameter()), f.parameter(), f.parameter(), f.parameter()
    pool, steps = _words(f, stretch[Stretch.POOL]), stretch[Stretch.STEPS]
    slot = pool + (number * LINE + FIRST_SLOT)
    job, ready = f.stack(len(Job), int64), f.stack(MAX_STEPS // 64, int64)
    progress = f.stack(len(Progress) * MAX_STEPS, int64)
    with f.loop(0, len(Progress) * steps) as position:
        progress[position] = 0
    with f.loop(0, (steps + 63) >> 6) as position:
        ready[position] = stretch[stretch[Stretch.READY] + position]
    job[Job.READY], job[Job.ENDS] = ready.address(), stretch[Stretch.ENDS]
    job[Job.STRETCH], job[Job.ARRAYS], job[Job.PROGRESS] = stretch.address(), arrays, progress.address()
    job[Job.STATUS] = 0
    with f.when((pool + Pool.BUSY).atomic_load() <= number):
        (pool + Pool.BUSY).atomic("max", number + 1)
    (slot + Slot.JOB).atomic("xchg", job.address())
    _wake(f, pool)
    f.call_at(pool[Pool.WORK], job, sys.maxsize, 0, watch)
    (slot + Slot.JOB).atomic("xchg", 0)
    waited = f.variable(0)
    with f.forever() as leave_if:
        leave_if((slot + Slot.VISITORS).atomic_load().eq(0))
        waited.value += 1
        _relax(f, waited.value, _SPINS)
    (slot + Slot.TAKEN).atomic("xchg", 0)
    f.status.value = job[Job.STATUS]


@routine
def enter(f: Routine) -> None:
    """(stretch array, arrays, count) -> status, as a METH_FASTCALL function of Python's."""
    stretch, arrays = _words(f, _words(f, f.parameter())[_DATA]), f.parameter()
    f.parameter()
    pool, thread, status = _words(f, stretch[Stretch.POOL]), f.variable(0), f.variable(0)
    with f.when(stretch[Stretch.UNLOCKS].ne(0)):
        thread.value = f.call("PyEval_SaveThread", returns=int64)
    watch = interrupts.start(f, pool + Pool.INTERRUPTS, thread.value)

    slot = f.variable(select(stretch[Stretch.PARALLEL].ne(0) & (pool[Pool.THREADS] > 1), 0, SLOTS))
    with f.forever() as leave_if:
        leave_if(slot.value >= SLOTS)
        leave_if((pool + (slot.value * LINE + FIRST_SLOT + Slot.TAKEN)).swap_if(0, 1))
        slot.value += 1

    def together() -> None:
        status.value = f.call_at(pool[Pool.SHARE], stretch, arrays, slot.value, watch)

    def alone() -> None:
        with f.loop(0, stretch[Stretch.STEPS]) as number:
            tasks, most = _step(stretch, number)[Step.TASKS], _step(stretch, number)[Step.MOST]
            with f.loop(0, tasks, most) as begin, f.when(status.value.eq(0)):
                status.value = f.call_at(pool[Pool.RUN], stretch, arrays, number, begin, minimum(begin + most, tasks))
                status.value |= interrupts.check(f, watch)

    f.branch(slot.value < SLOTS, together, alone)
    with f.when(thread.value.ne(0)):
        f.call("PyEval_RestoreThread", thread.value)
    f.status.value = f.call("PyLong_FromLongLong", status.value, returns=int64)
