"""Records what real PaddlePaddle 3.3.1 gives for each new line of cases/AREA.txt.

Run it with a Python that has PaddlePaddle:  python tests/oracle/record.py AREA [--all]
"""

import json
import os
import signal
import sys
import warnings

from calls import HERE, cases, eagerly

import paddle


def outcome(case):
    found = eagerly(case)
    if error := found.pop("backward raises", None):
        print(f"no gradient: {case.source}: {type(error).__name__}", file=sys.stderr)
    if error := found.get("raises"):
        found["raises"] = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins").__name__
        print(f"{found['raises']}: {case.source}: {' '.join(str(error).split())[:120]}", file=sys.stderr)
    return {"case": case.source, **found}


def outcomes(pending):
    """Runs the cases in a child, and in another after each one that crashes or hangs Paddle."""
    while pending:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            with os.fdopen(writing, "w") as pipe:
                for case in pending:
                    signal.alarm(60)
                    print(json.dumps(outcome(case), separators=(",", ":")), file=pipe, flush=True)
            os._exit(0)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            lines = pipe.read().splitlines()
        os.waitpid(child, 0)
        yield from lines
        for case in pending[len(lines) : len(lines) + 1]:
            print(f"CRASHED, so not recorded: {case.source}", file=sys.stderr)
        pending = pending[len(lines) + 1 :]


def main(area, *flags):
    if hasattr(paddle, "__sampan_version__"):
        sys.exit("This must run on real PaddlePaddle.")
    warnings.simplefilter("ignore")
    path = HERE / "recorded" / f"{area}.jsonl"
    lines = path.read_text().splitlines() if path.exists() and "--all" not in flags else []
    known = {json.loads(line)["case"]: line for line in lines}
    wanted = cases(area)
    known |= {json.loads(line)["case"]: line for line in outcomes([c for c in wanted if c.source not in known])}
    path.write_text("".join(known[case.source] + "\n" for case in wanted if case.source in known))


main(*sys.argv[1:])
