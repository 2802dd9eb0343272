"""Trains a small convolutional network on the shipped digits as a static graph: build once, then feed batches.

python examples/static_graph.py [--epochs 3] [--show]
"""

import argparse
from pathlib import Path

import numpy as np

import paddle
from paddle import static
from paddle.nn import functional as F

DIGITS = Path(__file__).parent / "data" / "mnist_5k.npz"


def build():
    """Adds the network to the default programs. Nothing is computed yet."""
    x = static.data("image", [None, 1, 28, 28], "float32")
    label = static.data("label", [None, 1], "int64")
    for filters in (16, 32):
        x = static.nn.conv2d(x, filters, 3, padding=1, bias_attr=False)
        x = F.max_pool2d(static.nn.batch_norm(x, act="relu"), 2)
    logits = static.nn.fc(F.dropout(x, 0.2), 10)
    return F.cross_entropy(logits, label), static.accuracy(logits, label)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--show", action="store_true", help="print the training program")
    options = parser.parse_args()

    with np.load(DIGITS) as digits:
        images = digits["images"].reshape(-1, 1, 28, 28).astype("float32") / 255
        labels = digits["labels"].reshape(-1, 1).astype("int64")
    rng = np.random.default_rng(0)
    held_out, training = np.split(rng.permutation(len(images)), [1000])

    paddle.enable_static()
    paddle.seed(0)
    loss, accuracy = build()
    test_program = static.default_main_program().clone(for_test=True)
    schedule = paddle.optimizer.lr.ExponentialDecay(2e-3, gamma=0.6)
    paddle.optimizer.Adam(schedule).minimize(loss)
    if options.show:
        print(static.default_main_program())

    executor = static.Executor()
    executor.run(static.default_startup_program())
    for epoch in range(1, options.epochs + 1):
        losses = []
        for rows in rng.permutation(training).reshape(-1, 50):
            losses += executor.run(feed={"image": images[rows], "label": labels[rows]}, fetch_list=[loss])
        schedule.step()
        (share,) = executor.run(test_program, {"image": images[held_out], "label": labels[held_out]}, [accuracy])
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}, held-out accuracy {share:.1%}")


if __name__ == "__main__":
    main()
