import copy
import os
import warnings

import numpy as np
import pytest

import sampan as paddle
from ops import harness
from sampan import inference, nn
from sampan.static import InputSpec


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.drop = nn.Linear(4, 6), nn.BatchNorm1D(6), nn.Dropout(0.5)
        self.last = nn.Linear(6, 3)
        self.last.bias.stop_gradient = True

    def forward(self, x):
        y = self.last(self.drop(paddle.tanh(self.norm(self.first(x)))))
        return paddle.static.nn.cond(x.sum() > 0, lambda: y * 2, lambda: y - 1).reshape([paddle.shape(x)[0], 3, 1])


@pytest.fixture(autouse=True)
def _on_numpy():
    with harness.running("reference"):
        yield


@pytest.fixture
def saved(tmp_path):
    paddle.seed(0)
    net = Net().eval()
    paddle.jit.save(net, prefix := str(tmp_path / "net"), [InputSpec([None, 4], "float32", "x")])
    return net, prefix


def batch(sign=1, rows=5):
    return paddle.to_tensor(sign * np.random.default_rng(rows).random((rows, 4), "float32"))


def close(actual, expected):
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), atol=1e-5)


@pytest.mark.parametrize("removed", [".json", ".pdmodel"])
def test_it_trains_as_the_original_does(saved, removed):
    net, prefix = saved
    os.remove(prefix + removed)
    loaded = paddle.jit.load(prefix)
    assert isinstance(loaded, paddle.jit.TranslatedLayer)
    assert not loaded.training
    for layer in net, loaded:
        optimizer = paddle.optimizer.SGD(0.1, parameters=layer.parameters())
        for sign, rows in (1, 5), (-1, 5), (1, 2):
            layer(batch(sign, rows)).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
    assert sorted(loaded.state_dict()) == sorted(net.state_dict())
    for key, value in net.state_dict().items():
        close(loaded.state_dict()[key], value)
    close(loaded(x=batch().numpy()), net(batch()))


def test_train_turns_dropout_on(saved):
    loaded = paddle.jit.load(saved[1])
    parent = nn.Sequential(loaded).train()
    assert not paddle.allclose(parent(batch()), parent(batch()))
    parent(batch()).sum().backward()
    assert loaded.state_dict()["first.weight"].grad.abs().sum() > 0
    close(parent.eval()(batch()), saved[0](batch()))


def test_it_goes_into_a_program(saved):
    loaded, main, startup = paddle.jit.load(saved[1]), paddle.static.Program(), paddle.static.Program()
    paddle.enable_static()
    try:
        with paddle.static.program_guard(main, startup), paddle.static.scope_guard(paddle.static.Scope()):
            x = paddle.static.data("x", [None, 4])
            y = loaded(x) + loaded(-x)
            (executor := paddle.static.Executor()).run(startup)
            (actual,) = executor.run(main, {"x": np.ones((2, 4), "float32")}, [y])
    finally:
        paddle.disable_static()
    close(paddle.to_tensor(actual), saved[0](paddle.ones([2, 4])) + saved[0](-paddle.ones([2, 4])))


def test_keys_without_the_info_file_are_paddles(saved):
    named = paddle.jit.load(saved[1])
    os.remove(saved[1] + ".pdiparams.info")
    numbered = paddle.jit.load(saved[1])
    assert list(numbered.state_dict()) == [f"param_{number}" for number in range(8)]
    for parameter in numbered.parameters():
        parameter.set_value(parameter + 1)
    assert named.set_state_dict(numbered.state_dict()) == ([], [])
    close(named(batch()), numbered(batch()))


def test_two_copies_inside_a_layer_are_saved_again(saved, tmp_path):
    class Pair(nn.Layer):
        def __init__(self):
            super().__init__()
            self.one, self.other, self.head = paddle.jit.load(saved[1]), paddle.jit.load(saved[1]), nn.Linear(3, 2)

        def forward(self, x):
            return self.head((self.one(x) + self.other(-x) * self.one(x * 2)).squeeze(2))

    pair = Pair().eval()
    pair.other.state_dict()["last.weight"].set_value(paddle.ones([6, 3]))
    paddle.jit.save(pair, again := str(tmp_path / "pair"), [InputSpec([None, 4])])
    reloaded = paddle.jit.load(again)
    assert sorted(reloaded.state_dict()) == sorted(pair.state_dict())
    for x in batch(), batch(-1, 3):
        close(reloaded(x), pair(x))
        close(inference.create_predictor(inference.Config(again + ".json", again + ".pdiparams")).run([x])[0], pair(x))


def test_it_is_saved_again_with_no_input_spec(saved, tmp_path):
    paddle.jit.save(paddle.jit.load(saved[1]), again := str(tmp_path / "again"))
    close(paddle.jit.load(again)(x=batch(-1)), saved[0](batch(-1)))


def test_to_static_follows_its_weights_and_a_copy_does_not(saved):
    loaded = paddle.jit.load(saved[1])
    twin = copy.deepcopy(loaded)
    compiled = paddle.jit.to_static(lambda x: loaded(x) + 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for step in range(6):
            loaded.state_dict()["last.bias"].set_value(paddle.full([3], float(step)))
            x = batch((-1) ** step) * (step + 1)
            close(compiled(x), loaded(x) + 1)
        loaded.train()
        assert len({compiled(x).numpy().tobytes() for _ in range(5)}) == 5
    close(twin(batch()), saved[0](batch()))


def test_several_methods_share_weights(tmp_path):
    class Two(nn.Layer):
        def __init__(self):
            super().__init__()
            self.linear, self.extra = nn.Linear(4, 2), nn.Linear(2, 2)

        @paddle.jit.to_static(input_spec=[InputSpec([None, 4])])
        def forward(self, x):
            return self.linear(x)

        @paddle.jit.to_static(input_spec=[InputSpec([None, 4])])
        def both(self, x):
            return self.linear(x), self.extra(self.linear(x))

    paddle.jit.save(net := Two(), prefix := str(tmp_path / "two"))
    loaded = paddle.jit.load(prefix)
    assert sorted(loaded.state_dict()) == sorted(net.state_dict())
    close(loaded.both(batch())[1], net.both(batch())[1])
    (plain := paddle.jit.layer.Layer()).load(prefix, paddle.CPUPlace())
    close(plain.forward(batch())[0], net(batch()))
    assert plain.both.info.name() == "both"


def test_mistakes(saved):
    loaded = paddle.jit.load(saved[1])
    for error, words, mistake in [
        (ValueError, r"the inputs are \['x'\]", loaded),
        (TypeError, "a Tensor", lambda: loaded([1.0])),
        (ValueError, r"x as float32\[-1, 4\]", lambda: loaded(paddle.ones([2, 5]))),
        (ValueError, "only forward", lambda: loaded.program("other")),
        (ValueError, "prefix", lambda: paddle.jit.load(saved[1] + ".pdmodel")),
        (ValueError, "no option 'keep'", lambda: paddle.jit.load(saved[1], keep=True)),
    ]:
        with pytest.raises(error, match=words):
            mistake()
