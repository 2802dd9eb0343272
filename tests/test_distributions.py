"""Draws against their own moments, and the places where the recordings of Paddle cannot serve."""

import math

import numpy as np
import pytest
import scipy.stats

import sampan as paddle
from ops.harness import running
from sampan import distribution as D
from sampan import static, to_tensor

DRAWS = 20_000


@pytest.fixture(autouse=True)
def _seeded():
    paddle.seed(0)
    with running("reference"):
        yield


def pair(a, b):
    return to_tensor([a, b], "float64")


MAKERS = {
    "Bernoulli": lambda: D.Bernoulli(pair(0.2, 0.7)),
    "Beta": lambda: D.Beta(pair(0.3, 4), pair(2, 0.8)),
    "Binomial": lambda: D.Binomial(to_tensor([5, 40]), pair(0.2, 0.7)),
    "Chi2": lambda: D.Chi2(pair(1, 6)),
    "ContinuousBernoulli": lambda: D.ContinuousBernoulli(pair(0.1, 0.5)),
    "Dirichlet": lambda: D.Dirichlet(pair(0.5, 3)),
    "Exponential": lambda: D.Exponential(pair(0.5, 3)),
    "Gamma": lambda: D.Gamma(to_tensor(2.5, "float64"), pair(0.5, 3)),
    "Geometric": lambda: D.Geometric(pair(0.2, 0.7)),
    "Gumbel": lambda: D.Gumbel(pair(-1, 2), pair(0.5, 3)),
    "Laplace": lambda: D.Laplace(pair(-1, 2), pair(0.5, 3)),
    "LogNormal": lambda: D.LogNormal(pair(-1, 2), pair(0.2, 0.4)),
    "Multinomial": lambda: D.Multinomial(6, pair(1, 3)),
    "MultivariateNormal": lambda: D.MultivariateNormal(pair(-1, 2), precision_matrix=to_tensor([[2, 1.0], [1, 3]])),
    "Normal": lambda: D.Normal(pair(-1, 2), pair(0.5, 3)),
    "Poisson": lambda: D.Poisson(pair(0.5, 30)),
    "StudentT": lambda: D.StudentT(pair(8, 20), 1.0, 2.0),
}


def assert_mean(values, expected):
    values = np.asarray(values)
    assert (np.abs(values.mean(0) - np.asarray(expected)) <= 4.5 * values.std(0) / math.sqrt(len(values)) + 1e-6).all()


@pytest.mark.parametrize("name", MAKERS)
def test_draws_have_the_mean_variance_and_entropy(name):
    made = MAKERS[name]()
    draws = made.sample([DRAWS])
    assert_mean(draws, made.mean)
    assert_mean((draws - made.mean).square(), made.variance)
    assert_mean(-(made.log_pmf if name == "Geometric" else made.log_prob)(draws), made.entropy())


def test_draws_with_no_stated_moments():
    assert_mean(D.Cauchy(1.0, 2.0).sample([DRAWS]) < 3, 0.75)
    assert_mean(D.Uniform(1.0, 5.0).sample([DRAWS]) < 2, 0.25)
    assert_mean(D.Categorical(to_tensor([[1.0, 3], [4, 1]]).log()).sample([DRAWS]), [0.75, 0.2])
    assert_mean(D.Bernoulli(0.3).rsample([DRAWS], 0.1) > 0, 0.3)
    assert_mean((D.Normal(1j, 2.0).sample([DRAWS]) - 1j).abs().square(), 4)


@pytest.mark.parametrize("method", ["onion", "cvine"])
@pytest.mark.parametrize("dim", [2, 4])
def test_every_correlation_of_lkj_has_the_same_variance(method, dim):
    lower = D.LKJCholesky(dim, 0.7, method).sample([DRAWS])
    assert_mean((lower @ lower.mT).square(), np.where(np.eye(dim), 1, 1 / (2 * 0.7 + dim - 1)))


def test_tiny_concentrations_give_shares():
    made = D.Dirichlet(paddle.full([3], 1e-4))
    draws = made.sample([3000])
    assert_mean(draws, 1 / 3)
    assert (draws.max(-1) > 0.9).numpy().mean() > 0.99
    assert made.log_prob(draws).isfinite().all()


def test_reparameterised_draws_have_gradients_and_independent_noise():
    loc, scale = to_tensor(0.0, stop_gradient=False), to_tensor([1.0, 1.0], stop_gradient=False)
    draws = D.Normal(loc, scale).rsample([5])
    draws.sum().backward()
    assert float(loc.grad) == 10
    np.testing.assert_allclose(scale.grad.numpy(), draws.sum(0).numpy(), rtol=1e-5)
    assert (draws[:, 0] != draws[:, 1]).all()
    assert D.Laplace(loc, scale).sample().stop_gradient


@pytest.mark.parametrize("kind", [D.Normal, D.Uniform])
def test_a_seed_repeats_the_draws(kind):
    made = kind(0.0, 1.0)
    assert made.sample([3], 7).tolist() == made.sample([3], 7).tolist() != made.sample([3]).tolist()


def test_a_program_draws_anew_for_each_batch():
    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()):
            loc = static.data("loc", [None, 2])
            draws, executor = D.Normal(loc, paddle.ones([2])).sample([3]), static.Executor()
            first, second = (
                executor.run(feed={"loc": np.zeros((5, 2), "float32")}, fetch_list=[draws])[0] for _ in "ab"
            )
    finally:
        paddle.disable_static()
    assert first.shape == (3, 5, 2)
    assert (first != second).all()


def test_what_is_impossible_has_no_probability():
    values = to_tensor([-1.0, 0, 2, 5])
    np.testing.assert_allclose(D.Binomial(3, 0.4).prob(values), scipy.stats.binom(3, 0.4).pmf(values), atol=1e-6)
    assert D.Poisson(0.0).prob(values).tolist() == [0, 1, 0, 0]
    assert D.kl_divergence(D.Binomial(3, 0.4), D.Binomial(2, 0.4)) == math.inf
    assert float(D.Categorical(to_tensor([0, 0, -math.inf])).entropy()) == pytest.approx(math.log(2))


def test_the_entropy_of_a_coin_has_its_gradient():
    probs = to_tensor(0.2, stop_gradient=False)
    assert float(paddle.grad(D.Bernoulli(probs).entropy(), probs)[0]) == pytest.approx(math.log(4))


def test_a_constant_jacobian_counts_for_each_coordinate():
    base = D.Independent(D.Normal(paddle.zeros([3]), paddle.ones([3])), 1)
    doubled, x = D.AffineTransform(to_tensor(0.0), to_tensor(2.0))(base), [0.5, 1.0, -1.0]
    assert float(doubled.log_prob(to_tensor(x))) == pytest.approx(scipy.stats.norm(0, 2).logpdf(x).sum())


def test_a_chain_undoes_shapes_from_its_end():
    chain = D.ChainTransform([D.ReshapeTransform((2, 3), (6,)), D.StickBreakingTransform()])
    assert chain.inverse_shape(chain.forward_shape((4, 2, 3))) == (4, 2, 3)


class Waiting(D.ExponentialFamily):
    _mean_carrier_measure = 0

    def __init__(self, rate):
        self.rate = rate
        super().__init__(rate.shape)

    @property
    def _natural_parameters(self):
        return (-self.rate,)

    def _log_normalizer(self, x):
        return -paddle.log(-x)


def test_an_exponential_family_gets_its_entropy_and_divergence():
    rate, other = to_tensor([0.5, 3.0], stop_gradient=False), to_tensor([2.0, 1.0])
    found, expected = (
        paddle.stack([kind(rate).entropy(), D.kl_divergence(kind(rate), kind(other))])
        for kind in (Waiting, D.Exponential)
    )
    np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-5)
    np.testing.assert_allclose(*[paddle.grad(each.sum(), rate)[0].numpy() for each in (found, expected)], rtol=1e-5)


def test_the_nearest_rule_wins_and_a_tie_warns():
    class Own(D.Normal):
        pass

    own, plain = Own(0.0, 1.0), D.Normal(0.0, 1.0)
    assert D.kl_divergence(own, own) == 0
    D.register_kl(Own, D.Normal)(lambda p, q: "left")
    D.register_kl(D.Normal, Own)(lambda p, q: "right")
    assert [D.kl_divergence(own, plain), D.kl_divergence(plain, own)] == ["left", "right"]
    with pytest.warns(RuntimeWarning, match=r"register_kl\(Own, Own\)"):
        assert D.kl_divergence(own, own) == "left"


def test_a_transform_may_define_only_the_inverse_jacobian():
    class Cube(D.Transform):
        def _forward(self, x):
            return x**3

        def _inverse_log_det_jacobian(self, y):
            return -(3 * y ** (2 / 3)).log()

    assert float(Cube().forward_log_det_jacobian(to_tensor(2.0))) == pytest.approx(math.log(12))


def test_domains_test_whole_tensors():
    stack = D.StackTransform([D.SigmoidTransform(), D.ExpTransform()])
    assert stack._codomain.constraint(to_tensor([[0.5, 2], [-1, 2]])).tolist() == [[True, False], [False, True]]
    assert D.SoftmaxTransform()._codomain.constraint(to_tensor([[0.5, 0.5], [2, -1]])).tolist() == [True, False]
    assert D.SoftmaxTransform()._domain.constraint(to_tensor([[0, math.nan], [2, -1]])).tolist() == [False, True]


def test_a_covariance_must_be_a_tensor():
    with pytest.raises(TypeError, match="scale_tril must be a Tensor"):
        D.MultivariateNormal(paddle.zeros([2]), scale_tril=np.eye(2))
