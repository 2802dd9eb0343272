"""Saved optimizer state finds its parameters again, or is refused whole."""

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.optimizer import SGD, Adam, Momentum, lr

BATCHES = np.random.default_rng(0).normal(size=(4, 5, 3)).astype("float32")


def build(depth=3, width=3, frozen=()):
    net = nn.Sequential(
        nn.Linear(3, width), nn.BatchNorm1D(width), *[nn.Linear(width, width) for _ in range(depth - 1)]
    )
    for index in frozen:
        for param in net[index].parameters():
            param.stop_gradient = True
    return net


def adam(net, **options):
    return Adam(lr.ExponentialDecay(0.1, 0.5), parameters=net.parameters(), **options)


def train(net, optimizer, batches):
    for batch in batches:
        ((net(paddle.to_tensor(batch).astype(net.parameters()[0].dtype)) - 1) ** 2).mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        if isinstance(optimizer._learning_rate, lr.LRScheduler):
            optimizer._learning_rate.step()
    return [param.astype("float32").tolist() for param in net.parameters()]


def trained(make_net=build, make_optimizer=adam):
    net = make_net()
    optimizer = make_optimizer(net)
    train(net, optimizer, BATCHES[:2])
    return net, optimizer


def snapshot(optimizer):
    return {key: value if isinstance(value, dict) else value.tolist() for key, value in optimizer.state_dict().items()}


class Branchy(nn.Layer):
    def __init__(self, widths=(3, 7)):
        super().__init__()
        self.branches = nn.LayerList([nn.Linear(3, width) for width in widths])

    def forward(self, x):
        return self.branches[1](x)


def in_groups(net):
    params = net.parameters()
    return Momentum(0.1, parameters=[{"params": params[4:], "momentum": 0.5}, {"params": params[:4]}])


def in_bfloat16():
    net = nn.Linear(3, 2)
    net.to(dtype="bfloat16")
    return net


@pytest.mark.parametrize(
    ("make_net", "make_optimizer"),
    [
        (lambda: build(depth=12), adam),  # linear_10 sorts before linear_9 as text
        (lambda: build(frozen=[2]), lambda net: adam(net, amsgrad=True)),
        (build, in_groups),
        (in_bfloat16, lambda net: adam(net, multi_precision=True)),
        (in_bfloat16, lambda net: SGD(0.01, net.parameters(), multi_precision=True)),
        pytest.param(Branchy, adam, marks=pytest.mark.filterwarnings("ignore:.*start anew")),
    ],
)
def test_a_rebuilt_model_resumes_to_the_bit(make_net, make_optimizer, tmp_path):
    net, optimizer = trained(make_net, make_optimizer)
    paddle.save(net.state_dict(), str(tmp_path / "run.pdparams"))
    paddle.save(optimizer.state_dict(), str(tmp_path / "run.pdopt"))
    rebuilt = make_net()
    resumed = make_optimizer(rebuilt)
    resumed.set_state_dict(paddle.load(str(tmp_path / "run.pdopt")))
    rebuilt.set_state_dict(paddle.load(str(tmp_path / "run.pdparams")))
    assert rebuilt.parameters()[0].name != net.parameters()[0].name
    assert train(rebuilt, resumed, BATCHES[2:]) == train(net, optimizer, BATCHES[2:])


def test_the_state_is_copied():
    net, optimizer = trained()
    before = snapshot(optimizer)
    other = adam(net)
    other.set_state_dict(optimizer.state_dict())
    assert snapshot(other) == before
    train(net, other, BATCHES[:1])
    assert snapshot(optimizer) == before
    optimizer.set_state_dict(optimizer.state_dict())
    assert snapshot(optimizer) == before


def without(suffix):
    return {key: value for key, value in trained()[1].state_dict().items() if not key.endswith(suffix)}


@pytest.mark.parametrize(
    ("make_state", "pattern"),
    [
        (lambda: trained(lambda: build(width=4))[1].state_dict(), "has shape"),
        (lambda: trained(lambda: build(depth=4))[1].state_dict(), "no telling"),
        (lambda: trained(lambda: build(depth=2))[1].state_dict(), "no telling"),
        (lambda: trained(build, lambda net: adam(net, amsgrad=True))[1].state_dict(), "moment2_max"),
        (lambda: trained(build, in_groups)[1].state_dict() | {"LR_Scheduler": {}}, "velocity"),
        (lambda: without("moment2_0"), "needs"),
        (lambda: without("_0"), "has updated"),
        (lambda: without("LR_Scheduler"), "LR_Scheduler"),
        (lambda: without("LR_Scheduler") | {"LR_Scheduler": {"last_epoch": 9}}, "last_lr"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(make_state, pattern):
    net, optimizer = trained()
    train(net, optimizer, BATCHES[:1])
    before = snapshot(optimizer)
    with pytest.raises((ValueError, RuntimeError), match=pattern):
        optimizer.set_state_dict(make_state())
    assert snapshot(optimizer) == before


def test_a_state_that_two_layers_could_own_is_refused():
    state = trained(lambda: Branchy((3, 3)))[1].state_dict()
    with pytest.raises(AssertionError, match="no telling"):
        adam(Branchy((3, 3))).set_state_dict(state)


def test_a_partial_fit_by_name_warns():
    net, optimizer = trained()
    part = adam(net[0])
    with pytest.warns(UserWarning, match="has no parameters"):
        part.set_state_dict(optimizer.state_dict())
    with pytest.warns(UserWarning, match="start anew"):
        adam(net).set_state_dict(part.state_dict())


def test_parameters_with_one_name_train_apart_but_cannot_be_saved():
    net = build()
    net[2].weight.name = net[0].weight.name
    optimizer = adam(net)
    train(net, optimizer, BATCHES[:1])
    with pytest.raises(ValueError, match="two parameters"):
        optimizer.state_dict()


def test_accumulators_are_listed_in_static_mode():
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program(), paddle.static.Program()):
            layer, optimizer = nn.Linear(3, 1), Momentum()
            optimizer.minimize(layer(paddle.static.data("x", [5, 3])).mean())
            names = optimizer.get_opti_var_name_list()
    finally:
        paddle.disable_static()
    assert sorted(names) == sorted(f"{param.name}_velocity_0" for param in layer.parameters())
    assert all(map(program.global_block().has_var, names))


def test_a_partial_state_warns_at_the_users_line():
    with pytest.warns(UserWarning, match="start anew") as caught:
        Momentum(parameters=nn.Linear(3, 1).parameters()).set_state_dict({})
    assert caught[0].filename == __file__
