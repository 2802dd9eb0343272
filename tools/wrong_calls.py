"""Calls the public functions and layers with one argument wrong at a time: `python tools/wrong_calls.py`.

The work is done in child processes, in a scratch folder, with capped memory and time. The faults are:

    crash       the process died
    hang        the call used up its time
    internal    an exception that can only be a slip of ours, such as a bare `assert` or a RecursionError
    accepted    a result for what has no meaning: text for a tensor, axis 99, an unknown choice
    garbage     with --kernels: generated code, run between guard pages on junk-filled buffers, disagrees with NumPy

tests/abuse/ holds the names, the right calls, the wrong values, and in excused.txt the findings that are no faults.
"""

import argparse
import collections
import gc
import json
import os
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
import zlib
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
ROOM = 1 << 30
SLIPS = (NameError, RecursionError, SystemError, StopIteration, ZeroDivisionError)
FORBIDDEN = ("socket.", "subprocess.", "urllib.", "shutil.", "os.system", "os.exec", "os.fork", "os.posix_spawn")


def confine(folder):
    """A second line of defence, behind the choice of names."""

    def audit(event, arguments):
        removes = event in ("os.remove", "os.rmdir") and not str(arguments[0]).startswith(f"{folder}/kernels/")
        if removes or event.startswith(FORBIDDEN):
            raise SystemError(f"the sweep must leave out what leads to {event}")

    size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + ROOM
    resource.setrlimit(resource.RLIMIT_AS, (size, size))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    sys.addaudithook(audit)


def judge(outcome, wrong):
    """The verdict and its detail. An exception is "refused" if the library raised it on purpose, or else "raised"."""
    error = outcome.get("raises") or outcome.get("backward raises")
    if error is None:
        return "accepted" if wrong.refused else "answered", ""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    detail = f"{type(error).__name__}: {error!s:.150} [{frame.filename.rpartition('sampan/')[2]}:{frame.lineno}]"
    if "/sampan/" in frame.filename and frame.line.startswith("raise"):
        return "refused", detail
    slipped = isinstance(error, SLIPS) or (isinstance(error, AssertionError) and not error.args)
    return "internal" if slipped else "raised", detail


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
    verdict = judge(outcome, wrong)
    if options.kernels and wrong.addresses and not isinstance(outcome.get("raises"), MemoryError):
        signal.setitimer(signal.ITIMER_PROF, 10 * options.seconds)  # it may have to compile
        from ops.harness import running

        with running("generated", guard="end"):
            compiled = runner(place, wrong)
        # Rounding decides what comes of huge numbers, and `empty` may hold anything.
        exact = not re.search("nan|e\\+30", wrong.name) and "random" not in runner.line.tags
        if exact and not agree(outcome, compiled) and not isinstance(compiled.get("raises"), MemoryError):
            return "garbage", f"{outcome!s:.200} against {compiled!s:.200}"
    return verdict


def work(lines, start, seen, options, tell):
    """Tells of each call before making it, so that the parent knows where a child died and the next can go on."""
    from abuse.calls import Runner, pieces
    from abuse.wrongs import wrongs_for

    for at, line in enumerate(lines[start:], start):
        for piece, spellings in () if line.guess_at in seen else pieces(line):
            if (source := f"as it is: {piece.source}") in seen or (spellings <= seen and not line.guess_at):
                continue
            tell("trying", at, source, piece.source)
            signal.setitimer(signal.ITIMER_PROF, 10 * options.seconds)
            runner = Runner(piece)
            if "gives" not in runner():
                continue
            seen |= runner.labels
            tell("covers", source, sorted(runner.labels))
            for place in runner.places:
                for wrong in wrongs_for(place.name, place.value):
                    call = f"{place.label} {place.name}={wrong.name}"
                    drawn = zlib.crc32(f"{options.seed} {call}".encode()) < options.share * 2**32
                    if call not in seen and drawn and re.search(options.only, call):
                        seen.add(call)
                        if excused("hang", call):
                            continue
                        tell("trying", at, call, piece.source)
                        signal.setitimer(signal.ITIMER_PROF, options.seconds)  # whose signal ends the process
                        tell("verdict", *attempt(runner, place, wrong, options))
            seen |= spellings
            tell("covers", None, sorted(spellings))


_EXCUSES = [line.partition("  #")[0] for line in (TESTS / "abuse" / "excused.txt").read_text().splitlines()]
_EXCUSED = re.compile("|".join(f"(?:{line})" for line in _EXCUSES if line and line[0] != "#") or "$^")


def excused(verdict, call):
    return bool(_EXCUSED.fullmatch(f"{verdict} {call}"))


def sweep(lines, options, folder, seen):
    """Gives (verdict, call, source, detail) for each wrong call."""
    start = 0
    while True:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            with open(writing, "w", buffering=1) as pipe:
                try:
                    confine(folder)
                    work(lines, start, seen, options, lambda *message: print(json.dumps(message), file=pipe))
                except BaseException:
                    print(json.dumps(["broken", traceback.format_exc()]), file=pipe)
                finally:
                    os._exit(0)
        os.close(writing)
        with open(reading) as pipe:
            for kind, *message in map(json.loads, pipe):
                if kind == "trying":
                    start, call, source = message
                    seen.add(call)
                elif kind == "covers":
                    seen.discard(message[0])
                    seen.update(message[1])
                elif kind == "verdict":
                    yield message[0], call, source, message[1]
                else:
                    sys.exit(f"The sweep itself failed at {call}:\n{message[0]}")
        if not (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])):
            return
        yield "hang" if code == -signal.SIGPROF else "crash", call, source, f"status {code}"


def run(options, folder):
    os.chdir(folder)
    os.environ.update(
        HOME=folder, SAMPAN_CACHE_DIR=f"{folder}/kernels", SAMPAN_KERNELS="reference", OMP_NUM_THREADS="1"
    )
    sys.path.insert(0, str(TESTS))
    warnings.simplefilter("ignore")
    from abuse import calls, surface

    lines = [line for line in calls.lines() if re.search(options.lines, line.source)]
    lines = [line for line in lines if zlib.crc32(f"{options.seed} {line.source}".encode()) < options.part * 2**32]
    gc.freeze()  # or each child would copy the heap as it collects
    counts, seen = collections.Counter(), set()
    for verdict, call, source, detail in sweep(lines, options, folder, seen):
        fault = verdict not in ("refused", "raised", "answered")
        counts[verdict := "excused" if fault and excused(verdict, call) else verdict] += 1
        if options.verbose or (fault and verdict != "excused"):
            print(verdict, call, " ".join(detail.split()), source.replace("\n", "; "), sep="\t", flush=True)
    missed = [label for called, label in surface.LABELS.items() if label not in seen and surface.parameters(called)]
    if options.part == 1 and not options.lines:
        print("no right call of:", *missed)
    print(
        f"{counts.total()} wrong calls of {len(seen & {*surface.LABELS.values()})} names: {dict(counts.most_common())}"
    )
    return bool(counts.keys() - {"refused", "raised", "answered", "excused"})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kernels", action="store_true", help="also run wrong sizes and indices on generated code")
    parser.add_argument("--lines", default="", help="a regular expression that the right call must contain")
    parser.add_argument("--only", default="", help="one that 'name argument=value' must contain")
    parser.add_argument("--part", type=float, default=1, help="the fraction of the right calls to draw")
    parser.add_argument("--share", type=float, default=1, help="the fraction of the wrong values to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=3, help="of CPU for one call")
    parser.add_argument("--folder", help="a scratch folder to keep, with its compiled kernels")
    parser.add_argument("--verbose", action="store_true", help="print every call")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return run(options, os.path.abspath(options.folder or folder))


if __name__ == "__main__":
    sys.exit(main())
