"""What an export must not freeze or lose: writes to views, Python's state, and the layer's own attributes."""

import json
import math
import types

import numpy as np
import pytest

import paddle
import paddle.nn.functional as F
from export.exported import checked_types, normal, round_trip, run, spec
from ops.harness import running
from paddle import nn
from sampan._formats import program_desc

INPUTS = normal(1, 4), normal(3, 4), normal(4, 4)
SETTINGS, COUNT = {"factor": 1}, 0


@pytest.fixture(autouse=True)
def _on_numpy():
    paddle.seed(0)
    with running("reference"):
        yield


def saved(folder, function):
    paddle.jit.save(function, folder / "model", [spec(None, 4)])
    return program_desc.decode((folder / "model.pdmodel").read_bytes())


def writes_to_views(x):
    x = x * 1
    row = x[0]
    x[0][1] = 7.0
    x[:, 1::2].clip_(min=0)
    for i in range(x.shape[0]):
        x[i, 2:].add_(row[:2])
    x.T[3] = 5.0
    x.reshape([-1])[0] = 9.0
    return x, row


def reshapes_in_place(x):
    x = x * 1
    square = x[:1].reshape([2, 2]).T
    square.reshape([-1])[1] = 3.0  # a copy
    x[0].unsqueeze_(0)
    return x, square


def nested_attributes(x):
    layer = nn.Sequential(nn.Layer())
    layer[0].factor, layer[0].state = 1, types.SimpleNamespace(value=x)
    if x.shape[0] > 2:
        layer[0].factor, layer[0].state.value = 2, x + 1
    return layer[0].state.value * layer[0].factor


def closures_and_globals(x):
    count, SETTINGS["factor"] = 1, 1

    def bump():
        nonlocal count
        count += 1

    for _ in range(x.shape[0]):
        bump()
    if x.shape[0] > 2:
        SETTINGS["factor"] = 3
    return x * count * SETTINGS.pop("factor")


def numbers_from_extents(x):
    n = x.shape[0]
    return x * (n // 2 or 5) + (n % 3 and 7) + math.ceil(n / 2) + math.floor(n / 3) + math.sqrt(n)


def compared_shapes(x):
    if x.shape[0] > 99:
        raise ValueError("too many rows")
    if x.shape != x.T.shape:
        x = x + 1
    if tuple(x.shape) == (3, 4) or x.shape[0] not in {3, 4}:
        x = x * 2
    return x if any(n == 1 for n in x.shape) else -x


@pytest.mark.parametrize(
    "function",
    [
        writes_to_views, reshapes_in_place, nested_attributes, closures_and_globals, numbers_from_extents,
        compared_shapes,
    ],
)  # fmt: skip
def test_an_export_does_what_eager_mode_does(function, tmp_path):
    round_trip(tmp_path, function, [spec(None, 4)], *INPUTS)


def _changes_an_array(x):
    factor = np.ones(1)
    if x.shape[0] > 2:
        factor[0] = 5
    return x * float(factor[0])


def _changes_a_global(x):
    global COUNT
    if x.shape[0] > 2:
        COUNT += 1
    return x * COUNT


def _advances_an_iterator(x):
    steps = iter(range(9))
    for _ in range(x.shape[0]):
        x = x + next(steps)
    return x


def _catches_the_refusal(x):
    try:
        return x * [1, 2, 3, 4, 5][x.shape[0]]
    except TypeError:
        return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (_changes_an_array, "ndarray in factor"),
        (_changes_a_global, "global COUNT"),
        (_advances_an_iterator, "iterator in steps"),
        (_catches_the_refusal, "only a run will compute"),
    ],
)
def test_what_would_be_frozen_is_refused(function, message, tmp_path):
    with pytest.raises(NotImplementedError, match=message):
        saved(tmp_path, function)


def test_a_named_unknown_axis_is_squeezed(tmp_path):
    round_trip(tmp_path, lambda x: F.softmax(x.squeeze(0), 0), [spec(None, 4)], INPUTS[0])
    with pytest.raises(ValueError, match="cannot fill"):
        run(str(tmp_path / "model"), INPUTS[1])


class Caching(nn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.linear = None, nn.Linear(4, 4)

    def forward(self, x):
        if self.table is None:
            self.table = paddle.arange(4.0)
        return self.linear(x) + self.table

    def noisy(self, x):
        return F.dropout(x, 0.5, training=self.training)


def test_the_layer_is_left_as_it_was(tmp_path):
    layer = Caching()
    layer.linear(paddle.ones([1, 4]))
    saved(tmp_path, layer)
    assert layer.table is None
    layer.linear = other = nn.Identity()
    assert layer.linear is other


def test_layers_that_a_function_uses_are_in_evaluation_mode(tmp_path):
    first, second = Caching(), nn.Sequential(nn.BatchNorm1D(4), nn.Dropout(0.5))

    def function(x):
        x = first.noisy(x)
        if x.shape[0] > 2:
            return second(x)
        return second(-x)

    saved(tmp_path, function)
    assert first.training
    assert second[1].training
    first.eval(), second.eval()
    for x in INPUTS:
        np.testing.assert_allclose(run(str(tmp_path / "model"), x)[0], function(paddle.to_tensor(x)), rtol=1e-5)


def test_batch_norm_in_a_branch_can_be_fine_tuned(tmp_path):
    layer = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1D(4))
    saved(tmp_path, lambda x: layer(x) if x.shape[0] > 2 else x)
    loaded, x = paddle.jit.load(tmp_path / "model").train(), paddle.to_tensor(INPUTS[1])
    for each in (loaded, layer.eval()):
        each(x).square().sum().backward()
    (weight,) = [parameter for parameter in loaded.parameters() if parameter.ndim == 2]
    np.testing.assert_allclose(weight.grad, layer[0].weight.grad, rtol=1e-4, atol=1e-5)


def test_a_compiled_data_parallel_layer_keeps_its_specs_and_keys(tmp_path):
    with pytest.warns(UserWarning, match="only process"):
        layer = paddle.jit.to_static(paddle.DataParallel(nn.Linear(4, 2)), [spec(None, 4)])
    paddle.jit.save(layer, tmp_path / "model")
    loaded, x = paddle.jit.load(tmp_path / "model"), paddle.to_tensor(INPUTS[1])
    assert sorted(loaded.state_dict()) == ["bias", "weight"]
    np.testing.assert_allclose(loaded(x), layer(x), rtol=1e-5)


def test_settings_beside_a_model_are_no_method_of_it(tmp_path):
    saved(tmp_path, nn.ReLU())
    (tmp_path / "model.config.json").write_text(json.dumps({"labels": 4}))
    assert paddle.jit.load(tmp_path / "model")(paddle.full([1, 4], -1.0)).sum() == 0


# Forms that Paddle's own loaders get wrong


def test_no_inner_block_reads_a_dropouts_result(tmp_path):
    def function(x):
        x = F.dropout(x, 0.5, training=False)
        return x * 2 if x.shape[0] > 2 else -x

    main, *inner = saved(tmp_path, function).blocks
    (dropped,) = [op.outputs["Out"] for op in main.ops if op.type == "dropout"]
    assert inner
    assert dropped not in [names for block in inner for op in block.ops for names in op.inputs.values()]
    round_trip(tmp_path, function, [spec(None, 4)], *INPUTS)


def test_a_cast_has_the_attribute_that_its_gradient_reads(tmp_path):
    (main,) = saved(tmp_path, lambda x: x.astype("float64")).blocks
    assert ["use_mkldnn" in op.attrs for op in main.ops if op.type == "cast"] == [True]


def test_a_division_has_a_whole_first_operand_and_no_0d_one(tmp_path):
    def function(x):
        return 1 / x, x[:, :1] / x, x / 3, x.sum() / 3

    (main,) = saved(tmp_path, function).blocks
    shapes = {var.name: var.shape for var in main.vars}
    divisions = [op for op in main.ops if op.type == "elementwise_div"]
    assert [shapes[op.inputs["X"][0]] for op in divisions] == [[-1, 4]] * 3 + [[1]]
    assert all(shapes[op.inputs["Y"][0]] for op in divisions)
    round_trip(tmp_path, function, [spec(None, 4)], *INPUTS)


def test_outputs_have_paddles_names_only_after_a_scale_of_their_own(tmp_path):
    assert saved(tmp_path, lambda x: x * 3).fetch_names() == ["save_infer_model/scale_0.tmp_0"]
    assert checked_types(tmp_path / "model") == ["feed", "scale", "assign", "scale", "fetch"]
    assert saved(tmp_path, lambda x: (x > 0, x + 1)).fetch_names() == ["fetch_name_0", "fetch_name_1"]
