import os
from pathlib import Path

import numpy as np

import sampan as paddle
from sampan import distributed as dist

Path(f"pid.{os.getpid()}").touch()


def data(step, rank, *shape):
    return paddle.to_tensor(np.random.default_rng([step, rank]).standard_normal(shape).astype("float32"))


def weights(model):
    return np.concatenate([x.astype("float32").numpy().ravel() for x in model.parameters()])


def assert_same_everywhere(values):
    found = []
    dist.all_gather_object(found, values)
    for other in found:
        np.testing.assert_array_equal(other, values)
