"""Calls the public functions and layers with one argument wrong at a time: `python tools/wrong_calls.py`.

The work is done in child processes, in a scratch folder, with capped memory and time, and with no sockets or further
processes. It ends with the public names that it did not reach, and its totals. A call is `answered`, is `refused` by a
check of ours, is `too large` for the cap, or ends in Python's or NumPy's own message, which is `raw` unless it is
`named` after the call. The faults are:

    crash       the process died
    hang        the call used up its time
    internal    an exception that can only be a slip of ours, such as a bare `assert` or a RecursionError
    accepted    a result for what has no meaning: text for a tensor, axis 99, an unknown choice
    broken      a line of scripts.txt fails as it is
    garbage     with --kernels: generated code, run between guard pages on junk-filled buffers, disagrees with NumPy

tests/abuse/ holds the names, the right calls, the wrong values, and in excused.txt the findings that are no faults.
"""

import argparse
import collections
import functools
import gc
import json
import multiprocessing
import os
import re
import resource
import signal
import sys
import tempfile
import textwrap
import time
import traceback
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
ROOM = 1 << 30
SLIPS = (NameError, RecursionError, SystemError, StopIteration, ZeroDivisionError)
ORDINARY = ("refused", "named", "raw", "too large", "answered", "excused")
WAYS = ("eager", "fluid", "script")
IDLE = 8  # seconds
PIPE = 200  # far from the small integers that stand in for paths, which `open` takes for descriptors
AGAIN = 7  # a child's status when it wants a successor
FORBIDDEN = ("socket.", "subprocess.", "urllib.", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.kill")
# By audit event, the positions of each path that it changes and of the descriptor of that path's folder.
WRITES = {
    "open": [(0, None)], "os.mkdir": [(0, 2)], "os.remove": [(0, 1)], "os.rmdir": [(0, 1)], "os.chmod": [(0, 2)],
    "os.rename": [(0, 2), (1, 3)], "os.link": [(1, 3)], "os.symlink": [(1, 2)], "os.truncate": [(0, None)],
    "os.utime": [(0, 3)], "os.chown": [(0, 3)],
}  # fmt: skip


def trespasses(folder, event, arguments):
    """Whether an audit event reaches a network, another process, or a file outside the folder to change it."""
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return False
    for at, under in WRITES.get(event, ()):
        if not isinstance(path := arguments[at], int):
            base = "" if under is None or arguments[under] < 0 else f"/proc/self/fd/{arguments[under]}"
            path = os.path.realpath(os.path.join(base, os.fsdecode(path)))
            if path != os.devnull and not Path(path).is_relative_to(folder):
                return True
    return event.startswith(FORBIDDEN)


def confine(folder):
    """A second line of defence, behind the choice of names and values."""

    def audit(event, arguments):
        if trespasses(folder, event, arguments):
            raise SystemError(f"the sweep must leave out what leads to {event}{arguments!r:.80}")

    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + ROOM
    resource.setrlimit(resource.RLIMIT_AS, (size, size))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    os.closerange(3, PIPE)
    sys.dont_write_bytecode = True
    sys.addaudithook(audit)


def limit(seconds):
    """Ends the process with SIGPROF once it has used that much more CPU, or has used none for a while."""
    used = [time.process_time()]

    def end_if_idle(*_):
        if time.process_time() - used[0] < 0.001:
            signal.raise_signal(signal.SIGPROF)
        used[0] = time.process_time()

    signal.signal(signal.SIGALRM, end_if_idle)
    signal.setitimer(signal.ITIMER_REAL, IDLE, IDLE)
    signal.setitimer(signal.ITIMER_PROF, seconds)


def judge(outcome, meaningless):
    """The verdict and its detail."""
    error = outcome.get("raises") or outcome.get("backward raises")
    if error is None:
        return "accepted" if meaningless else "answered", ""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    detail = f"{type(error).__name__}: {error!s:.150} [{frame.filename.rpartition('sampan/')[2]}:{frame.lineno}]"
    if "/sampan/" in frame.filename and frame.line.startswith("raise"):
        return "refused", detail
    if isinstance(error, MemoryError):
        return "too large", detail
    slipped = isinstance(error, SLIPS) or (isinstance(error, AssertionError) and not error.args)
    return "internal" if slipped else "named" if {"_raw", "_op"} & vars(error).keys() else "raw", detail


def agree(ours, theirs):
    import numpy as np

    if ours.keys() != theirs.keys():
        return False
    pairs = [pair for key in ("gives", "gradients") for pair in zip(ours.get(key, ()), theirs.get(key, ()))]
    return all(
        a[:2] == b[:2] and np.allclose(a[2], b[2], rtol=0.05, atol=0.01, equal_nan=True)
        for a, b in pairs
        if isinstance(a, list)
    )


def attempt(runner, place, wrong, options):
    outcome = runner(place, wrong)
    verdict = judge(outcome, wrong.refused and place.sure)
    if options.kernels and wrong.addresses and not isinstance(outcome.get("raises"), MemoryError):
        limit(10 * options.seconds)  # it may have to compile
        from ops.harness import running

        with running("generated", guard="end"):
            compiled = runner(place, wrong)
        # Rounding decides what comes of huge numbers, and `empty` may hold anything.
        exact = not re.search("nan|e\\+30", wrong.name) and "random" not in runner.line.tags
        if exact and not agree(outcome, compiled) and not isinstance(compiled.get("raises"), MemoryError):
            return "garbage", f"{outcome!s:.200} against {compiled!s:.200}"
    return verdict


def abuse(runner, seen, options, tell):
    """Tells of each call before making it, so that the parent knows where a child died and the next can go on."""
    from abuse.wrongs import wrongs_for

    for place in runner.places:
        for wrong in wrongs_for(place.name, place.value):
            call = f"{place.label} {place.name}={wrong.name}"
            if call not in seen and drawn(call, options.share, options.seed) and re.search(options.only, call):
                seen.add(call)
                if zlib.adler32(call.encode()) % options.jobs == options.job and not excused("hang", call):
                    tell("trying", call, runner.line.source)
                    limit(options.seconds * (2 if runner.line.way == "script" else 1))
                    tell("verdict", *attempt(runner, place, wrong, options))


def work(lines, start, seen, options, tell):
    """Returns the status to exit with."""
    from abuse.calls import Runner, pieces

    for at, line in enumerate(lines[start:], start):
        tell("line", at)
        is_script = line.way == "script"
        for piece, spellings in () if line.guess_at in seen else pieces(line):
            source = f"as it is: {piece.source}"
            if source in seen or (spellings <= seen and not line.guess_at and not is_script):
                continue
            tell("trying", source, piece.source)
            limit(10 * options.seconds)
            if "gives" not in (outcome := (runner := Runner(piece))()):
                if is_script and not options.job:
                    tell("verdict", "broken", repr(outcome["raises"]))
                continue
            seen |= runner.labels
            tell("covers", source, sorted(runner.labels))
            abuse(runner, seen, options, tell)
            seen |= spellings
            tell("covers", None, sorted(spellings))
        if is_script:
            tell("line", at + 1)
            return AGAIN
    return 0


def drawn(text, fraction, seed):
    return zlib.crc32(f"{seed} {text}".encode()) < fraction * 2**32


_EXCUSES = [line.partition("  #")[0] for line in (TESTS / "abuse" / "excused.txt").read_text().splitlines()]
_EXCUSED = re.compile("|".join(f"(?:{line})" for line in _EXCUSES if line and line[0] != "#") or "$^")


def excused(verdict, call):
    return bool(_EXCUSED.fullmatch(f"{verdict} {call}"))


def serve(pipe, folder, *arguments):
    """All that a child does."""

    def tell(*message):
        os.write(PIPE, f"{json.dumps(message)}\n".encode())

    status = 1
    try:
        os.dup2(pipe, PIPE)
        confine(folder)
        status = work(*arguments, tell)
    except BaseException:
        tell("failed", traceback.format_exc())
    finally:
        os._exit(status)


def sweep(lines, options, folder):
    """Gives (verdict, call, source, detail) for each wrong call."""
    start, seen, status, call, source = 0, set(), AGAIN, "", ""
    while status:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            serve(writing, folder, lines, start, seen, options)
        os.close(writing)
        with open(reading) as pipe:
            for kind, *message in map(json.loads, pipe):
                if kind == "line":
                    [start] = message
                elif kind == "trying":
                    call, source = message
                    seen.add(call)
                elif kind == "covers":
                    seen.discard(message[0])
                    seen.update(message[1])
                elif kind == "verdict":
                    yield message[0], call, source, message[1]
                else:
                    sys.exit(f"The sweep itself failed at {call}:\n{message[0]}")
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) not in (0, AGAIN):
            yield "hang" if status == -signal.SIGPROF else "crash", call, source, f"status {status}"


def tally(lines, options, folder, job):
    """Prints the findings of one job. Gives its count of each verdict, and the labels that it called wrongly."""
    options.job, counts, reached = job, collections.Counter(), set()
    for verdict, call, source, detail in sweep(lines, options, folder):
        counts[verdict := "excused" if verdict not in ORDINARY and excused(verdict, call) else verdict] += 1
        reached.add(call.partition(" ")[0].removesuffix("()"))
        if options.verbose or verdict not in ORDINARY:
            print("\t".join(re.sub(r"\s*\n\s*", "; ", part) for part in (verdict, call, detail, source)), flush=True)
    return counts, reached


def report_reach(reached):
    """Lists the public names that no wrong call reached, by reason."""
    from abuse.surface import LABELS, left_out, parameters
    from abuse.wrongs import can_be_wrong

    reasons = collections.defaultdict(list)
    for called, label in LABELS.items():
        if label in reached:
            reasons["reached"].append(label)
        elif not any(map(can_be_wrong, parameters(called).values())):
            reasons["they take nothing but flags, names and places"].append(label)
        else:
            reasons[left_out(label) or "no line passes them a right argument"].append(label)
    count = len(reasons.pop("reached", ()))
    for reason, labels in sorted(reasons.items()):
        print(f"Not reached, since {reason} ({len(labels)}):")
        print(textwrap.fill(" ".join(sorted(labels)), 120), end="\n\n")
    print(f"Reached {count} of {len(LABELS)} public functions, classes and methods.")


def run(options, folder):
    os.chdir(folder)
    os.environ.update(
        HOME=folder, SAMPAN_CACHE_DIR=f"{folder}/kernels", SAMPAN_KERNELS="reference", OMP_NUM_THREADS="1"
    )
    tempfile.tempdir = folder
    sys.path.insert(0, str(TESTS))
    warnings.simplefilter("ignore")
    from abuse import calls

    began = time.monotonic()
    lines = [line for line in calls.lines() if re.search(options.lines, line.source)]
    lines = [line for line in lines if drawn(line.source, options.part, options.seed)]
    ways = options.ways or (WAYS[:2] if options.kernels else WAYS)  # a script gives nothing to compare
    lines = [line for line in lines if line.way in ways]
    gc.freeze()  # or each child would copy the heap as it collects
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        shares = list(pool.map(functools.partial(tally, lines, options, folder), range(options.jobs)))
    counts = sum((counts for counts, _ in shares), collections.Counter())
    if options.part == options.share == 1 and not (options.lines or options.only or options.ways):
        report_reach(set().union(*[reached for _, reached in shares]))
    faults = sum(count for verdict, count in counts.items() if verdict not in ORDINARY)
    named, raw = (counts[kind] / max(sum(counts[each] for each in ORDINARY[:3]), 1) for kind in ("named", "raw"))
    print(f"{counts.total()} wrong calls in {time.monotonic() - began:.0f} s: {dict(counts.most_common())}")
    print(
        f"{faults} faults. Of the errors, {named + raw:.1%} are in Python's or NumPy's words; {raw:.1%} name no call."
    )
    return bool(faults)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kernels", action="store_true", help="also run wrong sizes and indices on generated code")
    parser.add_argument("--ways", nargs="+", choices=WAYS, help="only the right calls that are run in these ways")
    parser.add_argument("--lines", default="", help="a regular expression that the right call must contain")
    parser.add_argument("--only", default="", help="one that 'name argument=value' must contain")
    parser.add_argument("--part", type=float, default=1, help="the fraction of the right calls to draw")
    parser.add_argument("--share", type=float, default=1, help="the fraction of the wrong values to draw")
    parser.add_argument("--jobs", type=int, default=1, help="the processes that share the wrong calls")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=3, help="of CPU for one call")
    parser.add_argument("--folder", help="a scratch folder to keep, with its compiled kernels")
    parser.add_argument("--verbose", action="store_true", help="print every call")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return run(options, os.path.realpath(options.folder or folder))


if __name__ == "__main__":
    sys.exit(main())
