"""Trains on the job's ranks, and holds the weights to those of one process that sees every rank's batches."""

import contextlib
import sys
import warnings

import numpy as np
import pytest
from common import assert_same_everywhere, data, weights

import sampan as paddle
from sampan import distributed as dist
from sampan import nn, static
from sampan._engine.autodiff.sparse import densified
from sampan.distributed import fleet
from sampan.distributed.fleet.utils import hybrid_parallel_util, recompute

warnings.filterwarnings("error", "to_static")
fleet.init(is_collective=True)
RANK, SIZE, STEPS = dist.get_rank(), dist.get_world_size(), 6


class Doubled(paddle.autograd.PyLayer):
    """Its backward starts a pass of its own, as hand-written recomputation does."""

    @staticmethod
    def forward(ctx, x, layer):
        ctx.x, ctx.layer = x.detach(), layer
        return layer(x) * 2

    @staticmethod
    def backward(ctx, dy):
        ctx.x.stop_gradient = False
        with paddle.enable_grad():
            paddle.autograd.backward(ctx.layer(ctx.x) * 2, dy)
        return ctx.x.grad


class Failing(paddle.autograd.PyLayer):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, dy: 1 / 0)


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2D(2, 3, 2)
        self.first, self.idle, self.late = nn.Linear(3, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.arms = nn.LayerList([nn.Linear(4, 4) for _ in range(3)])
        self.table, self.tied, self.spare = (nn.Embedding(9, 4, sparse=True) for _ in range(3))
        self.lone = self.create_parameter([], dtype="float64")
        self.again = self.first
        self.late.weight.stop_gradient = True

    def forward(self, x, route=None):
        h = paddle.tanh(self.first(self.conv(x).flatten(1)))
        return (h if route is None else route(self, h)).square().mean()


def ids(step, rank):
    return paddle.to_tensor(np.random.default_rng([step, rank]).integers(0, 9, 5))


def batch(step, rank):
    return data(step, rank, 5, 2, 2, 2)


# Each of these takes the model, wrapped or not, and accumulates the gradients of one rank's step.


def branches(model, step, rank):
    model(batch(step, rank), lambda net, h: net.arms[(step + rank) % 3 * (step % 2)](h)).backward()


def one_parameter_or_none(model, step, rank):
    loss, net = model(batch(step, rank)), getattr(model, "_layers", model)
    outside = paddle.to_tensor(1.0, stop_gradient=False) * 2
    [loss, net.lone * 3, net.lone, outside][(step + rank) % 4].backward()


def sparse(model, step, rank):
    def route(net, h):
        h = h + net.table(ids(step, rank)) if (step + rank) % 3 else h
        h = h + net.tied(ids(step + 1, rank))
        return paddle.matmul(h, net.tied.weight, transpose_y=True) if rank == step else h

    model(batch(step, rank), route).backward()


def several_forwards(model, step, rank):
    losses = [model(batch(step + 9 * at, rank), lambda net, h, at=at: net.arms[at % 3](h)) for at in range(1 + rank)]
    sum(losses).backward()


def two_backwards(model, step, rank):
    for loss in [model(batch(step + 9 * at, rank)) for at in range(2)]:
        loss.backward()


def no_sync(model, step, rank):
    with getattr(model, "no_sync", contextlib.nullcontext)():
        for at in range(rank):
            model(batch(step + 9 * at, rank), lambda net, h: net.arms[1](h) + net.table(ids(step, rank))).backward()
    model(batch(step, rank)).backward()


def by_hand(model, step, rank):
    with getattr(model, "no_sync", contextlib.nullcontext)():
        branches(model, step, rank)
    if isinstance(model, paddle.DataParallel):
        hybrid_parallel_util.fused_allreduce_gradients(model.parameters(), None)


def python_in_backward(model, step, rank):
    def route(net, h):
        h = Doubled.apply(h, net.arms[0]) if rank else h
        return net.arms[0](recompute(net.arms[1], h))

    model(batch(step, rank), route).backward()


def pass_in_a_hook(model, step, rank):
    def route(net, h):
        h.register_hook(lambda _: net.arms[2](data(step, rank, 2, 4)).sum().backward() if rank else None)
        return net.arms[2](h)

    model(batch(step, rank), route).backward()


def unfrozen(model, step, rank):
    getattr(model, "_layers", model).late.weight.stop_gradient = step < 2
    model(batch(step, rank), lambda net, h: net.late(h)).backward()


def evaluation_on_one_rank(model, step, rank):
    if rank == 0:
        model.eval()
        model(batch(0, 0))
        model.train()
    branches(model, step, rank)


def momentum(net):
    return paddle.optimizer.Momentum(0.05, parameters=net.parameters(), weight_decay=0.01)


def lazy_adam(net):
    return paddle.optimizer.Adam(0.01, epsilon=1e-3, parameters=net.parameters(), lazy_mode=True)


def clipped_adam(net):
    clip = nn.ClipGradByGlobalNorm(0.1)
    return paddle.optimizer.AdamW(0.01, epsilon=1e-3, parameters=net.parameters(), grad_clip=clip)


def seeded(make, seed):
    paddle.seed(seed)
    return make()


def alone(work, make_optimizer, clear, make=Net):
    net = seeded(make, 0)
    optimizer = make_optimizer(net)
    for parameter in net.parameters():
        frozen, parameter.stop_gradient = parameter.stop_gradient, False
        if not any(parameter is layer.weight for layer in net.sublayers() if isinstance(layer, nn.Embedding)):
            parameter.register_hook(lambda gradient: gradient / SIZE)
        parameter.stop_gradient = frozen
    for layer in net.sublayers():
        if isinstance(layer, nn.Embedding):  # a hook would make its gradient dense
            layer.register_forward_post_hook(lambda _, __, y: y / SIZE + (y - y / SIZE).detach())
    for step in range(STEPS):
        for rank in range(SIZE):
            work(net, step, rank)
        optimizer.step()
        clear(optimizer)
    return net


def compare(label, net, expected):
    np.testing.assert_allclose(weights(net), weights(expected), rtol=0, atol=1e-5, err_msg=label)
    assert_same_everywhere(weights(net))


def to_none(optimizer):
    optimizer.clear_grad(False)


def to_zero(optimizer):
    optimizer.clear_grad()


def never(_):
    pass


def untied(model, step, rank):
    model(batch(step, rank), lambda net, h: h + net.table(ids(step, rank)) if (step + rank) % 3 else h).backward()


def eagerly():
    works = [branches, one_parameter_or_none, untied, several_forwards, two_backwards, no_sync, by_hand]
    works += [python_in_backward, pass_in_a_hook, unfrozen, evaluation_on_one_rank]
    runs = [(work, momentum, to_none) for work in works]
    runs += [(branches, momentum, to_zero), (untied, momentum, never), (untied, lazy_adam, to_zero)]
    for number, (work, make_optimizer, clear) in enumerate(runs):
        net = seeded(Net, RANK)
        size = [1e-5, 25][number % 5 == 4]  # a bucket for each parameter, or one for all
        model = paddle.DataParallel(net, None, size, size, find_unused_parameters=bool(number % 2))
        untouched, optimizer = weights(net.idle), make_optimizer(net)
        for step in range(STEPS):
            work(model, step, RANK)
            optimizer.step()
            clear(optimizer)
        compare(work.__name__, net, alone(work, make_optimizer, clear))
        assert net.idle.weight.grad is None and net.spare.weight.grad is None
        np.testing.assert_array_equal(weights(net.idle), untouched)
    assert list(model.state_dict()) == list(net.state_dict())


def tied_tables():
    net, plain = seeded(Net, RANK), seeded(Net, 0)
    model = fleet.distributed_model(net)
    for step in range(SIZE + 1):
        sparse(model, step, RANK)
        for rank in range(SIZE):
            sparse(plain, step, rank)
        for name in ("tied", "table"):
            ours, total = (densified(getattr(each, name).weight._grad) for each in (net, plain))
            np.testing.assert_allclose(ours.numpy(), total.numpy() / SIZE, atol=1e-6)
        net.clear_gradients(False), plain.clear_gradients(False)


def buckets_leave_during_backward():
    net = seeded(Net, RANK)
    model, issued = paddle.DataParallel(net, None, 1e-5, 1e-5), []

    def count(_=None):
        issued.append(sum(model._reducer.channel.progress._issued.values()))

    def route(net, h):
        h.register_hook(count)
        return net.arms[0](h)

    loss = model(batch(0, RANK), route)
    count()
    loss.backward()
    assert issued[1] > issued[0]


def an_error_that_all_catch():
    def route(net, h):
        h.register_hook(lambda _: 1 / 0)
        return net.arms[0](h)

    def early(net, h):
        """It fails before any bucket has left."""
        return Failing.apply(h)

    net = seeded(Net, RANK)
    model, optimizer = paddle.DataParallel(net, None, 1e-5, 1e-5), momentum(net)
    for step in range(STEPS):
        with pytest.raises(ZeroDivisionError):
            model(batch(step, RANK), early if step == RANK else route).backward()
        branches(model, step, RANK)
        optimizer.step()
        optimizer.clear_grad(False)
    compare("caught", net, alone(branches, momentum, to_none))


class Gated(Net):
    def forward(self, x, arm):
        return super().forward(x, lambda net, h: net.arms[0](h) if arm > 0 else net.arms[1](h))


def arm_of(step, rank):
    """Ranks meet new branches at different steps, so some replay a graph while others record or give one up."""
    return paddle.to_tensor(int((step + rank * (step > 4)) % 3 == 0))


def compiled():
    global STEPS
    steps, STEPS = STEPS, 16
    expected = alone(
        lambda net, step, rank: net(batch(step, rank), arm_of(step, rank)).backward(), momentum, to_none, Gated
    )
    for what in ("inner", "wrapper", "loss", "step"):
        net = seeded(Gated, RANK)
        optimizer = momentum(net)
        model = paddle.DataParallel(paddle.jit.to_static(net) if what == "inner" else net)
        model = paddle.jit.to_static(model) if what == "wrapper" else model

        def loss_of(x, arm, model=model):
            return model(x, arm)

        def train(x, arm, loss_of=paddle.jit.to_static(loss_of) if what == "loss" else loss_of, optimizer=optimizer):  # noqa: B008
            loss = loss_of(x, arm)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad(False)
            total = loss.detach().clone()
            dist.all_reduce(total)
            return loss, total

        train = paddle.jit.to_static(train) if what == "step" else train
        for step in range(STEPS):
            loss, total = train(batch(step, RANK), arm_of(step, RANK))
            np.testing.assert_allclose(float(total), fleet.util.all_reduce(float(loss)), rtol=1e-5)
        compare(what, net, expected)
    assert train._compiled.replays > 4
    STEPS = steps


def compiled_guards():
    """One rank's graph is given up after its collectives, and the function then calls a compiled one."""

    @paddle.jit.to_static
    def inner(x):
        dist.all_reduce(y := x * 2)
        return y

    @paddle.jit.to_static
    def outer(x, bar):
        dist.all_reduce(y := inner(x) + x)
        return y * float(y.sum()) if y.sum() > bar else y

    for _ in range(4):
        inner(paddle.ones([2]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # reading a float keeps that branch eager
        for step in range(12):
            rare, total = RANK == 0 and step in (4, 6, 8, 10), SIZE * (2 * SIZE + 1) * (step + 1)
            found = outer(paddle.ones([2]) * (step + 1), paddle.to_tensor(0.0 if rare else 1e9))
            assert found.tolist() == [2 * total * total if rare else total] * 2


def compiled_halves():
    """Only one rank compiles its step. The bucket's size in float16 and in float32 lie on both sides of a limit."""
    net = paddle.amp.decorate(seeded(lambda: nn.Linear(300, 300, bias_attr=False), RANK), level="O2")
    model = paddle.DataParallel(net)

    def gradient(x):
        model(x).sum().backward()
        found = net.weight.grad.astype("float32")
        net.clear_gradients(False)
        return found

    gradient = paddle.jit.to_static(gradient) if RANK else gradient
    for step in range(4):
        assert_same_everywhere(gradient(data(step, RANK, 1, 300).astype("float16")).numpy())


def master_gradients():
    net = paddle.amp.decorate(seeded(lambda: nn.Linear(1, 1), RANK), level="O2", master_grad=True)
    model = paddle.DataParallel(net)
    for _ in range(2):  # the total is beyond float16
        model(paddle.full([1, 1], 40_000 - 32 * RANK, "float16")).backward()
    assert net.weight.grad.dtype == paddle.float32
    np.testing.assert_allclose(float(net.weight.grad), 80_000 - 32 * (SIZE - 1), rtol=1e-6)


def sharded():
    expected, net = alone(branches, clipped_adam, to_zero), seeded(Net, RANK)
    model, optimizer, _ = dist.sharding.group_sharded_parallel(net, clipped_adam(net), "os")
    for step in range(STEPS):
        branches(model, step, RANK)
        optimizer.step()
        optimizer.clear_grad()
        if step == 3:
            share = optimizer.state_dict()
            dist.sharding.save_group_sharded_model(model, "whole", optimizer)
            dist.barrier()
            whole = paddle.load("whole/model.pdopt")
            assert sum(fleet.util.all_gather(len(share))) == len(whole) > len(share)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # unused parameters have no state
                optimizer.set_state_dict(whole if RANK else share)
            assert optimizer.state_dict().keys() == share.keys()
    compare("sharded", net, expected)


def synchronized_batch_norm():
    def make():
        return nn.Sequential(nn.Conv2D(2, 3, 1), nn.BatchNorm2D(3), nn.Tanh(), nn.Conv2D(3, 1, 2))

    def rows(step, rank):
        return data(step, rank, (rank + 1) % 3, 2, 2, 2) + 3  # one rank may have none

    for compile_ in (lambda layer: layer, paddle.jit.to_static):
        plain, net = seeded(make, 0), nn.SyncBatchNorm.convert_sync_batchnorm(seeded(make, RANK))
        model, optimizers = paddle.DataParallel(compile_(net), None, 1e-5, 1e-5), [momentum(plain), momentum(net)]
        for step in range(STEPS):
            (plain(paddle.concat([rows(step, rank) for rank in range(SIZE)])).square().sum() / SIZE).backward()
            model(rows(step, RANK)).square().sum().backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.clear_grad()
        compare("SyncBatchNorm", net, plain)


def in_a_program():
    def train(seed, wrap, feed_of):
        paddle.seed(seed)
        with (
            static.program_guard(main := static.Program(), startup := static.Program()),
            static.scope_guard(static.Scope()),
        ):
            loss = static.nn.fc(static.nn.fc(static.data("x", [None, 4]), 5, activation="tanh"), 1).square().mean()
            wrap(paddle.optimizer.Momentum(0.1, grad_clip=nn.ClipGradByGlobalNorm(0.5))).minimize(loss)
            executor = static.Executor()
            executor.run(startup)
            for step in range(STEPS):
                found = executor.run(main, {"x": feed_of(step)}, main.all_parameters())
            if RANK == 0:  # it has no collective left
                executor.run(main.clone(for_test=True), {"x": feed_of(0)}, [loss])
            return np.concatenate([x.ravel() for x in found])

    feeds = [[data(step, rank, 3, 4).numpy() for rank in range(SIZE)] for step in range(STEPS)]
    paddle.enable_static()
    ours = train(RANK, fleet.distributed_optimizer, lambda step: feeds[step][RANK])
    np.testing.assert_allclose(
        ours, train(0, lambda optimizer: optimizer, lambda step: np.concatenate(feeds[step])), atol=1e-5
    )
    with static.program_guard(static.Program()):
        x, gathered = static.data("x", [None, 4]) * 1, []
        dist.all_gather(gathered, x)
        dist.all_reduce(x, dist.ReduceOp.MAX)
        dist.barrier()
        largest, *parts = static.Executor().run(feed={"x": feeds[0][RANK]}, fetch_list=[x, *gathered])
    paddle.disable_static()
    np.testing.assert_array_equal(parts, feeds[0])
    np.testing.assert_array_equal(largest, np.max(feeds[0], 0))
    assert_same_everywhere(ours)


EVERYTHING = [eagerly, tied_tables, buckets_leave_during_backward, an_error_that_all_catch, compiled, sharded]
EVERYTHING += [compiled_guards, compiled_halves, master_gradients]
for scenario in [globals()[name] for name in sys.argv[1:]] or [*EVERYTHING, synchronized_batch_norm, in_a_program]:
    scenario()
