"""Races Sampan's predictor against Paddle Inference on exported models.

On an idle machine:  python benchmarks/inference.py --paddle PYTHON --model PREFIX INPUT ... [--model ...]
PREFIX is a model's path without .pdmodel or .json. Each INPUT is a .npy file, or a shape such as 6x3x48x320, which is
filled with random float32 values. The exit status is 1 if Sampan fails or its outputs differ from Paddle's.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import numpy as np
from racing import SAMPAN, add_peers, fresh, markdown, milliseconds

RUN = Path(__file__).with_name("inference_run.py")
SETTINGS = ["plain", "oneDNN", "oneDNN with PIR"]  # the first gives the outputs that all others are held to
TOLERANCE = 1e-3


def read_input(word, numbers):
    return np.load(word) if word.endswith(".npy") else numbers.standard_normal(tuple(map(int, word.split("x"))), "f")


def distance(outputs, expected):
    """The largest difference, relative to the output's largest value where that is above 1."""
    if [each.shape for each in outputs] != [each.shape for each in expected]:
        return math.inf
    pairs = [(a.astype(float), b.astype(float)) for a, b in zip(outputs, expected)]
    return np.max([np.abs(a - b).max(initial=0) / np.abs(b).max(initial=1) for a, b in pairs])


def race(model, arrays, options):
    """The fastest round of "Sampan" and of each of Paddle's settings that gives the right outputs."""
    contenders = {setting: ([options.paddle], setting) for setting in SETTINGS} | {"Sampan": (SAMPAN, "plain")}
    results, expected = {}, None
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(source, *arrays)
        for _ in range(options.rounds):
            for name, (python, setting) in contenders.items():
                arguments = [model, model.with_suffix(".pdiparams"), setting, options.seconds, source, target]
                if result := fresh(f"{model.stem}: {name}", [*python, RUN, *arguments]):
                    outputs = list(np.load(target).values())
                    expected = expected or outputs
                    result["distance"] = distance(outputs, expected)
                    if name == "Sampan" or result["distance"] <= TOLERANCE:
                        results[name] = min(result, results.get(name, result), key=lambda each: each["time"])
            fastest = min(results.keys() - {"Sampan"}, key=lambda name: results[name]["time"], default=None)
            if fastest is None or "Sampan" not in results:
                sys.exit(f"{model} did not run on both.")
            contenders = {name: contenders[name] for name in (fastest, "Sampan")}
    return results["Sampan"], results[fastest], fastest


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peers(parser, "paddle")
    parser.add_argument("--model", nargs="+", action="append", required=True, metavar=("PREFIX", "INPUT"))
    parser.add_argument("--rounds", type=int, default=2, help="how often the contenders take turns")
    parser.add_argument("--seconds", type=float, default=2, help="how long each turn is measured")
    options = parser.parse_args()
    if not options.paddle:
        parser.error("--paddle is needed")

    rows, agreed, numbers = [], True, np.random.default_rng(0)
    for prefix, *inputs in options.model:
        model = next(filter(Path.exists, [Path(f"{prefix}.pdmodel"), Path(f"{prefix}.json")]), None)
        if model is None:
            parser.error(f"neither {prefix}.pdmodel nor {prefix}.json exists")
        arrays = [read_input(word, numbers) for word in inputs]
        ours, theirs, setting = race(model, arrays, options)
        agreed &= ours["distance"] <= TOLERANCE
        rows.append([
            model.stem, ", ".join(" x ".join(map(str, array.shape)) for array in arrays),
            milliseconds(ours["time"]), f"{milliseconds(theirs['time'])} ({setting})",
            f"{theirs['time'] / ours['time']:.2f}", f"{ours['first']:.2f} s, {theirs['first']:.2f} s",
            f"{ours['distance']:.0e}",
        ])  # fmt: skip
    print(markdown(["Model", "Input", "Sampan", "Paddle's best", "Ratio", "Load and first run", "Difference"], rows))
    return 0 if agreed else f"The outputs differ by more than {TOLERANCE}."


if __name__ == "__main__":
    sys.exit(main())
