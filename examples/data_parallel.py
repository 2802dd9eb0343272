"""Trains a small network on the shipped digits, on several processes, and resumes from its checkpoint if restarted.

python -m paddle.distributed.launch --nproc_per_node 2 examples/data_parallel.py [--epochs 3] [--checkpoint FILE]
"""

import argparse
from pathlib import Path

import numpy as np

import paddle
import paddle.distributed as dist
from paddle import nn
from paddle.io import DataLoader, DistributedBatchSampler, TensorDataset

DIGITS = Path(__file__).parent / "data" / "mnist_5k.npz"


def network():
    stages = [
        nn.Sequential(nn.Conv2D(cin, cout, 3, padding=1), nn.SyncBatchNorm(cout), nn.ReLU(), nn.MaxPool2D(2))
        for cin, cout in ((1, 16), (16, 32))
    ]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


@paddle.no_grad()
def accuracy(model, images, labels):
    """Each rank scores its own share."""
    share = slice(dist.get_rank(), None, dist.get_world_size())
    model.eval()
    right = (model(images[share]).argmax(1) == labels[share]).sum()
    model.train()
    if dist.is_initialized():
        dist.all_reduce(right)
    return int(right) / len(labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--checkpoint", type=Path)
    options = parser.parse_args()

    with np.load(DIGITS) as digits:
        order = np.random.default_rng(0).permutation(len(digits["labels"]))
        images = paddle.to_tensor(digits["images"][order].reshape(-1, 1, 28, 28) / 255, "float32")
        labels = paddle.to_tensor(digits["labels"][order], "int64")
    training = TensorDataset([images[1000:], labels[1000:]])
    sampler = DistributedBatchSampler(training, batch_size=32, shuffle=True)

    dist.init_parallel_env()
    paddle.seed(0)
    model = paddle.DataParallel(network())
    optimizer = paddle.optimizer.Adam(1e-3, parameters=model.parameters())
    first = 0
    if options.checkpoint and options.checkpoint.exists():
        state = paddle.load(options.checkpoint)
        model.set_state_dict(state["model"])
        optimizer.set_state_dict(state["optimizer"])
        first = state["epochs"]

    for epoch in range(first, options.epochs):
        sampler.set_epoch(epoch)
        for x, y in DataLoader(training, batch_sampler=sampler):
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            optimizer.clear_grad()
        score = accuracy(model, images[:1000], labels[:1000])
        if dist.get_rank() == 0:
            print(f"epoch {epoch + 1}: accuracy {score:.1%} on {dist.get_world_size()} ranks")
            if options.checkpoint:
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epochs": epoch + 1}
                paddle.save(state, options.checkpoint)


if __name__ == "__main__":
    main()
