import math

import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import updates

# Half-precision parameters take a float32 rate and state, which tests/optimizer covers.
WIDE = (dt.float32, dt.float64)
SMALL, LARGE = (3, 7), (129, 515)
RATE, COEFF = Numbers((), 0.01, 0.1), Numbers((), 0.1, 0.5)
POWER = Numbers((1,), 0.1, 0.8)


def positive(shape):
    return Numbers(shape, 0.5, 2)


def penalized(w, g, penalty, norm):
    return g if penalty is None else g + penalty * (np.sign(w) if norm == 1 else w)


def sgd(w, g, rate, master, penalty, *, norm):
    return w - rate * penalized(w, g, penalty, norm), None


def momentum(w, g, rate, master, penalty, v, *, norm, mu, nesterov, rescale):
    g = penalized(w, rescale * g, penalty, norm)
    v = mu * v + g
    return w - rate * (g + mu * v if nesterov else v), None, v


def adam(w, g, rate, master, penalty, m, v, peak, power1, power2, decay, *, norm, beta1, beta2, epsilon):
    g = penalized(w, g, penalty, norm)
    m, v = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g**2
    peak = None if peak is None else np.maximum(peak, v)
    step = m / (1 - power1[0]) / (np.sqrt((v if peak is None else peak) / (1 - power2[0])) + epsilon)
    kept = w if decay is None else w * (1 - rate * decay)
    return kept - rate * step, None, m, v, peak, power1 * beta1, power2 * beta2


def rmsprop(w, g, rate, master, penalty, v, square, mean, *, norm, rho, epsilon, mu):
    g = penalized(w, g, penalty, norm)
    square = rho * square + (1 - rho) * g**2
    mean = None if mean is None else rho * mean + (1 - rho) * g
    v = mu * v + rate * g / np.sqrt((square if mean is None else square - mean**2) + epsilon)
    return w - v, None, v, square, mean


def adagrad(w, g, rate, master, penalty, total, *, norm, epsilon):
    g = penalized(w, g, penalty, norm)
    return w - rate * g / (np.sqrt(total + g**2) + epsilon), None, total + g**2


def adadelta(w, g, rate, master, penalty, square, steps, *, norm, rho, epsilon):
    square = rho * square + (1 - rho) * g**2
    step = g * np.sqrt(steps + epsilon) / np.sqrt(square + epsilon)
    return w - rate * step, None, square, rho * steps + (1 - rho) * step**2


def moments(g, m, v, beta1, beta2):
    return beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g**2


def early_adam(w, g, rate, master, penalty, m, v, power1, power2, *, norm, beta1, beta2, epsilon, ahead):
    m, v = moments(g, m, v, beta1, beta2)
    step = m / (1 - power1[0] * beta1**ahead) * np.sqrt(1 - power2[0] * beta2**ahead) / (np.sqrt(v) + epsilon)
    return w - rate * step, None, m, v, power1 * beta1, power2 * beta2


def adamax(w, g, rate, master, penalty, m, peak, power, *, norm, beta1, beta2, epsilon):
    m, peak = beta1 * m + (1 - beta1) * g, np.maximum(abs(g), beta2 * peak + epsilon)
    return w - rate * m / peak / (1 - power[0]), None, m, peak, power * beta1


def lamb(w, g, rate, master, penalty, m, v, power1, power2, decay, *, norm, beta1, beta2, epsilon, always_adapt):
    m, v = moments(g, m, v, beta1, beta2)
    step = m / (1 - power1[0]) / (np.sqrt(v / (1 - power2[0])) + epsilon) + decay * w
    return w - rate * step * np.linalg.norm(w) / np.linalg.norm(step), None, m, v, power1 * beta1, power2 * beta2


def nadam(w, g, rate, master, penalty, m, v, base, power, product, *, norm, beta1, beta2, epsilon, momentum_decay):
    m, v = moments(g, m, v, beta1, beta2)
    mu, following = (beta1 * (1 - (base * 0.96**n) ** momentum_decay / 2) for n in (1, 2))
    ahead = following * m / (1 - product * mu * following) + (1 - mu) * g / (1 - product * mu)
    step = ahead / (np.sqrt(v / (1 - power * beta2)) + epsilon)
    return w - rate * step, None, m, v, base * 0.96, power * beta2, product * mu


def radam(w, g, rate, master, penalty, m, v, power1, power2, lag, *, norm, beta1, beta2, epsilon):
    (m, v), power1, power2 = moments(g, m, v, beta1, beta2), power1 * beta1, power2 * beta2
    lag, top = (lag * (beta2 - power2) + power2) / (1 - power2), 2 / (1 - beta2) - 1
    step, rho = m / (1 - power1), top - 2 * lag
    if rho > 5:
        step *= np.sqrt((1 - power2) * (rho - 4) * (rho - 2) * top / (top - 4) / (top - 2) / rho) / (v**0.5 + epsilon)
    return w - rate * step, None, m, v, power1, power2, lag


def asgd(w, g, rate, master, penalty, total, oldest, steps, *, norm, window):
    total = total - oldest + g
    return w - rate * total / min(int(steps[0]) + 1, window), None, total, g, steps + 1


def rprop(w, g, rate, master, penalty, last, sizes, *, norm, shrink, grow, low, high):
    sizes, g = np.clip(sizes * np.where(g * last > 0, grow, shrink), low, high), np.where(g * last < 0, 0, g)
    return w - np.sign(g) * sizes, None, g, sizes


def look_ahead(w, master, slow, steps, *, alpha, period):
    between = slow + alpha * (w - slow)
    return (w, None, slow) if steps[0] % period else (between, None, between)


def average_accumulates(w, recent, spilt, closed, count, old, steps, *, share, shortest, longest):
    if count[0] + 1 < max(shortest, min(longest, (steps[0] + 1) * share)):
        return recent + w, spilt, closed, count + 1, old, steps + 1
    return 0 * w, 0 * w, recent + w + spilt, 0 * count, count + 1, steps + 1


def add_to_norm(total, g, *, order):
    norm = np.linalg.norm(g.ravel(), order)
    return np.maximum(total, norm) if order == math.inf else total + (norm**order if order else norm != 0)


def clip_factor(total, limit, *, order, margin):
    norm = np.sqrt(total) if order == 2 else total
    return norm, np.minimum(limit / (norm + margin), 1)


def adam_call(shape, extras):
    penalty, peak, decay = (COEFF, positive(shape), COEFF) if extras else (None, None, None)
    inputs = (shape, shape, RATE, None, penalty, shape, positive(shape), peak, POWER, POWER, decay)
    return Call(*inputs, norm=2 if extras else 0, beta1=0.9, beta2=0.75, epsilon=0.01)


def rmsprop_call(shape, mean):
    return Call(shape, shape, RATE, None, None, shape, positive(shape), mean, norm=0, rho=0.75, epsilon=0.01, mu=0.5)


def step_calls(state, **attrs):
    """`state` gives the inputs that follow the usual five, for a shape."""
    return [Call(s, s, RATE, None, None, *state(s), norm=0, **attrs) for s in (SMALL, LARGE)]


def counted(number):
    return Fixed((1,), number + 1, low=number)


BETAS = {"beta1": 0.9, "beta2": 0.875, "epsilon": 0.01}


def case(op, calls, oracle, **options):
    return OpCase(op, calls, WIDE, oracle, order=0, **options)


CASES = [
    case(
        updates.sgd,
        [Call(SMALL, SMALL, RATE, None, COEFF, norm=1), Call(LARGE, LARGE, RATE, None, None, norm=0)],
        sgd,
        rejects=[(Call(SMALL, (7,), RATE, None, None, norm=0), ValueError, "another shape")],
    ),
    case(
        updates.momentum,
        [
            Call(SMALL, SMALL, RATE, None, COEFF, SMALL, norm=2, mu=0.9, nesterov=True, rescale=0.5),
            Call(LARGE, LARGE, RATE, None, None, LARGE, norm=0, mu=0.9, nesterov=False, rescale=1.0),
        ],
        momentum,
    ),
    case(updates.adam, [adam_call(SMALL, True), *(adam_call(s, False) for s in (LARGE, (), (1,), (0, 3)))], adam),
    case(updates.rmsprop, [rmsprop_call(SMALL, None), rmsprop_call(LARGE, Numbers(LARGE, -0.5, 0.5))], rmsprop),
    case(
        updates.adagrad,
        [Call(s, s, RATE, None, None, positive(s), norm=0, epsilon=0.01) for s in (SMALL, LARGE)],
        adagrad,
    ),
    case(updates.adadelta, step_calls(lambda s: (positive(s), positive(s)), rho=0.75, epsilon=0.01), adadelta),
    case(updates.early_adam, step_calls(lambda s: (s, positive(s), POWER, POWER), **BETAS, ahead=True), early_adam),
    case(updates.adamax, step_calls(lambda s: (s, positive(s), POWER), **BETAS), adamax),
    case(updates.lamb, step_calls(lambda s: (s, positive(s), POWER, POWER, COEFF), **BETAS, always_adapt=False), lamb),
    case(updates.nadam, step_calls(lambda s: (s, positive(s), *[POWER] * 3), **BETAS, momentum_decay=0.5), nadam),
    case(updates.radam, step_calls(lambda s: (s, positive(s), *[POWER] * 3), **BETAS), radam),
    case(updates.asgd, step_calls(lambda s: (s, s, Fixed((1,), 5)), window=3), asgd),
    case(updates.rprop, step_calls(lambda s: (s, positive(s)), shrink=0.5, grow=1.25, low=0.4, high=2.0), rprop),
    case(
        updates.look_ahead,
        [Call(s, None, s, counted(n), alpha=0.25, period=3) for s, n in ((SMALL, 6), (LARGE, 4))],
        look_ahead,
    ),
    case(
        updates.average_accumulates,
        [
            Call(s, s, s, s, counted(n), counted(2), counted(9), share=0.5, shortest=2, longest=8)
            for s, n in ((SMALL, 4), (LARGE, 3))
        ],
        average_accumulates,
    ),
    case(
        updates.add_to_norm,
        [Call(COEFF, s, order=order) for s, order in [(SMALL, 2), (LARGE, 2), ((), 1), (SMALL, 0), (SMALL, math.inf)]],
        add_to_norm,
    ),
    case(
        updates.clip_factor,
        [Call(positive(()), COEFF, order=2, margin=0.01), Call(COEFF, positive(()), order=1, margin=0)],
        clip_factor,
        specials=False,
    ),
    case(updates.scale_gradient, [Call(SMALL, COEFF), Call(LARGE, COEFF)], np.multiply),
    case(updates.clamp_gradient, [Call(s, Numbers((), -1, 0), COEFF) for s in (SMALL, LARGE)], np.clip),
]
