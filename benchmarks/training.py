"""Races Sampan against PaddlePaddle and PyTorch on whole training steps, and prints the tables of docs/performance.md.

On an idle machine:  python benchmarks/training.py --paddle PYTHON --torch PYTHON [WORKLOAD ...]
The exit status is 1 if a run of Sampan fails or trains differently from PaddlePaddle.
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import chart
from racing import CORES, SAMPAN, add_peers, fresh, markdown, milliseconds
from workloads import WORKLOADS

RUN = Path(__file__).with_name("training_run.py")
CLOSE = 1.2  # a setting within this factor of a peer's best may owe its place to noise, so it runs again


@dataclass(frozen=True)
class Contender:
    framework: str
    compiled: str | None = None
    tuning: str = ""

    @property
    def name(self):
        return ", ".join(filter(None, [self.framework, "compiled" if self.compiled else "eager", self.tuning]))

    def run(self, workload, options):
        python = {"Sampan": SAMPAN, "Paddle": [options.paddle], "PyTorch": [options.torch]}[self.framework]
        settings = {key: getattr(options, key) for key in ("batch", "width", "seconds", "amp")}
        settings |= {"name": workload, "compiled": self.compiled}
        if self.framework == "PyTorch":
            settings |= {"api": "torch", "channels_last": self.tuning == "channels-last"}
        variables = {"FLAGS_use_mkldnn": "1"} if self.tuning == "oneDNN" else {}
        threads = 1 if self.tuning == "one thread" else CORES
        with tempfile.TemporaryDirectory() as folder:
            if options.cold:
                variables |= {"SAMPAN_CACHE_DIR": folder, "TORCHINDUCTOR_CACHE_DIR": folder}
            return fresh(f"{workload}: {self.name}", [*python, RUN, json.dumps(settings)], threads, **variables)


REFERENCE = Contender("Paddle")


def field(workload, options):
    """Who starts. Sampan compiles the whole step, and the peers the model."""
    layouts = ["", "channels-last"] if WORKLOADS[workload].images else [""]
    everyone = [Contender("Sampan"), Contender("Sampan", "step")]
    if CORES > 1:
        everyone.append(Contender("Sampan", None if options.eager else "step", "one thread"))
    if options.paddle:
        everyone += [REFERENCE, Contender("Paddle", None, "oneDNN"), Contender("Paddle", "model")]
    if options.torch:
        everyone += [Contender("PyTorch", None, each) for each in layouts]
        everyone.append(Contender("PyTorch", "model", layouts[-1]))
    return [each for each in everyone if not (options.eager and each.compiled)]


def best(results, *prefixes):
    """The fastest of the results whose names start so, leaving out those on one thread. None if there is none."""
    found = [each for name, each in results.items() if name.startswith(prefixes) and "one thread" not in name]
    return min(found, key=lambda each: each["time"], default=None)


def still_in(contender, results):
    """Whether a contender may yet supply a figure: its framework's best, or its best in eager mode."""
    if contender.name not in results:
        return False
    rivals = contender.framework + ("" if contender.compiled else ", eager")
    return contender.framework == "Sampan" or results[contender.name]["time"] <= CLOSE * best(results, rivals)["time"]


def trains_alike(ours, theirs, rounding):
    """The two batches come round twice, so the later losses show whether the updates did as much as they should."""
    slack = 0.1 * max(abs(theirs[0] - theirs[2]), abs(theirs[1] - theirs[3]))
    return all(abs(a - b) <= rounding * abs(b) + slack * bool(at) for at, (a, b) in enumerate(zip(ours, theirs)))


def race(workload, options):
    """Each contender's fastest round, by name, and what was wrong with Sampan's runs."""
    contenders, results, faults = field(workload, options), {}, []
    for _ in range(options.rounds):
        for contender in contenders:
            if result := contender.run(workload, options):
                print(f"{workload}: {contender.name}: {milliseconds(result['time'])}", file=sys.stderr)
                results[contender.name] = min(result, results.get(contender.name, result), key=lambda r: r["time"])
            elif contender.framework == "Sampan":
                faults.append(f"{contender.name} failed")
        contenders = [each for each in contenders if still_in(each, results)]
    if options.paddle and REFERENCE.name not in results:
        faults.append("PaddlePaddle gave no losses to compare with")
    elif options.paddle:
        theirs = results[REFERENCE.name]["losses"]
        for name, result in results.items():
            if name.startswith("Sampan") and not trains_alike(result["losses"], theirs, 2e-2 if options.amp else 2e-4):
                faults.append(f"{name} has the losses {result['losses']}, and PaddlePaddle {theirs}")
    spec = WORKLOADS[workload]
    title = f"{spec.title}, batch {options.batch or spec.batch:,}, width {options.width or spec.width}"
    return {"title": title, "results": results, "faults": faults}


def ratios(results):
    """A row of the first table, by heading. A figure is None where a contender is missing."""

    def over(above, below, key="time"):
        return above[key] / below[key] if above and below else None

    eager, compiled = best(results, "Sampan, eager"), best(results, "Sampan, compiled")
    alone = next((each for name, each in results.items() if "one thread" in name), None)
    return {
        "Eager: Paddle": over(best(results, "Paddle, eager"), eager),
        "Eager: PyTorch": over(best(results, "PyTorch, eager"), eager),
        "Compiled: Paddle's best": over(best(results, "Paddle"), compiled),
        "Compiled: PyTorch's best": over(best(results, "PyTorch"), compiled),
        "Memory": over(eager, best(results, "PyTorch, eager"), "memory"),
        "Threads": over(alone, compiled or eager),
    }


def ratio_table(races):
    rows = [ratios(each["results"]) for each in races]
    columns = {head: [row[head] for row in rows] for head in rows[0] if any(row[head] for row in rows)}
    cells = [[f"{figure:.2f}" if figure else "" for figure in row] for row in zip(*columns.values())]
    means = [f"**{statistics.geometric_mean(column):.2f}**" if all(column) else "" for column in columns.values()]
    body = [[each["title"], *row] for each, row in zip(races, cells)]
    return markdown(["Workload", *columns], [*body, ["**Geometric mean**", *means]])


def detail_table(races):
    def cell(result):
        if result is None:
            return ""
        return f"{milliseconds(result['time'])}, {result['first']:.1f} s, {result['memory'] / 2**20:,.0f} MB"

    columns = [name for name in chart.COLOURS if any(best(each["results"], name) for each in races)]
    rows = [[each["title"], *(cell(best(each["results"], name)) for name in columns)] for each in races]
    return markdown(["Step, first step, peak memory", *columns], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}; by default all")
    add_peers(parser, "paddle", "torch")
    parser.add_argument("--rounds", type=int, default=3, help="how often the contenders take turns")
    parser.add_argument("--seconds", type=float, default=1.5, help="how long each turn is measured")
    parser.add_argument("--batch", type=int, help="in place of each workload's own")
    parser.add_argument("--width", type=int, help="likewise")
    parser.add_argument("--amp", choices=["bfloat16"], help="train in mixed precision")
    parser.add_argument("--eager", action="store_true", help="compile nothing")
    parser.add_argument("--cold", action="store_true", help="start every turn with empty kernel caches")
    parser.add_argument("--save", type=Path, metavar="JSON", help="write the results, after each workload")
    parser.add_argument("--load", type=Path, metavar="JSON", help="start from these, and run only the workloads named")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the results, as in docs/training.svg")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")

    races = json.loads(options.load.read_text()) if options.load else {}
    for workload in options.workloads or ([] if options.load else WORKLOADS):
        races[workload] = race(workload, options)
        if options.save:
            options.save.write_text(json.dumps(races, indent=1))
    print(ratio_table(list(races.values())), detail_table(list(races.values())), sep="\n\n")
    if options.chart:
        panels = {
            each["title"]: {name: found["time"] for name in chart.COLOURS if (found := best(each["results"], name))}
            for each in races.values()
        }
        options.chart.write_text(chart.draw(panels))
    return "\n".join(f"{name}: {fault}" for name, each in races.items() for fault in each["faults"]) or 0


if __name__ == "__main__":
    sys.exit(main())
