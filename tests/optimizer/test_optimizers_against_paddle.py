"""Optimizers against runs recorded from PaddlePaddle 3.3.1."""

import json

import numpy as np
import pytest

import sampan as paddle
from paddle_scripts import load_script

script = load_script("make_optimizer_runs.py")
RECORDED = json.loads(script.RECORD.read_text())
FIRST_HALF, SECOND_HALF = range(script.HALFWAY), range(script.HALFWAY, script.STEPS)


def assert_close(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key, value in expected.items():
            assert_close(actual[key], value)
        return
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-6)


def assert_weights(params, expected):
    for param, values in zip(params, expected, strict=True):
        assert_close(param.numpy(), values)


def test_every_optimizer_has_a_case():
    used = {type(make(script.parameters())).__name__ for make in script.CASES.values()}
    assert used == set(paddle.optimizer.__all__) - {"Optimizer", "LBFGS"}


@pytest.mark.parametrize("name", script.CASES)
def test_weights_and_state_follow_paddle(name):
    params = script.parameters()
    optimizer = script.CASES[name](params)
    script.train(params, optimizer, FIRST_HALF, name.startswith("sparse"))
    assert_weights(params, RECORDED[name]["halfway"])
    assert_close(script.plain(optimizer.state_dict()), RECORDED[name]["state"])
    script.train(params, optimizer, SECOND_HALF, name.startswith("sparse"))
    assert_weights(params, RECORDED[name]["end"])


@pytest.mark.parametrize("name", script.CASES)
def test_resumes_from_paddles_state(name):
    params, run = script.parameters(), RECORDED[name]
    for param, values in zip(params, run["halfway"], strict=True):
        param.set_value(np.asarray(values, "float32"))
    optimizer = script.CASES[name](params)
    optimizer.set_state_dict(
        {k: v if k == "LR_Scheduler" else np.asarray(v, "float32") for k, v in run["state"].items()}
    )
    script.train(params, optimizer, SECOND_HALF, name.startswith("sparse"))
    assert_weights(params, run["end"])


def test_float64_parameters_keep_float64_state():
    params = script.parameters("float64")
    optimizer = script.CASES["adam"](params)
    script.train(params, optimizer, range(script.STEPS))
    assert_weights(params, RECORDED["adam"]["end"])
    assert {tensor.dtype for tensor in optimizer.state_dict().values()} == {paddle.float64}
