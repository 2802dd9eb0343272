"""One contender of `gpu.py` on one workload. It takes a JSON object of settings and prints one of results."""

import json
import sys

from racing import clock
from workloads import Training

BURST = 10  # steps between waits for the device, so that the host may run ahead as it does in training


def main(seconds, amp, tf32, compiled=None, mode=None, **setup):
    training = Training(**setup)
    root, on_gpu = training.api.root, setup["device"] != "cpu"
    if setup.get("api") == "torch":
        root.backends.cuda.matmul.allow_tf32, root.backends.cudnn.benchmark = tf32, True
        cuda = root.cuda
        if on_gpu:
            cuda.set_device(training.api.device.index or 0)
    else:
        root.set_flags({"FLAGS_cublas_allow_tf32": tf32})
        cuda = root.device.cuda
    step = training.stepper(compiled, amp, **({"mode": mode} if mode else {}))
    losses = [step(*training.batches[done % 2]).item() for done in range(4)]
    if not seconds:
        return {"losses": losses}

    def burst(_):
        for done in range(BURST):
            step(*training.batches[done % 2])
        if on_gpu:
            cuda.synchronize()

    time = clock(burst, seconds, compiles=True)["time"] / BURST
    return {"time": time, "memory": cuda.max_memory_allocated() if on_gpu else 0, "losses": losses}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
