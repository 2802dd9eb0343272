"""One contender of `training.py` on one workload. It takes a JSON object of settings and prints one of results."""

import json
import resource
import sys

from racing import clock
from workloads import Training


def main(seconds, compiled, amp, **setup):
    training = Training(**setup)
    step, losses = training.stepper(compiled, amp), []
    times = clock(lambda done: losses.append(step(*training.batches[done % 2]).item()), seconds, bool(compiled))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return times | {"memory": peak, "losses": losses[:4]}


print(json.dumps(main(**json.loads(sys.argv[1]))))
