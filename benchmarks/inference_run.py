"""One contender of `inference.py` on one model: MODEL WEIGHTS SETTING SECONDS INPUTS.npz OUTPUTS.npz."""

import json
import os
import sys
import time

import numpy as np
from racing import clock

from paddle import inference


def load(model, weights, setting):
    config = inference.Config(model, weights)
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    config.enable_mkldnn() if "oneDNN" in setting else config.disable_mkldnn()
    if "PIR" in setting:
        config.enable_new_ir()
        config.enable_new_executor()
    else:
        config.enable_memory_optim(model.endswith(".pdmodel"))
    return inference.create_predictor(config)


def main(model, weights, setting, seconds, source, target):
    arrays, outputs, start = list(np.load(source).values()), [], time.perf_counter()
    predictor = load(model, weights, setting)
    loading = time.perf_counter() - start
    feeds = [predictor.get_input_handle(name) for name in predictor.get_input_names()]
    fetches = [predictor.get_output_handle(name) for name in predictor.get_output_names()]

    def predict(_):
        for feed, array in zip(feeds, arrays, strict=True):
            feed.copy_from_cpu(array)
        predictor.run()
        outputs[:] = [fetch.copy_to_cpu() for fetch in fetches]

    times = clock(predict, float(seconds))
    np.savez(target, *outputs)
    return times | {"first": loading + times["first"]}


print(json.dumps(main(*sys.argv[1:])))
