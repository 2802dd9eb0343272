"""Runs a scenario eagerly and compiled, and holds the two to the same observations."""

import random
import warnings

import numpy as np

import sampan as paddle
from sampan import nn

F = nn.functional


def data(seed, *shape):
    return paddle.to_tensor(np.random.default_rng(seed).standard_normal(shape or (6, 4)).astype("float32"))


def labels(seed, count=6):
    return paddle.to_tensor(np.random.default_rng(seed).integers(0, 3, count))


def network(*middle):
    return nn.Sequential(nn.Linear(4, 8), *middle, nn.Tanh(), nn.Linear(8, 3))


def replays(function):
    return (function.forward if isinstance(function, nn.Layer) else function)._compiled.replays


def snapshot(value):
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in snapshot(item)]
    return [(value.numpy(), value.stop_gradient) if isinstance(value, paddle.Tensor) else (value, None)]


def agree(scenario, at_least=1, warning=None):
    """`scenario(compile)` yields what it observes. It must use recordings, or else stay eager with one warning."""
    compiled, runs = [], []

    def compile_(function):
        compiled.append(paddle.jit.to_static(function))
        return compiled[-1]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for how in (lambda function: function, compile_):
            paddle.seed(0)
            np.random.seed(0)
            random.seed(0)
            runs.append([leaf for observed in scenario(how) for leaf in snapshot(observed)])
    assert len(runs[0]) == len(runs[1]) > 0
    for (expected, stops), (actual, also_stops) in zip(*runs):
        assert stops == also_stops
        assert (actual is None) == (expected is None)
        if expected is not None:
            np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)
    messages = [str(each.message) for each in caught]
    if warning:
        assert len(messages) == 1
        assert warning in messages[0]
        assert caught[0].filename == scenario.__code__.co_filename
    else:
        assert messages == [], messages
        assert sum(map(replays, compiled)) >= at_least


def training_step(net, optimizer):
    def step(x, y):
        loss = F.cross_entropy(net(x), y)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return step
