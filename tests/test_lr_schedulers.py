"""Schedulers against rates recorded from PaddlePaddle 3.3.1, and where they differ from it on purpose."""

import json
import math

import numpy as np
import pytest

import sampan as paddle
from paddle_scripts import load_script
from sampan.optimizer import lr

script = load_script("make_lr_schedules.py")
RECORDED = json.loads(script.RECORD.read_text())


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(item) for key, item in value.items()}
    return pytest.approx(value, rel=1e-9, abs=1e-15)


def test_every_scheduler_has_a_case():
    assert {type(make()).__name__ for make in script.CASES.values()} == set(lr.__all__) - {"LRScheduler"}


@pytest.mark.parametrize("name", script.CASES)
def test_rates_and_state_are_paddles(name):
    scheduler = script.CASES[name]()
    rates = [scheduler(), *script.advance(scheduler, range(script.STEPS))]
    assert {"rates": rates, "state": scheduler.state_dict()} == approximately(RECORDED[name])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", script.CASES)
def test_a_resumed_schedule_goes_on_unchanged(name):
    first, second = script.CASES[name](), script.CASES[name]()
    script.advance(first, range(7))
    second.set_dict(first.state_dict())
    assert [second(), *script.advance(second, range(7, script.STEPS))] == approximately(RECORDED[name]["rates"][7:])


@pytest.mark.parametrize("name", [name for name in script.CASES if not name.startswith(("plateau", "inverse"))])
def test_jumping_gives_the_rate_of_that_epoch(name):
    scheduler = script.CASES[name]()
    for epoch in (13, 3, 8):
        scheduler.step(epoch)
        assert scheduler() == approximately(RECORDED[name]["rates"][epoch])


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("cosine", lambda: lr.CosineAnnealingDecay(0.5, 5, 0.01, last_epoch=7)),
        ("linear", lambda: lr.LinearLR(0.5, 10, last_epoch=7)),
        ("restarts_growing", lambda: lr.CosineAnnealingWarmRestarts(0.5, 2, 2, last_epoch=7)),
    ],
)
def test_last_epoch_starts_midway(name, make):
    scheduler = make()
    assert [scheduler(), *script.advance(scheduler, range(8))] == approximately(RECORDED[name]["rates"][8:])


def test_restarts_take_fractions_of_an_epoch():
    scheduler = lr.CosineAnnealingWarmRestarts(1.0, 2, 2)
    scheduler.step(2.5)
    assert (scheduler.last_epoch, scheduler()) == (2, pytest.approx((1 + math.cos(math.pi / 8)) / 2))


def test_one_cycle_survives_a_phase_of_no_length_and_ends():
    scheduler = lr.OneCycleLR(1.0, 10, phase_pct=0.1)
    assert scheduler() == 1.0
    scheduler.step(10)
    with pytest.raises(ValueError, match="total_steps=10"):
        scheduler.step()


def test_plateau_takes_tensors_and_keeps_only_their_value():
    scheduler = lr.ReduceOnPlateau(1.0, patience=0)
    scheduler.step(paddle.to_tensor([2.0]))
    scheduler.step(np.array(3.0))
    assert (scheduler(), scheduler.best, type(scheduler.best)) == (0.1, 2.0, float)
    with pytest.raises(AssertionError, match=r"\[2\]"):
        scheduler.step(np.ones(2))
    with pytest.raises(TypeError, match="metrics"):
        scheduler.step("low")
    assert scheduler.last_epoch == 2


def test_a_subclass_adds_its_own_state(capsys):
    class Counting(lr.LRScheduler):
        def state_keys(self):
            self.keys = ["last_epoch", "last_lr", "calls"]

        def get_lr(self):
            self.calls = getattr(self, "calls", 0) + 1
            return 1 / self.calls

    scheduler = Counting(verbose=True)
    scheduler.step()
    assert scheduler.state_dict() == {"last_epoch": 1, "last_lr": 0.5, "calls": 2}
    assert capsys.readouterr().out.splitlines()[1] == "Epoch 1: Counting set learning rate to 0.5."


def test_the_wrong_state_is_noticed_and_changes_nothing():
    scheduler = lr.StepDecay(0.5, 2)
    with pytest.raises(RuntimeError, match="last_lr"):
        scheduler.set_state_dict({"last_epoch": 9})
    assert scheduler.last_epoch == 0
    with pytest.warns(UserWarning, match="best"):
        scheduler.set_state_dict(lr.ReduceOnPlateau(0.1).state_dict())


@pytest.mark.parametrize(
    ("error", "argument", "make"),
    [
        (TypeError, "learning rate", lambda: lr.StepDecay("0.1", 2)),
        (ValueError, "learning rate", lambda: lr.StepDecay(-0.1, 2)),
        (TypeError, "step_size", lambda: lr.StepDecay(0.1, 2.0)),
        (AssertionError, "step_size", lambda: lr.StepDecay(0.1, 0)),
        (ValueError, "milestones", lambda: lr.MultiStepDecay(0.1, [3, 3])),
        (ValueError, "values", lambda: lr.PiecewiseDecay([3], [0.1])),
        (AssertionError, "gamma", lambda: lr.ExponentialDecay(0.1, 1.0)),
        (AssertionError, "end_lr", lambda: lr.LinearWarmup(0.1, 2, 0.2, 0.1)),
        (TypeError, "lr_lambda", lambda: lr.LambdaDecay(0.1, 0.5)),
        (ValueError, "phase_pct", lambda: lr.OneCycleLR(0.1, 9, phase_pct=0.6, three_phase=True)),
        (ValueError, "mode", lambda: lr.CyclicLR(0.1, 1.0, 2, mode="square")),
        (ValueError, "T_mult", lambda: lr.CosineAnnealingWarmRestarts(0.1, 2, 1.5)),
        (ValueError, "threshold_mode", lambda: lr.ReduceOnPlateau(0.1, threshold_mode="both")),
    ],
)
def test_bad_arguments_are_named(error, argument, make):
    with pytest.raises(error, match=argument):
        make()


def test_warm_restarts_go_on_from_a_fraction_of_an_epoch():
    scheduler = lr.CosineAnnealingWarmRestarts(1.0, 4)
    scheduler.step(1.5)
    scheduler.step()
    assert (scheduler.last_epoch, scheduler()) == (2, pytest.approx(0.30865828381745514))  # Paddle's


@pytest.mark.filterwarnings("error")
def test_warm_restarts_step_inside_a_compiled_function():
    scheduler, weight = lr.CosineAnnealingWarmRestarts(1.0, 2), paddle.nn.Parameter(paddle.zeros([1]))
    optimizer = paddle.optimizer.SGD(scheduler, [weight])

    @paddle.jit.to_static
    def step():
        weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        scheduler.step()

    for _ in range(6):
        step()
    assert (scheduler.last_epoch, weight.item()) == (6, -4.5)


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
@pytest.mark.parametrize("first", [math.nan, math.inf])
def test_a_first_metric_that_overflowed_is_not_the_best_for_ever(mode, sign, first):
    scheduler = lr.ReduceOnPlateau(1.0, mode, patience=0)
    for metric in (first, 5, 4, 3):
        scheduler.step(sign * metric)
    assert (scheduler(), scheduler.best) == (1.0, sign * 3)
