"""What the races share: the peers' options, fresh processes, timing, and Markdown tables."""

import json
import os
import statistics
import subprocess
import sys
import time

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
SAMPAN = [sys.executable, "-m", "sampan", "run"]


def add_peers(parser, *peers):
    for peer in peers:
        name = {"paddle": "PaddlePaddle", "torch": "PyTorch"}[peer]
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"a Python that has {name}")


def fresh(label, command, threads=CORES, **variables):
    """The JSON object that a new process prints last. If it fails, that is said on stderr, and the result is None."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)} | variables
    ended = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    answers = [line for line in ended.stdout.splitlines() if line.startswith("{")]
    if answers and not ended.returncode:
        return json.loads(answers[-1])
    complaints = [line.strip() for line in ended.stderr.splitlines() if "Error" in line] or ["no message"]
    print(f"{label} failed with status {ended.returncode}: {complaints[-1][:160]}", file=sys.stderr)
    return None


def clock(call, seconds, compiles=False):
    """The first call's time and the median of later ones. `call` gets the number of calls before it.

    Three calls warm up. Fewer do if they take two seconds and nothing is left to compile, since what little is still
    cold by then is lost in so long a call. At least three are measured.
    """
    times = []

    def once():
        start = time.perf_counter()
        call(len(times))
        times.append(time.perf_counter() - start)

    while len(times) < 3 and (compiles or sum(times) < 2):
        once()
    warm, spent = len(times), 0.0
    while len(times) < warm + 3 or spent < seconds:
        once()
        spent += times[-1]
    return {"first": times[0], "warm-up": sum(times[:warm]), "time": statistics.median(times[warm:])}


def markdown(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def milliseconds(seconds):
    return f"{1e3 * seconds:,.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f} ms"
