"""Calls whose results depend on the release of Paddle. Run on a real 2.6 or 1.8, it prints the ones that differ."""

import numpy as np

import paddle

I64, I32, F32, F64 = "int64", "int32", "float32", "float64"
# Each call, with what 1.8, 2.4 and 2.6 give. None is for a release that cannot make the call.
CALLS = {
    "t([7, -7]) / t([2, 2])": [(I64, [3, -3]), (F32, [3.5, -3.5]), (F32, [3.5, -3.5])],
    "t([7, -7]) // 2": [(I64, [3, -3]), None, (I64, [3, -4])],
    "t([7, -7]) % 2": [(I64, [1, -1]), None, (I64, [1, 1])],
    "divide(t([7, -7]), t([2, 2]))": [(I64, [3, -3])] * 3,
    "round(t([0.5, 1.5, 2.5, -2.5, 0.49999997], F32))": [(F32, [1, 2, 3, -3, 0])] * 3,
    "shape(t([1, 2]))": [(I32, [2])] * 3,
    "repr(t([1, 2]).shape)": ["[2]"] * 3,
    "sum(t([1, 2], F32))": [(F32, [3]), (F32, [3]), (F32, 3)],
    "t([1, 2], F32)[1]": [(F32, [2]), (F32, [2]), (F32, 2)],
    "t([1]) + t([1.5], F32)": [None, (I64, [2]), (I64, [2])],
    "t([1], I32) + t([1])": [None, (I32, [2]), (I32, [2])],
    "t([1]) < t([1.5], F32)": [None, ("bool", [False]), ("bool", [False])],
    "t([1]) + np.array([1.5])": [None, None, (I64, [2])],
    "t([1]) + t(1.5, F32)": [None, (I64, [2]), (I64, [2])],
    "t([1.5], F32) + t(1.0, F64)": [None, (F32, [2.5]), (F64, [2.5])],
    "t([1]) + 1.5": [None, (F32, [2.5]), (F32, [2.5])],
    "t([True]) + 1": [None, None, ("bool", [True])],
    "t([True]) * 0": [None, None, ("bool", [False])],
    "t([1, 2], F32).mean()": [None, (F32, [1.5]), (F32, 1.5)],
    "t([1, 2]).numel()": [None, (I64, [2]), (I64, 2)],
    "list(t([1, 2]))[1]": [None, (I64, [2]), (I64, 2)],
    "paddle.nn.L1Loss()(t([1], F32), t([3], F32))": [None, (F32, [2]), (F32, 2)],
    "t([2.5], F32).round_()": [None, (F32, [3]), (F32, [3])],
    "written_through_slice()": [None, (I64, [1, 2]), (I64, [9, 2])],
}


def t(values, dtype=None):
    return paddle.to_tensor(np.array(values, dtype))


def written_through_slice():
    x = t([1, 2])
    x[:1][0] = 9
    return x


def differences(functions):
    column = ["1.8", "2.4", "2.6"].index(paddle.__version__[:3])
    for call, results in CALLS.items():
        if results[column] is not None:
            found = eval(call, globals(), functions)
            found = found if isinstance(found, str) else (found.numpy().dtype.name, found.numpy().tolist())
            if found != results[column]:
                yield f"{call} gives {found}, not {results[column]}"


if hasattr(paddle, "to_tensor"):
    paddle.disable_static()
    print(*differences({name: getattr(paddle, name) for name in ("divide", "round", "shape", "sum")}), sep="\n")
else:
    from paddle.fluid import dygraph, layers

    paddle.to_tensor = dygraph.to_variable
    with dygraph.guard():
        names = {
            "divide": layers.elementwise_div,
            "round": layers.round,
            "shape": layers.shape,
            "sum": layers.reduce_sum,
        }
        print(*differences(names), sep="\n")
