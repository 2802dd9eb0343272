import re
import sys
import types

import numpy as np
import pytest

import paddle
from ops.harness import running
from paddle import callbacks, nn, static

RNG = np.random.default_rng(0)
X = RNG.standard_normal((10, 3)).astype("float32")
Y = X.argmax(1)[:, None]


class Data(paddle.io.Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index], Y[index]


class Stream(paddle.io.IterableDataset):
    def __iter__(self):
        return zip(X, Y, strict=True)


@pytest.fixture(autouse=True)
def _apart():
    programs = static.program_guard(static.Program(), static.Program())
    with running("reference"), programs, static.scope_guard(static.Scope()):
        yield
    paddle.disable_static()


def prepared(amp=None, width=3):
    with paddle.utils.unique_name.guard():
        net = nn.Sequential(nn.Linear(3, width, nn.initializer.Constant(0.1)), nn.BatchNorm1D(width))
        specs = static.InputSpec([None, 3], name="x"), static.InputSpec([None, 1], "int64", "y")
        model, schedule = paddle.Model(net, *specs), paddle.optimizer.lr.StepDecay(0.1, 3, 0.5)
        optimizer = paddle.optimizer.Momentum(schedule, parameters=model.parameters())
        model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy(), amp)
    return model


def outputs(model):
    return model.predict(Data(), 4, stack_outputs=True, verbose=0)[0]


@pytest.mark.parametrize("amp", [None, "O1", {"level": "O2", "init_loss_scaling": 8.0}])
@pytest.mark.parametrize("in_programs", [False, True])
def test_a_run_resumes_from_its_files_and_agrees_with_plain_eager_mode(tmp_path, in_programs, amp):
    amp = {"init_loss_scaling": 8.0} if amp == "O1" else amp
    plain = prepared()
    plain.fit(Data(), batch_size=5, epochs=4, shuffle=False, verbose=0)
    expected = outputs(plain)
    assert plain.evaluate(Data(), 4, verbose=0)["acc"] >= 0.8

    if in_programs:
        paddle.enable_static()
    prepared(amp).fit(Stream(), Stream(), 5, 2, save_dir=tmp_path, verbose=0)
    assert {path.stem for path in tmp_path.iterdir()} == {"0", "1", "final"}
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        model = prepared(amp)
        model.load(tmp_path / "final")
        model.fit(Data(), batch_size=5, epochs=2, shuffle=False, verbose=0)
        np.testing.assert_allclose(outputs(model), expected, atol=0.03 if amp else 1e-4)


def test_a_file_that_does_not_fit_changes_nothing_unless_asked(tmp_path):
    prepared(width=4).save(path := str(tmp_path / "v1.5"))
    model = prepared()
    with pytest.raises(ValueError, match=r"0.weight has shape \[3, 3\].*skip_mismatch"):
        model.load(path)
    with pytest.warns(UserWarning, match="has shape"):
        model.load(path + ".pdparams", skip_mismatch=True)
    with pytest.raises(AssertionError, match="no file"):
        model.load(path + "x")
    assert model.network[0].weight.shape == [3, 3]


def test_callbacks_hear_every_event_in_order():
    heard = []

    class Listener:
        def __getattr__(self, event):
            return lambda *_: heard.append(event.removeprefix("on_"))

    model = prepared()
    for _ in range(2):  # validation does not use up num_iters, and one fit does not stop the next
        heard.clear()
        model.fit(Data(), Data(), (5, 10), num_iters=3, eval_freq=2, verbose=0, callbacks=Listener())
        batch = "train_batch_begin train_batch_end"
        validation = "eval_begin eval_batch_begin eval_batch_end eval_end"
        assert " ".join(heard) == (
            f"set_model set_params train_begin epoch_begin {batch} {batch} epoch_end {validation} "
            f"epoch_begin {batch} epoch_end train_end"
        )


def test_progress(capsys):
    model = prepared()
    model.fit(Data(), Data(), 2, log_freq=3)
    figures = r"- loss: \S+ - acc: \d\.\d{4}\S* - \d+[mu]?s/step\n"
    expected = (
        f"Epoch 1/1\nstep 3/5 {figures}step 5/5 {figures}Eval begin...\n(step ./5 {figures}){{2}}Eval samples: 10\n"
    )
    assert re.fullmatch(expected, capsys.readouterr().out)
    model.predict(Data(), 3)
    assert re.search(
        r"\rstep 2/4 \[=+>\.+\] - ETA: .*\rstep 4/4 \[=+\] .*\nPredict samples: 10\n", capsys.readouterr().out
    )
    model.evaluate(Stream(), 5, verbose=3)
    assert re.search(r"step +2 - loss.*avg_reader_cost.*samples/sec", capsys.readouterr().out)
    model.fit(Data(), Data(), 5, verbose=0)
    assert not capsys.readouterr().out


def test_early_stopping_saves_the_best_and_never_stops_on_a_gain(tmp_path):
    model, stopper = prepared(), callbacks.EarlyStopping("acc", verbose=0)
    model.fit(Data(), Data(), 5, 20, save_dir=tmp_path, save_freq=50, verbose=0, callbacks=stopper)
    assert 1 < stopper.stopped_epoch < 20
    model.load(tmp_path / "best_model")
    assert model.evaluate(Data(), 5, verbose=0)["acc"] == stopper.best_value


def test_figures_reach_other_libraries(monkeypatch):
    sent = []
    sink = types.SimpleNamespace(
        add_scalar=lambda tag, step, value: sent.append((tag, step)), close=lambda: sent.append("close"),
        log=lambda figures: sent.append(sorted(figures)), finish=lambda: sent.append("finish"),
        define_metric=lambda *_, **__: None,
    )  # fmt: skip
    monkeypatch.setitem(sys.modules, "visualdl", types.SimpleNamespace(LogWriter=lambda folder: sink))
    monkeypatch.setitem(sys.modules, "wandb", types.SimpleNamespace(run=None, init=lambda **_: sink))
    prepared().fit(Data(), Data(), 10, verbose=0, callbacks=[callbacks.VisualDL("log"), callbacks.WandbCallback()])
    assert sent == [
        ("train/loss", 1), ("train/acc", 1), ["train/acc", "train/loss", "train/step"],
        ("eval/loss", 0), ("eval/acc", 0), ["epoch", "eval/acc", "eval/loss"], "close", "finish",
    ]  # fmt: skip
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(ImportError, match="pip install wandb"):
        callbacks.WandbCallback()


def test_reports_leave_the_network_as_it_was(capsys):
    shared = nn.Linear(3, 3)
    net = nn.Sequential(shared, nn.Dropout(), shared, nn.BatchNorm1D(3))
    net[3].eval()
    keys = list(net.state_dict())
    assert paddle.summary(net, static.InputSpec([None, 3])) == {"total_params": 24, "trainable_params": 18}
    assert re.search(r"Linear-\d+ +\[\[1, 3\]\] +\[1, 3\] +12", capsys.readouterr().out)
    assert paddle.flops(net, [2, 3]) == 36
    with pytest.raises(ValueError, match="matmul"):
        paddle.summary(net, (1, 4))
    assert [layer.training for layer in net] == [True, True, True, False]
    assert list(net.state_dict()) == keys
    assert not shared._forward_post_hooks


def test_flops_are_counted_as_in_paddle():
    net = nn.Sequential(
        nn.Conv2D(2, 4, 3, groups=2), nn.BatchNorm2D(4), nn.LeakyReLU(), nn.Conv2DTranspose(4, 2, 3, bias_attr=False),
        nn.AvgPool2D(2), nn.AdaptiveAvgPool2D(2), nn.Flatten(), nn.Linear(8, 3),
    )  # fmt: skip

    def count(layer, inputs, output):
        layer.total_ops += int(output.numel())

    assert paddle.flops(net, [2, 2, 8, 8], print_detail=True) == 13152
    assert paddle.flops(net, [2, 2, 8, 8], {nn.Flatten: count}) == 13152 + 16


def test_flops_of_a_program():
    paddle.enable_static()
    nn.Sequential(nn.Conv2D(2, 4, 3), nn.Flatten(), nn.Linear(16, 5))(static.data("x", [None, 2, 4, 4]))
    assert paddle.flops(static.default_main_program(), None) == 16 * 19 + 16 * 5


def test_area_under_the_precision_recall_curve():
    auc = paddle.metric.Auc("PR")
    auc.update(np.array([[0.1, 0.9], [0.3, 0.7], [0.6, 0.4], [0.8, 0.2]]), np.array([1, 0, 1, 0]))
    assert auc.accumulate() == pytest.approx((1 + 2 / 3) / 2)
