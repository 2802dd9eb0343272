"""A physics-informed network learns a damped oscillator from its equation alone, and is plotted against the solution.

    u'' + 2 d u' + w^2 u = 0,   u(0) = 1,   u'(0) = 0

The loss holds second derivatives, so each step takes third ones. The whole step is compiled as one graph.
Usage: pip install ".[examples]" && python examples/oscillator.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange

import paddle
from paddle import nn

DAMPING, FREQUENCY, STEPS = 2.0, 12.0, 6000


def exact(t):
    damped = np.sqrt(FREQUENCY**2 - DAMPING**2)
    return np.exp(-DAMPING * t) * (np.cos(damped * t) + DAMPING / damped * np.sin(damped * t))


class Solution(nn.Layer):
    def __init__(self, width=32):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(1, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, t):
        # This form meets both initial conditions, whatever the network gives.
        return 1 + paddle.tanh(4 * t) ** 2 * self.body(8 * t - 4)


def main(picture="oscillator.png"):
    paddle.seed(0)
    model = Solution()
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.01, STEPS)
    optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters())

    @paddle.jit.to_static
    def step():
        t = paddle.rand([256, 1])
        t.stop_gradient = False
        u = model(t)
        (velocity,) = paddle.grad(u, t, create_graph=True)
        (acceleration,) = paddle.grad(velocity, t, create_graph=True)
        loss = ((acceleration + 2 * DAMPING * velocity) / FREQUENCY**2 + u).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    for number in (progress := trange(STEPS, desc="training")):
        loss = step()
        schedule.step()
        if number % 100 == 0:
            progress.set_postfix(loss=f"{loss.item():.1e}")

    t = np.linspace(0, 1, 300, dtype="float32")
    learned = model(paddle.to_tensor(t[:, None])).numpy()[:, 0]
    error = np.abs(learned - exact(t)).max()
    figure = Figure(figsize=(7, 4), layout="tight")
    axes = figure.subplots()
    axes.plot(t, exact(t), color="0.75", linewidth=5, label="exact")
    axes.plot(t, learned, "--", label="learned")
    axes.set(xlabel="t", ylabel="u", title=f"A damped oscillator: largest error {error:.1e}")
    axes.legend()
    figure.savefig(picture, dpi=120)
    print(f"Largest error {error:.1e}. The plot is in {picture}.")
    if error > 0.02:
        sys.exit("The network did not converge.")


if __name__ == "__main__":
    main(*sys.argv[1:])
