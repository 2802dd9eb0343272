"""Each draw follows its law, and the stream behind them can be seeded, saved and compiled."""

import itertools
import pickle
import warnings

import numpy as np
import pytest
from scipy import stats

import sampan as paddle
from ops.harness import running

N = 20_000


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(5)
    with running("reference"):
        yield


def full(value, dtype="float32"):
    return paddle.full([N], value, dtype)


CONTINUOUS = {
    "gamma": (lambda: paddle.standard_gamma(full(0.4)), stats.gamma(0.4)),
    "log_normal": (lambda: paddle.log_normal(1.0, 0.5, [N]), stats.lognorm(0.5, scale=np.e)),
    "log_normal_": (lambda: full(0).log_normal_(0.0, 2.0), stats.lognorm(2)),
    "cauchy_": (lambda: full(0).cauchy_(1, 3), stats.cauchy(1, 3)),
    "geometric_": (lambda: full(0).geometric_(0.3), stats.expon(scale=-1 / np.log(0.7))),
    "exponential_": (lambda: full(0).exponential_(lambd=4.0), stats.expon(scale=0.25)),
    "gaussian": (lambda: paddle.tensor.random.gaussian([N], 2.0, 3.0, seed=9), stats.norm(2, 3)),
}
DISCRETE = {
    "poisson": (lambda: paddle.poisson(full(3.5)), stats.poisson(3.5)),
    "binomial": (lambda: paddle.binomial(full(9, "int32"), paddle.to_tensor(0.3)), stats.binom(9, 0.3)),
    "bernoulli": (lambda: paddle.bernoulli(full(0.2)), stats.bernoulli(0.2)),
    "random_": (lambda: full(0).random_(2, 7, generator=paddle.Generator()), stats.randint(2, 7)),
}


def assert_frequencies(draws, chances):
    found = np.bincount(np.asarray(draws, int).ravel(), minlength=len(chances)) / np.size(draws)
    np.testing.assert_allclose(found[: len(chances)], chances, atol=0.012)
    assert not found[: len(chances)][np.equal(chances, 0)].any()


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_laws(name):
    draw, law = CONTINUOUS[name]
    assert stats.kstest(draw().numpy(), law.cdf).statistic < 0.015


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_laws(name):
    draw, law = DISCRETE[name]
    assert_frequencies(draw().numpy(), law.pmf(np.arange(12)))


def test_multinomial_with_and_without_replacement():
    chances = np.array([0.5, 0, 0.3, 0.2])
    weights = paddle.to_tensor(chances * 1e308 * 3)  # whose total overflows
    assert_frequencies(paddle.multinomial(weights, N, True).numpy(), chances)
    pairs = paddle.multinomial(weights.tile([N, 1]), 2).numpy()
    law = [chances[a] * chances[b] / (1 - chances[a]) * (a != b) for a, b in itertools.product(range(4), repeat=2)]
    assert_frequencies(pairs @ [4, 1], law)


def test_randperm_reaches_every_order():
    assert {tuple(paddle.randperm(3).tolist()) for _ in range(60)} == set(itertools.permutations(range(3)))


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({}, [0, 0.5 / 0.7, 0, 0.2 / 0.7]),
        ({"mode": "non-truncated"}, [0, 0.5 / 0.8, 0, 0.3 / 0.8]),
        ({"threshold": paddle.to_tensor([0.4])}, [0, 1, 0, 0]),
        ({"threshold": paddle.to_tensor([0.9])}, [0, 1, 0, 0]),
        ({"topp_seed": paddle.arange(N)}, [0, 0.5 / 0.7, 0, 0.2 / 0.7]),
    ],
)
def test_top_p_sampling(options, law):
    x = paddle.to_tensor([[0.15, 0.5, 0.05, 0.3]]).tile([N, 1])
    chances, ids, _, top = x.top_p_sampling(full(0.7), k=2, return_top=True, **options)
    assert_frequencies(ids.numpy(), law)
    assert chances.equal_all(x.take_along_axis(ids, 1))
    assert top[0].tolist() == [1, 3]
    assert x.top_p_sampling(full(0.7), seed=0)[1].equal_all(x.top_p_sampling(full(0.7), seed=0)[1])


def every_draw(x):
    return [paddle.poisson(x * 9), paddle.standard_gamma(x), paddle.bernoulli(x), paddle.multinomial(x, 3)]


def test_a_saved_state_repeats_every_draw():
    generator, x = paddle.Generator("cpu"), paddle.rand([30])
    assert generator is paddle.manual_seed(7.9)
    assert generator.initial_seed() == 7
    state = pickle.dumps(generator.get_state())
    first, other = ([each.tolist() for each in every_draw(x)] + [generator.random()] for _ in range(2))
    generator.set_state(pickle.loads(state))
    assert [each.tolist() for each in every_draw(x)] + [generator.random()] == first
    assert all(a != b for a, b in zip(first, other))
    assert paddle.compat.seed() == generator.initial_seed() != 7


def test_a_compiled_function_draws_as_an_eager_one_and_keeps_its_checks():
    x, compiled = paddle.rand([30]), paddle.jit.to_static(every_draw)

    def run(function):
        paddle.seed(1)
        return [[each.tolist() for each in function(x)] for _ in range(4)]

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert run(compiled) == run(every_draw)
        with pytest.raises(IndexError, match="probability"):
            compiled(x + 1)
