"""The models behind stored/, whose files Sampan wrote once and must open for ever. Never write them again.

Run on PaddlePaddle 1.8.5, this prints what that release makes of them.
"""

from pathlib import Path

import numpy as np

from paddle import fluid

FOLDER = Path(__file__).parent / "stored"
PLACE = fluid.CPUPlace()


def feed():
    return {"ids": fluid.create_lod_tensor(np.array([[0], [2], [1], [1], [2]], "int64"), [[2, 3]], PLACE)}


def build():
    layers = fluid.layers
    states = layers.dynamic_gru(layers.embedding(fluid.data("ids", [-1, 1], "int64", 1), [3, 3]), 1)
    loss = layers.mean(layers.sequence_pool(states, "sum"))
    fluid.optimizer.Adam(layers.piecewise_decay([2], [0.5, 0.1])).minimize(loss)
    return states, loss


def resumed():
    """The losses of two more steps. The second depends on the moments, and on the rate's counter."""
    loss, executor = build()[1], fluid.Executor(PLACE)
    executor.run(fluid.default_startup_program())
    fluid.io.load_persistables(executor, str(FOLDER), filename="persistables")
    return [float(executor.run(feed=feed(), fetch_list=[loss])[0]) for _ in range(2)]


def inferred():
    executor = fluid.Executor(PLACE)
    program, _, fetches = fluid.io.load_inference_model(str(FOLDER), executor, None, "weights")
    (states,) = executor.run(program, feed(), fetches, return_numpy=False)
    return np.array(states).ravel().tolist() + states.lod()[0]


def stepper():
    net = fluid.dygraph.Linear(2, 1, act="tanh")
    optimizer = fluid.optimizer.Adam(0.1, parameter_list=net.parameters())

    def step():
        loss = fluid.layers.mean(net(fluid.dygraph.to_variable(np.array([[1, -2]], "float32"))))
        loss.backward()
        optimizer.minimize(loss)
        net.clear_gradients()
        return float(loss.numpy())

    return net, optimizer, step


def resumed_in_dygraph():
    with fluid.dygraph.guard(PLACE):
        net, optimizer, step = stepper()
        weights, state = fluid.load_dygraph(str(FOLDER / "dygraph"))
        net.set_dict(weights)
        optimizer.set_dict(state)
        return [step(), step()]


if __name__ == "__main__":
    print(resumed(), inferred(), resumed_in_dygraph(), sep="\n")
