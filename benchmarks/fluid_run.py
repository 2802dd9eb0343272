"""One run of a script of examples/fluid, on Sampan or on Paddle 1.8.5: fluid_run.py NAME STEPS FOLDER.

The first run in a folder leaves its first weights and its trained model there. Later ones start from those weights,
and also run that model.
"""

import json
import os
import runpy
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import paddle
from paddle import fluid

name, steps, folder = sys.argv[1], int(sys.argv[2]), sys.argv[3]
weights, model = os.path.join(folder, "weights"), os.path.join(folder, "model")
script = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "fluid" / f"{name}.py"))
inputs, loss, result = script["network"]()
executor, feeder = fluid.Executor(fluid.CPUPlace()), fluid.DataFeeder(inputs, fluid.CPUPlace())
executor.run(fluid.default_startup_program())
(fluid.io.load_persistables if os.path.isdir(weights) else fluid.io.save_persistables)(executor, weights)

feeds = list(map(feeder.feed, paddle.batch(script["samples"](steps * script["BATCH"], 0), script["BATCH"])()))
losses, times = [], []
for feed in feeds:
    start = time.perf_counter()
    losses.append(float(executor.run(feed=feed, fetch_list=[loss], use_program_cache=True)[0][0]))
    times.append(time.perf_counter() - start)

if not os.path.isdir(model):
    fluid.io.save_inference_model(model, [each.name for each in inputs[:-1]], [result], executor)
program, names, fetches = fluid.io.load_inference_model(model, executor)
(inferred,) = executor.run(program, {name: feeds[0][name] for name in names}, fetches, return_numpy=False)
found = {"losses": losses, "inferred": np.array(inferred).ravel()[:2000].tolist()}
print(json.dumps({**found, "time": statistics.median(times), "total": sum(times)}))
