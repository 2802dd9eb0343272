"""Records runs of LBFGS, LookAhead and ModelAverage in search_runs.json. Run it on PaddlePaddle 3.3.1."""

import json
from pathlib import Path

import numpy as np

import paddle

RECORD = Path(__file__).with_name("search_runs.json")


def weight(values, dtype="float64"):
    initializer = paddle.nn.initializer.Assign(np.array(values, dtype))
    return paddle.create_parameter([len(values)], dtype, default_initializer=initializer)


def rosenbrock(**options):
    w = weight([-1.25, 1.0, 0.5])
    return w, paddle.optimizer.LBFGS(parameters=[w], **options)


def valley(w, optimizer):
    optimizer.clear_grad()
    loss = (100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2).sum()
    loss.backward()
    return loss


def lbfgs(**options):
    (w, optimizer), trace = rosenbrock(**options), []
    for _ in range(3):
        loss = optimizer.step(lambda: valley(w, optimizer))
        state = optimizer.state_dict()["state"]
        trace.append([float(loss), state["n_iter"], state["func_evals"], *w.tolist()])
    return trace


def wrapped():
    w, trace = weight([1.0, -2.0], "float32"), []
    ahead = paddle.incubate.LookAhead(paddle.optimizer.Momentum(0.02, parameters=[w]), 0.25, 3)
    average = paddle.incubate.ModelAverage(0.5, [w], 2, 3)
    for _ in range(10):
        (w**4).sum().backward()
        ahead.step()
        average.step()
        ahead.clear_grad()
        with average.apply():
            averaged = w.tolist()
        trace.append(averaged + w.tolist())
    return trace


RUNS = {
    "plain": lambda: lbfgs(learning_rate=0.5, max_iter=4, history_size=3),
    "few_evaluations": lambda: lbfgs(learning_rate=0.1, max_eval=3),
    "wolfe": lambda: lbfgs(max_iter=8, line_search_fn="strong_wolfe"),
    "wolfe_short": lambda: lbfgs(learning_rate=0.001, max_iter=5, max_eval=50, line_search_fn="strong_wolfe"),
    "wolfe_long": lambda: lbfgs(learning_rate=30.0, max_iter=5, max_eval=50, line_search_fn="strong_wolfe"),
    "wrapped": wrapped,
}

if __name__ == "__main__":
    RECORD.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(run())}' for name, run in RUNS.items()) + "\n}\n")
