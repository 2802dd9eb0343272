"""Races the scripts of examples/fluid against Paddle 1.8.5, from the same weights and on the same batches.

On an idle machine:  python benchmarks/fluid.py --paddle PYTHON [NAME ...]
"All steps" includes Sampan's planning for each new shape. A first round caches its kernels, and is not counted.
The exit status is 1 if Sampan fails, strays from Paddle's losses, or gets other results from Paddle's saved model.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from racing import CORES, SAMPAN, add_peers, fresh, markdown, milliseconds

RUN = Path(__file__).with_name("fluid_run.py")
NAMES = ["digits", "word2vec", "sentiment", "tagging"]
COMPARED, TOLERANCE = 20, 1e-2  # steps: rounding differences grow as training goes on


def race(name, options):
    """The fastest round of Paddle and of Sampan. Paddle gets the better of one thread and all."""
    entries = [([options.paddle], threads) for threads in {1, options.threads}] + [(SAMPAN, options.threads)]
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for number in range(options.rounds + 1):
            for python, threads in entries if number else entries[:1] + entries[-1:]:
                result = fresh(name, [*python, RUN, name, options.steps, folder], threads)
                if result and number:
                    found.setdefault(python is SAMPAN, []).append(result)
    return [min(found.get(ours, [None]), key=lambda each: each and each["total"]) for ours in (False, True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peers(parser, "paddle")
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME", help=f"among {NAMES}")
    for option, default in (("steps", 200), ("rounds", 2), ("threads", CORES)):
        parser.add_argument(f"--{option}", type=int, default=default)
    options, rows, failed = parser.parse_args(), [], False
    if not options.paddle:
        parser.error("--paddle is required")
    for name in options.names:
        theirs, ours = race(name, options)
        if not (theirs and ours):
            failed = True
            continue
        gap = np.abs(np.divide(ours["losses"], theirs["losses"]) - 1)[:COMPARED].max()
        failed |= not (gap <= TOLERANCE and np.allclose(ours["inferred"], theirs["inferred"], atol=1e-4))
        steps = [milliseconds(each["time"]) for each in (theirs, ours)]
        speeds = [f"{theirs[key] / ours[key]:.2f}" for key in ("time", "total")]
        rows.append([name, *steps, *speeds, f"{gap:.0e}", *[f"{each['losses'][-1]:.4f}" for each in (theirs, ours)]])
    head = ["Script", "Paddle's step", "Sampan's", "Speed-up", "All steps", f"Gap in the first {COMPARED} losses"]
    print(markdown([*head, "Paddle's last loss", "Sampan's"], rows))
    return failed


if __name__ == "__main__":
    sys.exit(main())
