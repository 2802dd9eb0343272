"""What the lines of scripts.txt can name. A call made in here is never the wrong one."""

import numpy as np

import paddle
from paddle import distributed as dist
from paddle import fluid, inference, jit, nn, static
from paddle.nn import functional as F
from paddle.static import InputSpec
from paddle.vision import models

__all__ = [
    "F", "InputSpec", "a", "batches", "data", "dist", "fluid", "i", "images", "inference", "jit", "model", "models",
    "net", "nn", "np", "paddle", "pair", "predictor", "program", "samples", "saved", "sgd", "static", "x",
]  # fmt: skip


def a(*shape):
    return np.random.default_rng(0).uniform(0.1, 0.9, shape).astype("float32")


def x(*shape):
    return paddle.to_tensor(a(*shape))


def i(*shape):
    return paddle.ones(shape, "int64")


def net():
    return nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1D(2))


def sgd(layer):
    return paddle.optimizer.SGD(0.1, parameters=layer.parameters())


def data():
    return paddle.io.TensorDataset([x(4, 3), i(4, 1)])


def samples():
    return ((a(3),) for _ in range(4))


def batches():
    return ([(a(3),)] * 2 for _ in range(2))


def images():
    from PIL import Image

    paddle.save([], "images/cat/note")  # which makes the folders
    Image.new("RGB", (2, 2)).save("images/cat/a.png")
    return "images"


def model():
    made = paddle.Model(layer := net(), [InputSpec([None, 3], name="x")], [InputSpec([None, 1], "int64", "y")])
    made.prepare(sgd(layer), nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    return made


def saved():
    jit.save(net().eval(), "net", [InputSpec([None, 3], name="x")])
    return "net"


def predictor():
    return inference.create_predictor(inference.Config(f"{saved()}.json", "net.pdiparams"))


def program(weights_from=static):
    """Fills the default Program. Gives an Executor, the Program, its input and its loss, with the weights made."""
    given = static.data("x", [None, 3])
    loss, executor = static.nn.fc(given, 2).mean(), weights_from.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    return executor, static.default_main_program(), given, loss


class Sent(BaseException):
    """A collective passed its checks, and asked for the transport."""


class _Unconnected:
    ranks, place, size = (0, 1), 0, 2

    def __getattr__(self, name):
        raise Sent


def pair():
    """Rank 0's view of a group of two. A lone rank refuses every collective before it looks at the arguments."""
    return dist.collective.Group(0, 9, [0, 1], _Unconnected())
