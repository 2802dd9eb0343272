import copy
import gc
import pickle
import weakref
from collections import OrderedDict

import numpy as np
import pytest

import sampan as paddle
from sampan import nn
from sampan.utils import unique_name


@pytest.fixture(autouse=True)
def fresh_names():
    with unique_name.guard():
        yield


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 2)
        self.norm = nn.BatchNorm1D(2)
        self.scale = self.create_parameter([1], default_initializer=nn.initializer.Constant(2))
        self.register_buffer("steps", paddle.to_tensor([0]))
        self.cache = paddle.to_tensor([1.0])

    def forward(self, x):
        return self.norm(self.first(x)) * self.scale


class Echo(nn.Layer):
    def forward(self, x, offset=0):
        return x + offset


def batch():
    return paddle.to_tensor(np.random.default_rng(0).standard_normal((4, 3)).astype("float32"))


def test_automatic_names_are_paddles():
    assert {path: p.name for path, p in Net().named_parameters()} == {
        "scale": "net_0.w_0",
        "first.weight": "linear_0.w_0",
        "first.bias": "linear_0.b_0",
        "norm.weight": "batch_norm1d_0.w_0",
        "norm.bias": "batch_norm1d_0.b_0",
        "norm._mean": "batch_norm1d_0.w_1",
        "norm._variance": "batch_norm1d_0.w_2",
    }
    names = [kind().full_name() for kind in (nn.ReLU6, nn.PReLU, nn.BCEWithLogitsLoss, nn.L1Loss, nn.PReLU)]
    assert names == ["re_lu6_0", "p_re_lu_0", "bce_with_logits_loss_0", "l1_loss_0", "p_re_lu_1"]
    assert paddle.create_parameter([1], "float32").name == "create_parameter_0.w_0"
    with unique_name.guard("a_"):
        assert unique_name.generate("fc") == "a_fc_0"


def test_param_attr():
    decay = paddle.regularizer.L2Decay(0.1)
    attr = paddle.ParamAttr("w", nn.initializer.Constant(3), 0.5, decay, trainable=False, need_clip=False)
    layer = nn.Linear(1, 2, attr, False)
    w = layer.weight
    assert (w.name, w.optimize_attr, w.regularizer) == ("w", {"learning_rate": 0.5}, decay)
    assert (w.trainable, w.need_clip, w.persistable, w.tolist(), layer.bias) == (False, False, True, [[3, 3]], None)
    with pytest.raises(ValueError, match=r"\[w\] has been used"):
        nn.Linear(1, 2, attr)
    with pytest.raises(TypeError, match="initializer"):
        paddle.ParamAttr(initializer=0.5)


def test_parameter_from_a_tensor_shares_its_memory():
    data = paddle.to_tensor([1.0, 2.0])
    parameter = nn.Parameter(data)
    data[0] = 5.0
    (parameter * parameter).sum().backward()
    assert parameter.grad.tolist() == [10, 4]
    assert data.grad is None
    assert repr(parameter).startswith("Parameter containing:\nTensor(shape=[2]")


def test_assignment_registers_and_guards():
    net = Net()
    assert [name for name, _ in net.named_buffers()] == ["steps", "cache"]
    assert "steps" in net.state_dict()
    assert "cache" not in net.state_dict()
    assert "cache" in net.to_static_state_dict()
    for name, value in (("scale", paddle.to_tensor([1.0])), ("first", 3), ("steps", [1]), ("scale", Echo())):
        with pytest.raises(TypeError, match=name):
            setattr(net, name, value)
    net.first = net.create_parameter([1])
    net.scale = None
    del net.norm
    assert [name for name, _ in net.named_parameters()] == ["first"]
    assert (net.scale, net.sublayers(), hasattr(net, "norm")) == (None, [], False)


def test_forgetting_to_call_init_is_explained():
    class Careless(nn.Layer):
        def __init__(self):
            self.inner = Echo()

    with pytest.raises(ValueError, match="__init__"):
        Careless()


def test_attributes_follow_direct_edits_of_the_tables():
    net, other = Net(), Echo()
    assert isinstance(net.first, nn.Linear)
    net._sub_layers["first"] = other
    assert net.first is other
    net._sub_layers.pop("first")
    assert not hasattr(net, "first")
    assert isinstance(net.norm, nn.BatchNorm1D)
    net._sub_layers = OrderedDict(norm=other)
    assert net.norm is other
    net._sub_layers.clear()
    assert not hasattr(net, "norm")


def test_a_dropped_model_is_freed_without_the_collector():
    gc.disable()
    try:
        net = Net()
        assert net.first.weight.shape == [3, 2]
        weight = weakref.ref(net.first.weight)
        del net
        assert weight() is None
    finally:
        gc.enable()


def test_shared_members_are_listed_once():
    shared = nn.Linear(1, 1)
    net = nn.Sequential(shared, nn.Sequential(shared))
    assert [name for name, _ in net.named_parameters()] == ["0.weight", "0.bias"]
    assert len(list(net.named_parameters(remove_duplicate=False))) == len(net.state_dict()) == 4
    assert net.parameters(recurse=False) == []
    assert net.get_parameter("1.0.bias") is shared.bias
    order = []
    net.apply(lambda layer: order.append(layer.full_name()))
    assert order == ["linear_0", "linear_0", "sequential_0", "sequential_1"]
    net.set_sublayer("1.0", Echo())
    assert isinstance(net.get_sublayer("1.0"), Echo)
    with pytest.raises(AttributeError, match="missing"):
        net.set_sublayer("missing", Echo(), strict=True)


def test_hooks():
    layer = Echo()
    double = layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2)
    layer.register_forward_pre_hook(
        lambda _, args, kw: ((args[0] + 1,), {"offset": 100}), prepend=True, with_kwargs=True
    )
    layer.register_forward_post_hook(lambda _, inputs, kwargs, out: (out, kwargs), with_kwargs=True)
    assert layer(3) == (108, {"offset": 100})
    double.remove()
    once = layer.register_forward_post_hook(lambda *_: once.remove())
    assert layer(3)[0] == 104
    assert len(layer._forward_post_hooks) == 1


def test_only_always_call_hooks_survive_an_error():
    layer, seen = Echo(), []
    layer.register_forward_post_hook(lambda *_: seen.append("plain"))
    layer.register_forward_post_hook(lambda _, inputs, out: seen.append(out), always_call=True)
    with pytest.raises(TypeError):
        layer("text")
    assert seen == [None]


def test_set_state_dict_reports_what_it_skipped():
    source, target = Net(), Net()
    state = {key: value.numpy() for key, value in source.state_dict().items()}
    state |= {"first.bias": np.zeros(5, "float32"), "extra": np.zeros(1)}
    del state["scale"]
    with pytest.warns(UserWarning, match="Skip loading") as caught:
        result = target.set_state_dict(state)
    assert result == (["scale", "first.bias"], ["first.bias", "extra"])
    assert len(caught) == 2
    assert target.first.weight.tolist() == source.first.weight.tolist()
    with pytest.warns(UserWarning, match="Skip loading"), pytest.raises(RuntimeError, match="extra"):
        target.load_state_dict(state)


def test_a_wrong_dtype_loads_nothing():
    layer = nn.Linear(1, 1)
    before = layer.weight.tolist()
    with pytest.raises(AssertionError, match="bias"):
        layer.set_state_dict({"weight": np.full((1, 1), 9, "float32"), "bias": np.zeros(1)})
    assert layer.weight.tolist() == before


def test_state_dict_options():
    layer = nn.Linear(1, 1)
    assert layer.state_dict()["weight"] is layer.weight
    assert layer.state_dict(prefix="a.")["a.weight"].stop_gradient
    layer.set_state_dict({p.name: np.ones(p.shape, "float32") for p in layer.parameters()}, use_structured_name=False)
    assert layer.bias.item() == 1
    layer.register_state_dict_hook(lambda state: {"only": state["bias"]})
    assert (list(layer.state_dict()), list(layer.state_dict(use_hook=False))) == (["only"], ["weight", "bias"])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_are_independent(duplicate):
    net = Net().eval()
    net.tied = net.first.weight
    expected = net(batch()).numpy()
    twin = duplicate(net)
    net.first.weight.set_value(np.zeros((3, 2), "float32"))
    np.testing.assert_array_equal(twin(batch()).numpy(), expected)
    assert twin.tied is twin.first.weight
    assert [(type(p), p.trainable) for p in twin.parameters()] == [(type(p), p.trainable) for p in net.parameters()]
    twin.first = Echo()
    assert (type(twin.first), type(net.first)) == (Echo, nn.Linear)


def test_conversion_keeps_the_optimizer_working():
    net = Net()
    optimizer = paddle.optimizer.SGD(0.1, parameters=net.parameters())
    net(batch()).sum().backward()
    net.double()
    assert (net.scale.dtype, net.scale.grad.dtype, net.steps.dtype) == (paddle.float64, paddle.float64, paddle.int64)
    (net(batch().astype("float64")) ** 2).sum().backward()
    optimizer.step()
    assert net.scale.item() < 2
    net.float(excluded_layers=nn.Linear)
    assert (net.scale.dtype, net.first.weight.dtype) == (paddle.float32, paddle.float64)
    with pytest.raises(ValueError, match="gpu"):
        net.to("gpu")


def test_modes_and_gradients():
    net = Net()
    assert not any(layer.training for layer in net.eval().sublayers(include_self=True))
    assert net.train().norm.training
    net(batch()).sum().backward()
    net.clear_gradients()
    assert net.scale.grad.tolist() == [0]
    net.zero_grad()
    assert net.scale.grad is None
    assert net.requires_grad_(False)(batch()).stop_gradient


def test_repr():
    assert repr(nn.Sequential(nn.Linear(2, 3), nn.Sequential(("act", nn.LeakyReLU(0.2))))) == (
        "Sequential(\n  (0): Linear(in_features=2, out_features=3, dtype=float32)\n"
        "  (1): Sequential(\n    (act): LeakyReLU(negative_slope=0.2)\n  )\n)"
    )


def test_layer_list_behaves_as_a_list():
    plain = [Echo() for _ in range(4)]
    layers, extra = nn.LayerList(plain), Echo()
    for items in (plain, layers):
        items.insert(-1, extra)
        del items[:2]
        items.extend([items.pop(0)])
        items[-2] = extra
    assert list(layers) == plain
    assert list(layers[::-1]) == plain[::-1]
    assert list(layers._sub_layers) == ["0", "1", "2"]
    with pytest.raises(IndexError, match="3 items"):
        layers[3]


def test_sequential_edits():
    net = nn.Sequential(nn.ReLU(), nn.Tanh(), nn.Sigmoid())
    del net[0]
    net.append(Echo())
    net[-2] = nn.ELU()
    assert [type(layer) for layer in net] == [nn.Tanh, nn.ELU, Echo]
    assert nn.Sequential(OrderedDict(a=Echo()))["a"](2) == 2


def test_dicts_and_parameter_lists():
    layers = nn.LayerDict({"keys": nn.Linear(1, 1)})
    layers.update([("b", Echo())])
    assert (list(layers.keys()), len(layers.parameters()), "b" in layers) == (["keys", "b"], 2, True)
    listed = nn.ParameterList(layers.parameters())
    listed[1] = paddle.to_tensor([7.0])
    assert layers["keys"].bias.item() == listed[-1].item() == 7
    named = nn.ParameterDict({"w": listed[0]})
    named["b"] = listed[1]
    assert list(named.state_dict()) == list(named) == ["w", "b"]


def test_a_parameter_takes_the_attributes_of_another_as_options():
    old = nn.Linear(2, 3, paddle.ParamAttr(learning_rate=0.5, need_clip=False)).weight
    old.no_sync = True
    blank = nn.Parameter(shape=[4], dtype="float64", trainable=False, **vars(old))
    filled = nn.Parameter.from_tensor(paddle.ones([5]), **vars(old))
    assert (blank.shape, blank.dtype, blank.trainable, filled.tolist()) == ([4], paddle.float64, False, [1.0] * 5)
    for new in (blank, filled):
        assert (new.need_clip, new.optimize_attr) == (False, {"learning_rate": 0.5})


def test_likelihood_losses_have_paddles_names_for_their_options():
    plain, poisson = nn.NLLLoss(ignore_index=1), nn.PoissonNLLLoss(full=True)
    plain._reduction = "sum"
    assert plain(-paddle.ones([3, 2]), paddle.to_tensor([0, 0, 1])).item() == 2
    assert (plain._weight, plain._ignore_index, poisson._full, poisson._log_input) == (None, 1, True, True)
