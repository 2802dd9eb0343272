"""Gradients, histories and writes that cross the edge of a compiled function."""

import gc
import weakref

import numpy as np
import pytest

import sampan as paddle
from jit.agreement import agree, data, labels, network, training_step
from sampan import nn

F = nn.functional


def leaf(seed, *shape):
    return data(seed, *shape).requires_grad_()


@pytest.mark.parametrize("view", [lambda h: h, lambda h: h.reshape([6, 2, 4]), lambda h: h.split(2, axis=1)[1]])
def test_gradients_pass_through_a_returned_intermediate(view):
    def scenario(compile_):
        net = network()

        @compile_
        def function(x):
            features = view(net[0](x))
            return features.tanh().sum(1) * x[:, :1].sum(), features

        for number in range(5):
            y, features = function(leaf(number))
            (slope,) = paddle.grad(y, features, create_graph=True)
            features.retain_grads()
            features.register_hook(lambda gradient: gradient * 2)
            (y.sum() + slope.square().sum()).backward()
            yield slope, features.grad, net[0].weight.grad

    agree(scenario, at_least=3)


def test_unrelated_results_go_backward_in_turn():
    def scenario(compile_):
        nets = network(), network()
        optimizers = [paddle.optimizer.SGD(0.1, net.parameters()) for net in nets]
        function = compile_(lambda x: [net(x).square().mean() for net in nets])
        for number in range(5):
            for loss, optimizer in zip(function(data(number)), optimizers):
                loss.backward()
                optimizer.step()
            yield [net.parameters() for net in nets]

    agree(scenario, at_least=3)


def test_adversarial_training_with_groups_tied_weights_and_an_average():
    def scenario(compile_):
        maker, critic = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), network()
        maker[2].weight = maker[0].weight
        groups = [{"params": critic[0].parameters(), "learning_rate": 0.5}, {"params": critic[2].parameters()}]
        first, second = paddle.optimizer.Adam(0.01, parameters=groups), paddle.optimizer.SGD(0.1, maker.parameters())
        average = [p.detach().clone() for p in maker.parameters()]

        @compile_
        def step(x):
            fake = maker(paddle.randn([6, 4]))
            first.clear_grad()
            (critic(fake.detach()).mean() - critic(x).mean()).backward()
            first.step()
            for p in critic.parameters():
                p.stop_gradient = True
            second.clear_grad()
            (loss := -critic(fake).mean()).backward()
            second.step()
            for p in critic.parameters():
                p.stop_gradient = False
            for kept, p in zip(average, maker.parameters()):
                kept.set_value(0.9 * kept + 0.1 * p)
            return loss, fake

        for number in range(16):
            yield step(data(number)), average, critic.parameters()
            if number == 7:
                first._param_groups[0]["beta1"] = 0.5

    agree(scenario, at_least=8)


def by_hand(net):
    for p in net.parameters():
        p.data.subtract_(0.1 * p.grad)


EDITS = {
    "scale": lambda net: net[0].weight.grad.scale_(0.5),
    "assign": lambda net: setattr(net[0].bias, "grad", net[0].bias.grad.sign()),
    "norm": lambda net: paddle.stack([p.grad.norm() for p in net.parameters()]).sum(),
    "clip by norm": lambda net: nn.utils.clip_grad_norm_(net.parameters(), 0.1, error_if_nonfinite=True),
    "clip by value": lambda net: nn.utils.clip_grad_value_(net.parameters(), 0.01),
    "update by hand": by_hand,
}


@pytest.mark.parametrize("edit", EDITS)
def test_gradients_that_a_step_reads_or_edits(edit):
    def scenario(compile_):
        net = network()
        clip = nn.ClipGradByGlobalNorm(1e-3, auto_skip_clip=True)
        optimizer = paddle.optimizer.SGD(0.1, net.parameters(), grad_clip=clip)

        @compile_
        def step(x, y):
            F.cross_entropy(net(x), y).backward()
            seen = EDITS[edit](net)
            optimizer.step()
            optimizer.clear_grad()
            return seen

        for number in range(8):
            yield step(data(number), labels(number)), net.parameters()

    agree(scenario, at_least=4)


def retaining(x, _):
    (h := x * 2).retain_grads()
    h.square().sum().backward()
    return h


def catching(x, _):
    try:
        return x.gather((x[0, :1] > 0).astype("int64") * 9)
    except IndexError:
        return x


CROSSINGS = {
    "through history from before": lambda x, w: paddle.grad((x * w).sum(), w)[0],
    "backward through history": lambda x, _: x.backward(),
    "history, hooks or attributes": lambda x, _: x.register_hook(lambda gradient: gradient * 2) and x * 2,
    "changes the history": lambda x, _: x.detach_() * 2,
    "gave a gradient": lambda x, w: retaining(w, x),
    "catches an error": catching,
}


@pytest.mark.parametrize("cause", CROSSINGS)
def test_what_reaches_outside_stays_eager(cause):
    def scenario(compile_):
        function = compile_(CROSSINGS[cause])
        for number in range(8):
            w = leaf(0)
            x = w + (9.0 if number < 6 else -9.0)
            y = function(x, w)
            if cause == "history, hooks or attributes":
                y.backward()
            yield y, w.grad, x, y.grad if cause == "gave a gradient" else None

    agree(scenario, warning=cause)


def test_history_from_outside_that_is_not_crossed():
    def scenario(compile_):
        net = network()
        slope = compile_(lambda x: paddle.grad(net(x).sum(), x, create_graph=True)[0])
        critic = compile_(lambda x: net(x.detach()).sum().backward())
        for number in range(6):
            x = (w := leaf(number)).sin()
            critic(x)
            slope(x).square().sum().backward()
            yield w.grad, net[0].weight.grad

    agree(scenario, at_least=6)


@pytest.mark.parametrize("count", [6, 12])
@pytest.mark.parametrize("padding", [None, 0])
def test_sparse_embeddings(count, padding):
    def scenario(compile_):
        table = nn.Embedding(3, 3, padding_idx=padding, sparse=True)
        optimizer = paddle.optimizer.Adam(0.1, parameters=table.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.1))
        step = compile_(training_step(table, optimizer))
        for number in range(8):
            yield step(labels(number, count), labels(number + 9, count)), table.weight

    agree(scenario, at_least=0, warning="reads the values" if count > 8 else None)  # a few rows count as a branch


@pytest.mark.parametrize("whole", [False, True])
def test_lstm_and_attention(whole):
    def scenario(compile_):
        lstm = nn.LSTM(4, 4, direction="bidirect")

        def forward(x):
            y, (h, _) = lstm(x)
            q = y.reshape([2, 3, 2, 4])
            return F.scaled_dot_product_attention(q, q, q, is_causal=True).square().mean() + h.mean(), y

        inner = forward if whole else compile_(forward)
        step = (compile_ if whole else lambda function: function)(lambda x: inner(x)[0].backward())
        for number in range(7):
            step(data(number, 2, 3, 4))
            yield [p.grad for p in lstm.parameters()]

    agree(scenario, at_least=3)


def test_ordinary_idioms_compile():
    def scenario(compile_):
        @compile_
        def function(x, y):
            hot = paddle.zeros([6, 3])
            hot[paddle.arange(6), y] = 1.0
            h = (x[:, :3] * hot).unsqueeze_(0).flatten_(1).tanh()
            return h if x.mean() else -h

        for number in range(6):
            (result := function(x := leaf(number), labels(number))).sum().backward()
            yield result, x.grad

    agree(scenario, at_least=4)


def test_a_recording_keeps_no_batch_or_result_alive():
    net = paddle.jit.to_static(network())
    references = []
    for number in range(6):
        y = net(x := leaf(number))
        references += [weakref.ref(x), weakref.ref(y)]
    np.testing.assert_allclose(y.numpy(), net.forward.dygraph_function(x).numpy(), rtol=1e-5)
    del x, y
    gc.collect()
    assert [reference() for reference in references] == [None] * 12
