"""`append_op` by legacy names, against what PaddlePaddle 2.6.2 gives."""

import json

import numpy as np
import pytest

import sampan as paddle
from ops import harness
from prim import legacy_ops
from sampan.base import core
from sampan.incubate.autograd.primapi import to_prim

PAIRS = list(zip(legacy_ops.USES, json.loads(legacy_ops.RECORDED.read_text()), strict=True))


@pytest.mark.parametrize("batched", [False, True], ids=["known", "unknown batch"])
@pytest.mark.parametrize("prim", [False, True], ids=["fused", "prim"])
@pytest.mark.parametrize(("use", "recorded"), PAIRS, ids=[use.type for use, _ in PAIRS])
def test_values_and_gradients(block, use, recorded, prim, batched):
    core._set_prim_all_enabled(prim)
    with harness.running("reference"):
        ours = legacy_ops.run(paddle, use, to_prim, batched)
    for (*type_, values), (*expected_type, expected) in zip(ours["values"], recorded["values"], strict=True):
        assert type_ == expected_type
        if expected is not None:
            np.testing.assert_allclose(values, expected, rtol=2e-4 * type_[0].startswith("float"), atol=3e-5)

    # Paddle spells the gradients of some linear ops with forward types, where here each is a `<type>_grad`.
    if not prim and use.gradients and recorded["gradient_ops"][0][0].endswith("_grad"):
        ((type_, inputs, outputs),), ((expected_type, expected_inputs, expected_outputs),) = (
            side["gradient_ops"] for side in (ours, recorded)
        )
        assert (type_, outputs) == (expected_type, expected_outputs)
        assert set(expected_inputs) <= set(inputs)


def run_one(block, type_, attrs, times=1):
    block.append_op(type=type_, outputs={"Out": (out := block.create_var())}, attrs=attrs)
    executor = paddle.static.Executor()
    return [executor.run(fetch_list=[out])[0] for _ in range(times)]


def test_random_ops_draw_anew_in_each_run(block):
    paddle.seed(0)
    first, second = run_one(block, "uniform_random", {"shape": [4000], "min": 2.0, "max": 4.0}, times=2)
    assert 2 <= first.min() < 2.01
    assert 3.99 < first.max() <= 4
    assert not np.array_equal(first, second)


def test_a_seed_of_its_own_repeats_a_random_op(block):
    first, second = run_one(block, "gaussian_random", {"shape": [4000], "mean": 5.0, "std": 2.0, "seed": 7}, times=2)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose([first.mean(), first.std()], [5, 2], atol=0.1)


@pytest.mark.parametrize(
    ("type_", "slots", "attrs", "error", "message"),
    [
        ("tanhh", "X", {}, ValueError, "no op of type 'tanhh'"),
        ("elementwise_add", "X", {}, ValueError, "input Y is missing"),
        ("tile", "X", {}, ValueError, "attribute repeat_times is missing"),
        ("cast", "X", {}, ValueError, "attribute out_dtype is missing"),
        ("reshape2", "X Extra", {"shape": [6]}, NotImplementedError, "Extra is not supported"),
        ("split", "X", {"num": 4}, ValueError, "num=4 must divide"),
    ],
)
def test_a_bad_op_is_named_and_not_added(block, type_, slots, attrs, error, message):
    inputs = dict.fromkeys(slots.split(), paddle.static.data("x", [2, 3]))
    with pytest.raises(error, match=message):
        block.append_op(type=type_, inputs=inputs, outputs={"Out": block.create_var()}, attrs=attrs)
    assert not block.ops
