"""Runs the CPU benchmarks one after another, each with its defaults. Those that lack a peer or a model are skipped.

On an idle machine:  python benchmarks --paddle PYTHON --torch PYTHON [--model PREFIX INPUT ...] [BENCHMARK ...]
"""

import argparse
import subprocess
import sys
from pathlib import Path

from racing import SAMPAN, add_peers

PYTHON = [sys.executable]
# For each script: what starts it, the options that it needs, and those that it can use.
BENCHMARKS = {
    "training": (PYTHON, [], ["paddle", "torch"]),
    "inference": (PYTHON, ["paddle", "model"], []),
    "roofline": (SAMPAN, [], []),
    "products": (PYTHON, ["torch"], []),
    "calls": (SAMPAN, ["paddle"], []),
    "scaling": (SAMPAN, [], []),
    "schedule": (SAMPAN, [], []),
    "parallel": (PYTHON, [], ["paddle", "torch"]),
}


def main():
    parser = argparse.ArgumentParser("benchmarks", None, __doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="BENCHMARK", help=f"of {', '.join(BENCHMARKS)}; by default all")
    add_peers(parser, "paddle", "torch")
    parser.add_argument("--model", nargs="+", action="append", metavar=("PREFIX", "INPUT"), help="see inference.py")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    given = {peer: [f"--{peer}", python] for peer in ("paddle", "torch") if (python := getattr(options, peer))}
    if options.model:
        given["model"] = [word for model in options.model for word in ("--model", *model)]

    failed = []
    for name in options.names or BENCHMARKS:
        python, needed, optional = BENCHMARKS[name]
        print(f"\n## {name}\n", flush=True)
        if missing := [f"--{option}" for option in needed if option not in given]:
            print(f"Skipped: it needs {' and '.join(missing)}.")
            continue
        arguments = [word for option in needed + optional for word in given.get(option, [])]
        if subprocess.call([*python, Path(__file__).with_name(f"{name}.py"), *arguments]):
            failed.append(name)
    return f"Failed: {', '.join(failed)}" if failed else 0


sys.exit(main())
