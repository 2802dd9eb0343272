"""Races Sampan against PyTorch, eager and compiled, on one GPU.

On an idle GPU:  python benchmarks/gpu.py --torch PYTHON [WORKLOAD ...]
Each contender runs in a process of its own. The exit status is 1 if a run of Sampan fails, or if its losses differ from
those that it has on the CPU.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from racing import SAMPAN, add_peers, fresh, markdown, milliseconds
from training import best, trains_alike
from workloads import WORKLOADS

RUN = Path(__file__).with_name("gpu_run.py")
RATIOS = {
    "Eager: PyTorch eager": ("PyTorch, eager", "Sampan, eager"),
    "Compiled: PyTorch eager": ("PyTorch, eager", "Sampan, compiled"),
    "Compiled: torch.compile": ("PyTorch, compiled", "Sampan, compiled"),
}


def field(workload, options):
    """Each contender's Python and settings, by name. PyTorch gets both layouts, and CUDA graphs."""
    everyone = {"Sampan, eager": (SAMPAN, {}), "Sampan, compiled": (SAMPAN, {"compiled": "step"})}
    for last in [False, True][: bool(options.torch) * (1 + WORKLOADS[workload].images)]:
        suffix, torch = ", channels-last" * last, {"api": "torch", "channels_last": last}
        everyone[f"PyTorch, eager{suffix}"] = [options.torch], torch
        for mode in ("default", "reduce-overhead"):
            compiled = {"compiled": "model", "mode": mode}
            everyone[f"PyTorch, compiled, {mode}{suffix}"] = [options.torch], torch | compiled
    return everyone


def race(workload, options):
    """Each contender's fastest round, by name, and what was wrong with Sampan's runs."""
    shared = {key: getattr(options, key) for key in ("device", "batch", "width", "seconds", "amp", "tf32")}

    def run(name, python, settings):
        return fresh(f"{workload}: {name}", [*python, RUN, json.dumps(shared | {"name": workload} | settings)])

    contenders, results, faults = field(workload, options), {}, []
    for _ in range(options.rounds):
        for name, entry in list(contenders.items()):
            if result := run(name, *entry):
                print(f"{workload}: {name}: {milliseconds(result['time'])}", file=sys.stderr)
                results[name] = min(result, results.get(name, result), key=lambda each: each["time"])
            else:
                del contenders[name]
                faults += [f"{name} failed"] * name.startswith("Sampan")
    if (expected := run("Sampan on the CPU", SAMPAN, {"device": "cpu", "seconds": 0, "amp": None})) is None:
        faults.append("the CPU gave no losses to compare with")
    for name, result in results.items() if expected else ():
        if name.startswith("Sampan") and not trains_alike(result["losses"], expected["losses"], 2e-2):
            faults.append(f"{name} has the losses {result['losses']}, and the CPU {expected['losses']}")
    return results, faults


def table(races):
    def figures(results):
        pairs = [[best(results, name) for name in pair] for pair in RATIOS.values()]
        return [theirs["time"] / ours["time"] if theirs and ours else None for theirs, ours in pairs]

    def cell(result):
        return f"{milliseconds(result['time'])}, {result['memory'] / 2**20:,.0f} MB" if result else ""

    names = ["Sampan, eager", "Sampan, compiled", "PyTorch, eager", "PyTorch, compiled"]
    ratios = [figures(results) for results in races.values()]
    rows = [
        [
            WORKLOADS[workload].title,
            *[cell(best(results, name)) for name in names],
            *[f"{x:.2f}" if x else "" for x in row],
        ]
        for (workload, results), row in zip(races.items(), ratios)
    ]
    means = [f"**{statistics.geometric_mean(column):.2f}**" if all(column) else "" for column in zip(*ratios)]
    return markdown(["Step, peak memory", *names, *RATIOS], [*rows, ["**Geometric mean**", *[""] * len(names), *means]])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}; by default all")
    add_peers(parser, "torch")
    parser.add_argument("--device", default="gpu:0", help="the GPU; cpu only tries the script out")
    parser.add_argument("--rounds", type=int, default=2, help="how often the contenders take turns")
    parser.add_argument("--seconds", type=float, default=2, help="how long each turn is measured")
    parser.add_argument("--batch", type=int, help="in place of each workload's own")
    parser.add_argument("--width", type=int, help="likewise")
    parser.add_argument("--amp", choices=["bfloat16", "float16"], help="train in mixed precision")
    parser.add_argument("--tf32", action="store_true", help="allow it in products too, as both do in convolution")
    parser.add_argument("--save", type=Path, metavar="JSON", help="write the results, after each workload")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    probe = "import sys, sampan; sampan.set_device(sys.argv[1])"
    if (
        tried := subprocess.run([sys.executable, "-c", probe, options.device], capture_output=True, text=True)
    ).returncode:
        return tried.stderr.strip().rpartition("\n")[2]

    races, faults = {}, []
    for workload in options.workloads or WORKLOADS:
        races[workload], found = race(workload, options)
        faults += [f"{workload}: {fault}" for fault in found]
        if options.save:
            options.save.write_text(json.dumps(races, indent=1))
    print(table(races))
    return "\n".join(faults) or 0


if __name__ == "__main__":
    sys.exit(main())
