"""Derivatives of a call, by the framework and by finite differences."""

import numpy as np

import sampan as paddle
from faults.calls import leaves_of, weights_like


def _weights(result, phase):
    weights = weights_like(result.shape, phase)
    return weights + 1j * weights_like(result.shape, phase + 1) if result.is_complex() else weights


def dot(a, b):
    return float(np.sum(np.conj(a) * b).real)


def pulled_back(results, seeds, leaves, **options):
    pairs = [(result, seed) for result, seed in zip(results, seeds) if result is not None and not result.stop_gradient]
    if not pairs:
        return [None] * len(leaves)
    roots, seeds = zip(*pairs)
    return paddle.grad(list(roots), leaves, list(seeds), allow_unused=True, **options)


def arrays_of(gradients):
    return [None if gradient is None else gradient.numpy() for gradient in gradients]


class Slopes:
    """A call's results, weighted and summed, at one point."""

    def __init__(self, call, arrays):
        self.call, self.arrays, self.leaves = call, arrays, leaves_of(arrays)
        results = call(self.leaves)
        self.weights = [_weights(y, at) * (not y.stop_gradient) for at, y in enumerate(results)]
        self.seeds = [paddle.to_tensor(w, y.dtype, stop_gradient=False) for w, y in zip(self.weights, results)]
        self.gradients = pulled_back(results, self.seeds, self.leaves, create_graph=True)
        self.results = arrays_of(results)

    def moved(self, direction, step):
        return [array + step * way for array, way in zip(self.arrays, direction)]

    def rise(self, direction, step):
        """The change in the weighted sum, per unit of step."""
        results = self.call.values(self.moved(direction, step))
        if [y.shape for y in results] != [y.shape for y in self.results]:
            return np.nan
        return sum(dot(w, y - old) for w, y, old in zip(self.weights, results, self.results)) / step

    def gradients_at(self, direction, step):
        leaves = leaves_of(self.moved(direction, step))
        return arrays_of(pulled_back(self.call(leaves), [seed.detach() for seed in self.seeds], leaves))

    def second(self, direction):
        """The Hessian times a direction, and the derivative of each result in that direction."""
        ways = [paddle.to_tensor(way, leaf.dtype) for way, leaf in zip(direction, self.leaves)]
        found = arrays_of(pulled_back(self.gradients, ways, self.leaves + self.seeds, retain_graph=True))
        return found[: len(ways)], found[len(ways) :]

    def direction(self):
        """One that moves every input that has a gradient."""
        return [_weights(x, 0.4 + at) * (g is not None) for at, (x, g) in enumerate(zip(self.leaves, self.gradients))]
