"""What Paddle's CPU build cannot vouch for, the rest of the interface, and bad input."""

import copy
import tracemalloc

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.optimizer import SGD, Adagrad, Adam, AdamW, Momentum, Optimizer, RMSProp, lr
from sampan.regularizer import WeightDecayRegularizer


def weight(values=(1.0, -2.0), dtype="float32"):
    return paddle.to_tensor(np.asarray(values, "float32"), dtype, stop_gradient=False)


def descend(w, optimizer, steps=1, slope=1.0):
    for _ in range(steps):
        (w * slope).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    return w.astype("float32").numpy()


def look_up(table, optimizer, batches, sparse=True):
    for ids in batches:
        (nn.functional.embedding(paddle.to_tensor(ids, "int64"), table, sparse=sparse) * 2).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    return table.numpy()


def test_rescale_grad_scales_the_gradient_but_not_the_decay():
    w = weight()
    optimizer = Momentum(0.1, parameters=[w], weight_decay=0.5, rescale_grad=0.25)
    np.testing.assert_allclose(descend(w, optimizer), [1 - 0.1 * 0.75, -2 + 0.1 * 0.75], rtol=1e-6)


def test_lr_ratio_scales_the_step_and_the_decay():
    a, b = weight(), weight()
    scaled = descend(a, AdamW(0.1, parameters=[a], weight_decay=0.5, lr_ratio=lambda _: 0.5), 3)
    np.testing.assert_array_equal(scaled, descend(b, AdamW(0.05, parameters=[b], weight_decay=0.5), 3))


def test_tensor_betas_are_corrected_for_and_read_at_each_step():
    w, beta1 = weight(), paddle.to_tensor([0.5])
    optimizer = Adam(0.1, beta1, paddle.to_tensor(0.75), parameters=[w])
    np.testing.assert_allclose(descend(w, optimizer), [0.9, -2.1], rtol=1e-6)
    beta1.set_value(np.zeros(1, "float32"))
    descend(w, optimizer, slope=3.0)
    np.testing.assert_array_equal(optimizer.state_dict()[f"{w.name}_moment1_0"].numpy(), [3, 3])


def test_a_groups_decay_can_follow_a_schedule():
    w = weight()
    optimizer = AdamW(0.1, parameters=[{"params": w, "weight_decay": 0.0}])
    np.testing.assert_array_equal(descend(w, optimizer, slope=0.0), [1, -2])
    optimizer._param_groups[0]["weight_decay"] = 5.0
    np.testing.assert_allclose(descend(w, optimizer, slope=0.0), [0.5, -1])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("kind", [SGD, Momentum, AdamW])
def test_master_weights_keep_steps_that_halves_would_lose(kind, dtype):
    exact, half = weight(), weight(dtype=dtype)
    expected = descend(exact, kind(1e-4, parameters=[exact]), 50)
    optimizer = kind(1e-4, parameters=[half], multi_precision=True)
    rounded = descend(half, optimizer, 50)
    state = optimizer.state_dict()
    np.testing.assert_allclose(state.pop("master_weights")[half.name].numpy(), expected, rtol=1e-6)
    np.testing.assert_array_equal(rounded, exact.astype(dtype).astype("float32").numpy())
    assert rounded[0] < 1
    assert all(key.startswith(f"{half.name}_fp32_master_0_") for key in state)


@pytest.mark.parametrize(("low", "dtype"), [(False, paddle.float32), (True, paddle.bfloat16)])
def test_moments_of_half_parameters(low, dtype):
    w = weight(dtype="bfloat16")
    optimizer = AdamW(0.25, parameters=[w], weight_decay=0, use_lowprecision_moment=low)
    np.testing.assert_allclose(descend(w, optimizer, 2), [0.5, -2.5], rtol=1e-2)
    assert optimizer.state_dict()[f"{w.name}_moment2_0"].dtype == dtype


@pytest.mark.parametrize("kind", [Momentum, Adam, RMSProp])
def test_idle_moments_reach_zero_and_do_not_linger_as_denormals(kind):
    w = weight()
    optimizer = kind(0.1, 0.6, parameters=[w])
    descend(w, optimizer)
    descend(w, optimizer, 250, slope=0.0)
    for tensor in optimizer.state_dict().values():
        assert ((tensor.numpy() == 0) | (tensor.numpy() >= np.finfo("float32").tiny)).all()


def test_centered_rmsprop_survives_a_steady_gradient():
    w = weight(np.ones(64))
    optimizer = RMSProp(0.01, 0.6, centered=True, parameters=[w])
    assert np.isfinite(descend(w, optimizer, 60, paddle.to_tensor(np.linspace(50, 99, 64, dtype="float32")))).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda p: Adam(0.1, parameters=p),
        lambda p: Adam(0.1, parameters=p, weight_decay=0.1),
        lambda p: AdamW(0.1, parameters=p),
        lambda p: SGD(0.1, p, grad_clip=nn.ClipGradByValue(3.0)),
        lambda p: SGD(0.1, p, grad_clip=nn.ClipGradByValue(3.0, 1.0)),
    ],
)
def test_a_sparse_gradient_acts_as_its_dense_form(make):
    a, b, batches = weight(np.ones((5, 2))), weight(np.ones((5, 2))), [[0, 0, 1], [2], [4, 0]]
    np.testing.assert_allclose(look_up(a, make([a]), batches), look_up(b, make([b]), batches, False), rtol=1e-6)


@pytest.mark.parametrize("kind", [Adam, AdamW])
def test_lazy_mode_leaves_absent_rows_alone(kind):
    lazy, dense = weight(np.ones((6, 2))), weight(np.ones((6, 2)))
    optimizer = kind(0.1, parameters=[lazy], lazy_mode=True, amsgrad=True)
    first = look_up(lazy, optimizer, [[3, 0, 0, 1]])
    second = look_up(lazy, optimizer, [[0]])
    expected = look_up(dense, kind(0.1, parameters=[dense], amsgrad=True), [[3, 0, 0, 1], [0]], sparse=False)
    np.testing.assert_allclose(second[0], expected[0], rtol=1e-6)
    np.testing.assert_array_equal(second[1:], first[1:])
    np.testing.assert_array_equal(first[:, 0] < 1, [True, True, False, True, False, False])
    np.testing.assert_array_equal(look_up(lazy, optimizer, [[]]), second)


@pytest.mark.parametrize("make", [lambda p: SGD(0.1, p), lambda p: Adam(parameters=p, lazy_mode=True)])
def test_a_sparse_step_makes_nothing_the_size_of_the_table(make, monkeypatch):
    from sampan._engine.autodiff.sparse import RowSparse

    table, heights, dense = weight(np.ones((200_000, 4))), [], RowSparse.dense
    monkeypatch.setattr(RowSparse, "dense", lambda self: heights.append(self.height) or dense(self))
    optimizer = make([table])
    look_up(table, optimizer, [[7, 199_999, 7]])
    loss = nn.functional.embedding(paddle.to_tensor([7, 199_999, 7]), table, sparse=True).sum()
    loss.backward()
    tracemalloc.start()
    optimizer.minimize(loss)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
    assert max(heights) == 2


def test_state_follows_the_parameters_physical_layout():
    from sampan._engine.core import views

    w = weight(np.arange(24).reshape(2, 3, 2, 2))
    optimizer = Momentum(0.1, 0.5, [w])
    slope = w.detach().clone()
    descend(w, optimizer, slope=slope)
    views.prefer_order(w, (2, 3, 1, 0))
    np.testing.assert_allclose(descend(w, optimizer, slope=slope), 0.75 * slope.numpy(), rtol=1e-6)
    (velocity,) = optimizer.state_dict().values()
    assert velocity._type is w._type and not w._type.contiguous


def test_cleared_gradients_still_step_and_absent_ones_do_not():
    w, frozen = weight(), weight()
    optimizer = Momentum(1.0, 0.5, [w, frozen])
    (w + frozen).sum().backward()
    frozen.stop_gradient = True
    optimizer.step()
    optimizer.clear_gradients()
    optimizer.step()
    optimizer.zero_grad()
    optimizer.step()
    assert w.grad is None
    assert (w.tolist(), frozen.tolist()) == ([-0.5, -3.5], [1, -2])


def test_minimize_steps_the_chosen_parameters_with_their_groups_options():
    a, b, c = weight(), weight(), weight()
    optimizer = SGD(1.0, [{"params": [a, b], "learning_rate": 0.5}, {"params": [c]}])
    loss = (a + b + c).sum()
    loss.backward()
    ops, pairs = optimizer.minimize(loss, parameters=[a, c], no_grad_set={c.name})
    assert ops == [] and [(p is a, g.tolist()) for p, g in pairs] == [(True, [1, 1])]
    assert (a.tolist(), b.tolist(), c.tolist()) == ([0.5, -2.5], [1, -2], [1, -2])
    optimizer.apply_gradients([(c, paddle.to_tensor([1.0, 2.0]))])
    assert c.tolist() == [0, -4]
    with pytest.raises(ValueError, match="another shape"):
        optimizer.apply_gradients([(c, paddle.to_tensor([1.0]))])


def test_setting_the_rate():
    w = weight()
    optimizer = SGD(0.1, [w])
    optimizer.set_lr(2)
    assert optimizer.get_lr() == 2.0 and descend(w, optimizer).tolist() == [-1, -4]
    optimizer.set_lr_scheduler(lr.StepDecay(0.5, 1))
    assert optimizer.get_lr() == 0.5 and descend(w, optimizer).tolist() == [-1.5, -4.5]
    with pytest.raises(RuntimeError, match="set_lr_scheduler"):
        optimizer.set_lr(0.1)
    for setter in (optimizer.set_lr, optimizer.set_lr_scheduler):
        with pytest.raises(TypeError):
            setter("fast")


def test_backward_through_a_weight_that_has_since_been_stepped_is_an_error():
    w = weight()
    loss = (w * w).sum()
    descend(w, SGD(0.1, [w]))
    with pytest.raises(RuntimeError, match="or an optimizer"):
        loss.backward()


class SignSum(Optimizer):
    def _create_accumulators(self, block, parameters):
        for param in parameters:
            self._add_accumulator("total", param)

    def _append_optimize_op(self, block, param_and_grad):
        param, grad = param_and_grad
        total = self._get_accumulator("total", param)
        total.add_(grad)
        param.subtract_(self._create_param_lr(param_and_grad) * total.sign())


def test_a_subclass_gets_regularization_and_checkpoints():
    w = weight()
    optimizer = SignSum(0.5, [w], weight_decay=1.0)
    assert descend(w, optimizer).tolist() == [0.5, -1.5]
    other = SignSum(0.5, [w])
    other.set_state_dict(optimizer.state_dict())
    assert other.state_dict()[f"{w.name}_total_0"].tolist() == [2, -1]


def test_a_subclass_can_wrap_a_built_in_update():
    class Halving(SGD):
        def _append_optimize_op(self, block, param_and_grad):
            super()._append_optimize_op(block, (param_and_grad[0], param_and_grad[1] / 2))

    class Constant(WeightDecayRegularizer):
        def __call__(self, param, grad, block):
            return paddle.ones_like(param)

    a, b = weight(), weight()
    assert (
        descend(a, Halving(1.0, [a], Constant())).tolist() == descend(b, SGD(0.5, [b], Constant())).tolist() == [0, -3]
    )


def test_a_deep_copy_continues_on_its_own():
    net = nn.Linear(2, 1)
    optimizer = Adam(0.1, parameters=net.parameters())
    descend(net.weight, optimizer)
    twin, twins_optimizer = copy.deepcopy((net, optimizer))
    np.testing.assert_array_equal(descend(twin.weight, twins_optimizer, 2, 3.0), descend(net.weight, optimizer, 2, 3.0))


@pytest.mark.parametrize(
    ("make", "error", "pattern"),
    [
        (lambda w: SGD(0.1), AttributeError, "model.parameters"),
        (lambda w: SGD(0.1, w), TypeError, "list of tensors"),
        (lambda w: SGD(0.1, {"params": [w]}), TypeError, "list of tensors"),
        (lambda w: SGD(0.1, [("weight", w)]), TypeError, "a tensor"),
        (lambda w: SGD("0.1", [w]), TypeError, "learning_rate"),
        (lambda w: SGD(None, [w]), ValueError, "learning_rate"),
        (lambda w: SGD(0.1, [w], "l2"), TypeError, "weight_decay"),
        (lambda w: SGD(0.1, [w], grad_clip=1.0), TypeError, "grad_clip"),
        (lambda w: SGD(0.1, [{"learning_rate": 1.0}]), AssertionError, "params"),
        (lambda w: SGD(0.1, [{"params": {w}}]), TypeError, "fixed order"),
        (lambda w: SGD(0.1, [{"params": [w]}, {"params": [w]}]), ValueError, "more than one"),
        (lambda w: Momentum(0.1, None, [w]), ValueError, "momentum"),
        (lambda w: Adam(beta1=1.0, parameters=[w]), ValueError, "beta1"),
        (lambda w: Adam(parameters=[{"params": [w], "beta2": -1}]), ValueError, "beta2"),
        (lambda w: AdamW(epsilon=-1.0, parameters=[w]), ValueError, "epsilon"),
        (lambda w: AdamW(parameters=[w], weight_decay=None), TypeError, "weight_decay"),
        (lambda w: RMSProp(0.1, rho=-1, parameters=[w]), ValueError, "rho"),
        (lambda w: Adagrad(0.1, None, [w]), AssertionError, "epsilon"),
        (lambda w: descend(w, Optimizer(0.1, [w])), NotImplementedError, "no update rule"),
    ],
)
def test_bad_arguments(make, error, pattern):
    with pytest.raises(error, match=pattern):
        make(weight())
