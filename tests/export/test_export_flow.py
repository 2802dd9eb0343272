"""Python's control flow on tensors, in exported functions."""

import numpy as np
import pytest

import paddle
from export.exported import normal, round_trip, spec
from paddle import nn, static

INPUTS = abs(normal(2, 3)), -abs(normal(4, 3)), normal(5, 3) * 9


def branches(x):
    if x.sum() > 0:
        y, factor = x + 1, 2
        scratch = x.sum()
    elif x.shape[0] > 4 and not x.max() < 0:
        y, factor = x[:2], 3
        scratch = x
    else:
        y, factor = -x, 0.5
    scratch = 1
    return y * factor + scratch


def early_returns(x):
    if x.mean() > 0:
        if 1 < x.shape[0] < 3:
            return x * 2, x.sum()
        x = x.sum(0)
        return x[None], x.max()
    y = x - 1
    return y, y.min()


def expressions(x):
    y = x if x.sum() > 0 or x.shape[0] == 4 else x * 0
    return y * max(x.shape[0], 3) + float(len(x)) + int(x.sum())


def while_loop(x):
    steps, a, b = 0, x, x * 2
    while a.abs().sum() < 200:
        a, b = b, a + b
        steps += 1
    return a, b, steps


def breaks(x):
    total = 0
    for i in range(x.shape[0]):
        if i == 1:
            continue
        if x[i].sum() > 5:
            break
        total = total + x[i] * i
    else:
        total = total - 1
    return total + x[0]


def returns_from_loops(x):
    while True:
        for row in x:
            if row.abs().sum() > 40:
                return row
        x = x * 3


def decodes(x):
    rows = [x[0]]
    for _ in range(100):
        rows.append(rows[-1] * 2 + 0.1)
        if rows[-1].abs().sum() > 50:
            break
    return paddle.stack(rows, 1), paddle.concat(rows), len(rows)


def unrolls(x):
    for factor in (2.0, 3.0, 4.0):
        x = x * factor
        if x.abs().max() > 7:
            break
    return x


def writes_in_place(x):
    y, state = x.clone(), {"count": 0}
    for i, row in enumerate(x):
        if row.sum() > 0:
            y[i] = 0
            state["count"] += 1
    return y, state["count"]


def grows(x):
    while x.shape[0] < 7:
        x = paddle.concat([x, x[-2:] + 1])
    return x


def explicit(x):
    y = static.nn.cond(x.sum() > 0, lambda: x + 1, lambda: x[:1])
    return static.nn.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), [paddle.zeros([], "int64"), y])


@paddle.no_grad()
def _halved(x):
    while x.abs().max() > 1:
        x = x / 2
    return x


class _Gate(nn.Layer):
    def forward(self, x):
        self.__last = x
        if x.sum() > 0:
            self.__last = _halved(x)
        return self.__last


class _Derived(_Gate):
    def forward(self, x):
        return super().forward(x) if x.shape[0] != 4 else x


def sublayers(x, inner=nn.Sequential(nn.Tanhshrink(), _Derived())):  # noqa: B008
    return inner(x)


FUNCTIONS = [
    branches, early_returns, expressions, while_loop, breaks, returns_from_loops, decodes, unrolls, writes_in_place,
    grows, explicit, sublayers,
]  # fmt: skip


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_tensor_decides(function, tmp_path):
    assert {"conditional_block", "while"} & set(round_trip(tmp_path, function, [spec(None, 3)], *INPUTS))


def test_python_values_leave_no_trace(tmp_path):
    def function(x):
        counter, n = iter(range(9)), 0
        for i in counter:
            try:
                if i == 2:
                    break
            finally:
                x = x + 1
        while (n := n + 1) < 3:
            x = x * 2
        assert x.shape[0] > 0
        if x is None or not n:
            return None
        return x + next(counter)

    assert set(round_trip(tmp_path, function, [spec(None, 3)], *INPUTS)) == {"feed", "scale", "assign", "fetch"}


def test_a_layer_is_left_as_it_was(tmp_path):
    layer = _Gate()
    before = dict(vars(layer))
    paddle.jit.save(layer, tmp_path / "model", [spec(None, 3)])
    assert vars(layer) == before
    assert layer.training


def _grown(x, entry=lambda row: row):
    entries = []
    for row in x:
        entries.append(entry(row))  # noqa: PERF401
    return entries


@pytest.mark.parametrize(
    "function",
    [
        lambda x: paddle.concat(_grown(x, paddle.sum), -1),
        lambda x: x + len(range(3, x.shape[0])),
        lambda x: x * (x.shape[0] in {2: "two"}),
    ],
)
def test_python_on_an_unknown_extent(function, tmp_path):
    round_trip(tmp_path, function, [spec(None, 3)], normal(2, 3), normal(5, 3))


def test_a_grown_list_is_joined_only_along_an_axis_that_it_has(tmp_path):
    with pytest.raises(ValueError, match="axis must be from -2 to 1, but is 5"):
        paddle.jit.save(lambda x: paddle.stack(_grown(x), 5), tmp_path / "model", [spec(None, 3)])


def _two_ranks(x):
    y = x if x.sum() > 0 else x.sum()
    return y + 1


def _sometimes_none(x):
    if x.sum() > 0:
        return x
    return None


def _sometimes_set(x):
    y = None
    if x.sum() > 0:
        y = x
    return x if y is None else y


@paddle.jit.not_to_static
def _left_alone(x):
    return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (_two_ranks, r"float32\[-1, 3\] or float32\[\](.|\n)*return y \+ 1"),
        (_sometimes_none, "the result cannot be exported"),
        (_sometimes_set, "the variable y cannot be exported"),
        (_left_alone, r"bool\(\) needs the value(.|\n)*return x if"),
        (lambda x: x if x > 0 else -x[:, 0], "it must have one element|a tensor decides"),
        (lambda x: x * np.sum(np.asarray(x)), "needs the values"),
        (lambda x: _grown(x).pop(), "it can only grow"),
    ],
)
def test_what_no_program_can_hold_is_refused(function, message, tmp_path):
    with pytest.raises(NotImplementedError, match=message):
        paddle.jit.save(function, tmp_path / "model", [spec(None, 3)])
    assert not list(tmp_path.iterdir())
    assert paddle.in_dynamic_mode()
