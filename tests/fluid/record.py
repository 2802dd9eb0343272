"""Records what real PaddlePaddle 1.8.5 gives for each new snippet of cases/AREA.txt.

Run it with a Python that has that release:  python tests/fluid/record.py AREA... [--all]
"""

import base64
import json
import os
import signal
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

from snippets import HERE, cases, outcome

import paddle
from paddle import fluid


def reason(error):
    """1.8.5 puts a native call stack before the message."""
    return " ".join(str(error).split("Error Message Summary:")[-1].replace("--", "").split())[:200]


def export_of(main, feed, results, scope):
    """The files of the program and of the weights, packed as text."""
    with tempfile.TemporaryDirectory() as folder, fluid.scope_guard(scope):
        fluid.io.save_inference_model(folder, list(feed), results, fluid.Executor(fluid.CPUPlace()), main, "a", "b")
        model, weights = (path.read_bytes() if path.exists() else b"" for path in (Path(folder, x) for x in "ab"))
    stored = fluid.proto.framework_pb2.ProgramDesc.FromString(model)
    for op in [op for block in stored.blocks for op in block.ops]:
        for attr in [attr for attr in op.attrs if attr.name == "op_callstack"]:  # the paths of whoever ran this
            op.attrs.remove(attr)
    return [base64.b64encode(zlib.compress(data, 9)).decode() for data in (stored.SerializeToString(), weights)]


def line_for(case):
    found = outcome(case)
    if "run" in found:
        found["export"] = export_of(*found.pop("run"))
    if "backward raises" in found:
        print(f"no gradient: {case.source}: {reason(found.pop('backward raises'))}", file=sys.stderr)
    if "raises" in found:
        print(f"{type(found['raises']).__name__}: {case.source}: {reason(found['raises'])}", file=sys.stderr)
        found["raises"] = next(kind for kind in type(found["raises"]).__mro__ if kind.__module__ == "builtins").__name__
    kept = {key: value for key, value in found.items() if value or key == "gives"}
    return json.dumps({"case": case.key, **kept}, separators=(",", ":"))


def lines_for(pending):
    """Runs the snippets in a child, and in another after each one that crashes, hangs or raises.

    The guards of 1.8.5 restore nothing when an exception passes through them.
    """
    while pending:
        reading, writing = os.pipe()
        child = os.fork()
        if child == 0:
            with os.fdopen(writing, "w") as pipe:
                for case in pending:
                    signal.alarm(60)
                    line = line_for(case)
                    print(line, file=pipe, flush=True)
                    if "raises" in json.loads(line):
                        break
            os._exit(0)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            lines = pipe.read().splitlines()
        crashed = os.waitpid(child, 0)[1] != 0
        yield from lines
        for case in pending[len(lines) : len(lines) + crashed]:
            print(f"CRASHED, so not recorded: {case.source}", file=sys.stderr)
        pending = pending[len(lines) + crashed :]


def record(area, anew):
    path, wanted = HERE / "recorded" / f"{area}.jsonl", cases(area)
    lines = path.read_text().splitlines() if path.exists() and not anew else []
    known = {json.loads(line)["case"]: line for line in lines}
    known.update({json.loads(line)["case"]: line for line in lines_for([c for c in wanted if c.key not in known])})
    path.write_text("".join(known[case.key] + "\n" for case in wanted if case.key in known))


if hasattr(paddle, "__sampan_version__"):
    sys.exit("This must run on real PaddlePaddle 1.8.5.")
warnings.simplefilter("ignore")
for name in sys.argv[1:]:
    if name != "--all":
        record(name, "--all" in sys.argv)
