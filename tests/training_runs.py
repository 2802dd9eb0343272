"""Small whole training runs. As a script, it saves each one's losses and final weights to the .npz file named."""

import sys

import numpy as np

import sampan as paddle
from sampan import nn
from sampan.nn import functional as F


def mlp(rng):
    """Which of ten random directions an input points along most. Large enough to be split among threads."""
    x = rng.normal(size=(256, 96)).astype("float32")
    labels = paddle.to_tensor((x @ rng.normal(size=(96, 10))).argmax(1))
    net = nn.Sequential(nn.Linear(96, 400), nn.ReLU(), nn.Dropout(0.1), nn.Linear(400, 10))
    optimizer = paddle.optimizer.Adam(0.005, parameters=net.parameters(), weight_decay=1e-4)
    return net, optimizer, lambda: F.cross_entropy(net(paddle.to_tensor(x)), labels)


def cnn(rng):
    """Whether the stripes in a noisy image run across or down."""
    labels = rng.integers(0, 2, 32)
    stripes = np.tile(np.arange(16) % 2, (16, 1))
    images = np.stack([stripes, stripes.T])[labels, None] + rng.normal(0, 0.5, (32, 3, 16, 16))
    net = nn.Sequential(
        *(nn.Conv2D(3, 16, 3, padding=1, bias_attr=False), nn.BatchNorm2D(16), nn.ReLU(), nn.MaxPool2D(2)),
        *(nn.Conv2D(16, 16, 3, groups=16), nn.ReLU(), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(16, 2)),
    )
    optimizer = paddle.optimizer.Momentum(0.05, 0.8, net.parameters(), use_nesterov=True)
    return net, optimizer, lambda: F.cross_entropy(net(paddle.to_tensor(images, "float32")), paddle.to_tensor(labels))


class Block(nn.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm, self.projections = nn.LayerNorm(width), nn.LayerList([nn.Linear(width, width) for _ in "qkv"])
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 64), nn.GELU(), nn.Linear(64, width))

    def forward(self, x):
        q, k, v = (project(self.norm(x)).reshape([0, 0, self.heads, -1]) for project in self.projections)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
        return x + self.feed(x)


def transformer(rng):
    """Every position must name the first token, which only attention can bring to it."""
    tokens = rng.integers(0, 8, (32, 24))
    labels = paddle.to_tensor(np.repeat(tokens[:, 0], 24))
    marked = paddle.to_tensor(tokens + 8 * (np.arange(24) == 0))
    net = nn.Sequential(nn.Embedding(16, 32), Block(32, 4), nn.Linear(32, 8))
    rate = paddle.optimizer.lr.CosineAnnealingDecay(0.02, 60)
    optimizer = paddle.optimizer.AdamW(rate, parameters=net.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))

    def loss():
        rate.step()
        return F.cross_entropy(net(marked).reshape([-1, 8]), labels)

    return net, optimizer, loss


def lstm(rng):
    """Every position must name the token before it."""
    tokens = rng.integers(0, 6, (32, 10))
    embed, recur, read = layers = nn.LayerList([nn.Embedding(6, 16, sparse=True), nn.LSTM(16, 48), nn.Linear(48, 6)])

    def loss():
        states, _ = recur(embed(paddle.to_tensor(tokens)))
        return F.cross_entropy(read(states[:, 1:]).reshape([-1, 6]), paddle.to_tensor(tokens[:, :-1].ravel()))

    return layers, paddle.optimizer.Adam(0.04, parameters=layers.parameters(), lazy_mode=True), loss


def physics(rng):
    """Solves u'' = u - 1 on [-1, 1] with u = 0 at both ends, which takes third derivatives of the network."""
    points = rng.uniform(-1, 1, (512, 1)).astype("float32")
    net = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))

    def loss():
        x = paddle.to_tensor(points, stop_gradient=False)
        u = (1 - x * x) * net(x)
        (slope,) = paddle.grad(u, x, create_graph=True)
        (bend,) = paddle.grad(slope, x, create_graph=True)
        return ((bend - u + 1) ** 2).mean()

    return net, paddle.optimizer.Adam(0.005, 0.7, parameters=net.parameters()), loss


RUNS = {run.__name__: run for run in (mlp, cnn, transformer, lstm, physics)}


def start(name):
    paddle.seed(1)
    return RUNS[name](np.random.default_rng(1))


def train(optimizer, loss_of, steps):
    losses = []
    for _ in range(steps):
        loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(float(loss))
    return np.array(losses)


def weights(net):
    return np.concatenate([tensor.numpy().ravel() for tensor in net.state_dict().values()])


if __name__ == "__main__":
    results = {}
    for name in RUNS:
        net, optimizer, loss_of = start(name)
        results |= {f"{name} losses": train(optimizer, loss_of, 40), f"{name} weights": weights(net)}
    np.savez(sys.argv[1], **results)
