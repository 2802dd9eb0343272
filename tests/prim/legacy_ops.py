"""Uses of ops by their legacy names, and a runner that works on Sampan and on PaddlePaddle alike.

Run this file with PaddlePaddle 2.6.2 to record what it gives in legacy_ops.json.
"""

import json
import pathlib
import re
from typing import NamedTuple

import numpy as np

RECORDED = pathlib.Path(__file__).with_suffix(".json")
_rng = np.random.RandomState(0)  # its stream is frozen


def real(*shape, low=-2.0):
    return np.asarray(_rng.uniform(low, 2, shape), np.float32)


def positive(*shape):
    return real(*shape, low=0.3)


def ints(*values):
    return np.array(values, np.int64)


class Use(NamedTuple):
    """`outputs` lists slots. The first is differentiated. "Out*2" has two variables, "Out=X" is written to X."""

    type: str
    inputs: dict
    outputs: str = "Out"
    attrs: dict = {}  # noqa: RUF012
    gradients: str = ""  # the input slots to differentiate


def unary(type_, x=None, outputs="Out", **attrs):
    return Use(type_, {"X": real(2, 3, 4) if x is None else x}, outputs, attrs, "X")


def binary(type_, x, y, gradients="X Y", **attrs):
    return Use(type_, {"X": x, "Y": y}, "Out", attrs, gradients)


def plain(type_, inputs, outputs="Out", **attrs):
    return Use(type_, inputs, outputs, attrs)


def image(type_="pool2d", **attrs):
    return unary(type_, real(1, 2, 5, 6), **{"ksize": [2, 3]} | attrs)


def conv(x, **attrs):
    return Use("conv2d", {"Input": x, "Filter": real(4, 2, 2, 3)}, "Output", attrs, "Input Filter")


def batch_norm(x, **attrs):
    inputs = {"X": x, "Scale": real(3), "Bias": real(3), "Mean": real(3), "Variance": positive(3)}
    mark = "!" if attrs.get("is_test") or attrs.get("use_global_stats") else ""
    outputs = f"Y MeanOut=Mean VarianceOut=Variance SavedMean{mark} SavedVariance{mark} ReserveSpace!"
    return Use("batch_norm", inputs, outputs, attrs, "" if attrs.get("is_test") else "X Scale Bias")


def cross_entropy(x, label, **attrs):
    return Use("softmax_with_cross_entropy", {"Logits": x, "Label": label}, "Loss Softmax", attrs, "Logits")


def step(type_, state, **attrs):
    inputs = {"Param": real(2, 3), "Grad": real(2, 3), "LearningRate": np.float32([0.1])} | state
    return Use(type_, inputs, " ".join(f"{slot}Out={slot}" for slot in ("Param", *state)), attrs)


SHAPED = "Out XShape!"
USES = [
    *[binary(f"elementwise_{kind}", real(2, 3), positive(3)) for kind in ("add", "sub", "mul", "div", "max", "min")],
    binary("elementwise_add", real(2, 3, 4), real(3), axis=1),
    binary("elementwise_mul", real(2), real(2, 3), axis=0),
    binary("elementwise_pow", positive(2, 3), real(2, 3)),
    binary("elementwise_mod", real(5), positive(5), ""),
    binary("elementwise_floordiv", ints(7, 9, 4), ints(2, 3, 5), ""),
    binary("elementwise_div", ints(7, -9, 4), ints(2, 4, 5), ""),
    *[
        binary(type_, ints(1, 2, 3), ints(3, 2, 1), "")
        for type_ in ("equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal")
    ],
    *[binary(f"logical_{kind}", real(8) > 0, real(8) > 0, "") for kind in ("and", "or", "xor")],
    plain("logical_not", {"X": real(5) > 0}),
    binary("bmm", real(2, 3, 4), real(2, 4, 2)),
    binary("matmul_v2", real(2, 3, 4), real(4, 2)),
    binary("matmul_v2", real(4, 3), real(2, 4), trans_x=True, trans_y=True),
    binary("matmul_v2", real(4), real(2, 4, 3)),
    binary("matmul_v2", real(4), real(4)),
    binary("matmul", real(4, 3), real(4, 2), transpose_X=True, alpha=0.5),
    binary("mul", real(2, 3, 2), real(6, 2)),
    binary("mul", real(2, 3, 2), real(2, 2, 2), x_num_col_dims=2),
    *map(unary, ["tanh", "relu", "sigmoid", "silu", "exp", "square", "abs", "assign", "mean", "gelu", "leaky_relu"]),
    *[unary(type_, positive(5)) for type_ in ("log", "sqrt", "rsqrt")],
    unary("gelu", approximate=True),
    unary("leaky_relu", alpha=0.3),
    unary("softmax"),
    unary("softmax", axis=1),
    unary("log_softmax", axis=-2),
    unary("pow", positive(5), factor=2.5),
    unary("clip", min=-0.5, max=1.0),
    unary("scale", scale=3.0, bias=1.0),
    unary("scale", scale=3.0, bias=1.0, bias_after_scale=False),
    unary("cast", in_dtype=5, out_dtype=6),
    plain("cast", {"X": real(5)}, in_dtype=5, out_dtype=2),
    unary("cumsum", axis=1),
    unary("cumsum", exclusive=True, reverse=True),
    unary("cumsum", exclusive=True, flatten=True),
    *[
        unary(f"reduce_{kind}", **attrs)
        for kind in ("sum", "mean", "max", "min", "prod")
        for attrs in ({"dim": [-1]}, {"dim": [0, 2], "keep_dim": True}, {"reduce_all": True})
    ],
    unary("reduce_max", np.float32([[1, 3, 3], [2, 2, 2]]), dim=[1]),
    plain("reduce_sum", {"X": real(2, 3)}, dim=[0], in_dtype=5, out_dtype=6),
    plain("arg_max", {"X": real(2, 3)}, axis=-1, keepdims=True),
    plain("arg_min", {"X": real(2, 3)}, axis=0, flatten=True, dtype=2),
    Use("sum", {"X": [real(3), real(3), real(3)]}, gradients="X"),
    Use("concat", {"X": [real(2, 1), real(2, 3)]}, "Out", {"axis": -1}, "X"),
    Use("stack", {"X": [real(2, 3), real(2, 3)]}, "Y", {"axis": -2}, "X"),
    unary("split", outputs="Out*2", num=2, sections=[], axis=2),
    unary("split", outputs="Out*2", sections=[1, 2], axis=1),
    unary("split", outputs="Out*2", sections=[-1, 1], axis=2),
    unary("top_k_v2", outputs="Out Indices", k=2),
    unary("top_k_v2", outputs="Out Indices", k=2, axis=1, largest=False),
    plain("fill_constant", {}, shape=[2, 3], dtype=5, value=1.5),
    plain("fill_constant", {}, shape=[], dtype=2, value=4.0),
    plain("fill_constant", {}, shape=[1], dtype=3, str_value="123456789012"),
    plain("uniform_random", {}, "Out?", shape=[2, 3], dtype=6),
    plain("gaussian_random", {}, "Out?", shape=[2, 3], dtype=5),
    plain("fill_any_like", {"X": real(2, 3)}, value=2.0),
    plain("fill_any_like", {"X": real(2, 3)}, value=2.0, dtype=3),
    unary("expand_v2", real(3, 1), shape=[2, -1, 2]),
    unary("expand_v2", real(3, 1), shape=[3, 2]),
    unary("tile", real(2, 3), repeat_times=[2, 1, 2]),
    plain("one_hot_v2", {"X": ints(2, 0)}, depth=3),
    unary("reshape2", outputs=SHAPED, shape=[0, -1]),
    unary("reshape2", outputs=SHAPED, shape=[6, 4]),
    unary("transpose2", outputs=SHAPED, axis=[2, 0, 1]),
    unary("squeeze2", real(1, 3, 1), SHAPED, axes=[-1, 1]),
    unary("squeeze2", real(3, 1, 1), SHAPED, axes=[]),
    unary("unsqueeze2", real(3), SHAPED, axes=[0, -1]),
    unary("flatten_contiguous_range", outputs=SHAPED, start_axis=1, stop_axis=-1),
    Use("slice", {"Input": real(3, 4)}, "Out", {"axes": [1], "starts": [-3], "ends": [99]}, "Input"),
    Use(
        "slice", {"Input": real(3, 4)}, "Out", {"axes": [0], "starts": [1], "ends": [2], "decrease_axis": [0]}, "Input"
    ),
    plain("shape", {"Input": real(2, 3)}),
    plain("size", {"Input": real(2, 3)}),
    plain("gather", {"X": real(3, 4), "Index": ints(2, 0, 2)}, axis=1),  # Paddle's gradient for this is wrong
    Use("gather", {"X": real(3, 4), "Index": ints([2], [0])}, "Out", {}, "X"),
    Use("gather_nd", {"X": real(3, 4, 2), "Index": ints([2, 1], [0, 3])}, "Out", {}, "X"),
    Use("scatter", {"X": real(3, 2), "Ids": ints(2, 0), "Updates": real(2, 2)}, "Out", {}, "X Updates"),
    Use(
        "scatter", {"X": real(3, 2), "Ids": ints(1, 1), "Updates": real(2, 2)}, "Out", {"overwrite": False}, "X Updates"
    ),
    Use("where", {"Condition": real(5) > 0, "X": real(5), "Y": real(5)}, gradients="X Y"),
    plain("where_index", {"Condition": real(3, 3) > 0}),
    plain("range", {"Start": ints(1), "End": ints(8), "Step": ints(3)}),
    Use("lookup_table_v2", {"W": real(4, 2), "Ids": ints([1], [3], [1])}, "Out", {}, "W"),
    Use("lookup_table_v2", {"W": real(4, 2), "Ids": ints(1, 3)}, "Out", {"padding_idx": 3}, "W"),
    Use("huber_loss", {"X": real(4, 1), "Y": real(4, 1)}, "Out Residual", {"delta": 1.5}, "X Y"),
    conv(real(1, 2, 4, 5)),
    conv(real(1, 4, 4, 5), strides=[2, 1], paddings=[1, 0, 2, 1], dilations=[1, 2], groups=2),
    conv(real(1, 4, 5, 2), padding_algorithm="SAME", data_format="NHWC"),
    image(pooling_type="max", strides=[2, 2], ceil_mode=True),
    image(pooling_type="avg", paddings=[1, 1], exclusive=False),
    image(pooling_type="avg", adaptive=True),
    image(pooling_type="max", global_pooling=True, data_format="NHWC"),
    batch_norm(real(2, 3, 2, 2), momentum=0.8),
    batch_norm(real(2, 2, 2, 3), data_layout="NHWC"),
    batch_norm(real(4, 3), is_test=True),
    batch_norm(real(4, 3), use_global_stats=True),
    Use("layer_norm", {"X": real(2, 3, 2), "Scale": real(6), "Bias": real(6)}, "Y Mean Variance", {}, "X Scale Bias"),
    Use("layer_norm", {"X": real(2, 3, 4)}, "Y Mean Variance", {"begin_norm_axis": 2}, "X"),
    plain("dropout", {"X": real(2, 3)}, "Out Mask!", dropout_prob=0.2, is_test=True),
    unary("dropout", outputs="Out Mask", dropout_prob=0.0, dropout_implementation="upscale_in_train"),
    cross_entropy(real(3, 4), ints([1], [3], [2]), ignore_index=3),
    cross_entropy(real(2, 2), np.float32([[0.25, 0.75], [1, 0]]), soft_label=True),
    cross_entropy(positive(3, 2) / 2, ints([1, 0]), use_softmax=False, axis=0),
    step("sgd", {}),
    step("momentum", {"Velocity": real(2, 3)}, mu=0.8, use_nesterov=True),
    step(
        "adam",
        {
            "Moment1": real(2, 3),
            "Moment2": positive(2, 3),
            "Beta1Pow": np.float32([0.8]),
            "Beta2Pow": np.float32([0.9]),
        },
        beta1=0.8,
    ),
]


def build(paddle, use, batched):
    """Returns the op, its feed, and its outputs, each with a mark: ? compares only its type, and ! nothing."""
    block, feed, inputs, outputs, marked = paddle.static.default_main_program().global_block(), {}, {}, {}, []
    for slot, given in use.inputs.items():
        for number, array in enumerate(given if isinstance(given, list) else [given]):
            unknown = batched and slot in ("X", "Input", "Logits", "Label", "Ids", "Index", "Updates")
            variable = paddle.static.data(
                f"{slot}{number}", [-1, *array.shape[1:]] if unknown else array.shape, array.dtype
            )
            variable.stop_gradient = slot not in use.gradients.split()
            inputs.setdefault(slot, []).append(variable)
            feed[variable.name] = array.copy()
    for spelling in use.outputs.split():
        slot, count, target, mark = re.fullmatch(r"(\w+)(?:\*(\d))?(?:=(\w+))?([?!]?)", spelling).groups()
        names = [f"{slot}_{number}" for number in range(int(count or 1))]
        outputs[slot] = inputs.get(target) or [block.create_var(name=name, dtype="float32") for name in names]
        marked += [(variable, mark) for variable in outputs[slot]]
    return block.append_op(type=use.type, inputs=inputs, outputs=outputs, attrs=dict(use.attrs)), inputs, feed, marked


def run(paddle, use, prepare=lambda block: None, batched=False):
    """The outputs and then the gradients, as [dtype, shape, values], and the types and slots of the gradient ops."""
    main = paddle.static.Program()
    with paddle.static.program_guard(main, paddle.static.Program()):
        op, inputs, feed, marked = build(paddle, use, batched)
        fetches, slots = [(variable, mark) for variable, mark in marked if mark != "!"], []
        if use.gradients:
            for desc in paddle.base.core.get_grad_op_desc(op.desc, set(), [])[0]:
                named = [
                    sorted(slot for slot, names in side.items() if names) for side in (desc.inputs(), desc.outputs())
                ]
                slots.append([desc.type(), *named])
        prepare(main.global_block())
        if use.gradients:
            wanted = [variable for slot in use.gradients.split() for variable in inputs[slot]]
            targets = [paddle.sin(variable) for variable, _ in marked[: 1 + ("*" in use.outputs)]]
            fetches += [(gradient, "") for gradient in paddle.static.gradients(targets, wanted)]
    arrays = paddle.static.Executor(paddle.CPUPlace()).run(main, feed, [variable for variable, _ in fetches])
    values = [
        [array.dtype.name, list(array.shape), None if mark else array.ravel().tolist()]
        for array, (_, mark) in zip(arrays, fetches)
    ]
    return {"type": use.type, "values": values, "gradient_ops": slots}


if __name__ == "__main__":
    import paddle

    paddle.enable_static()
    lines = [
        re.sub(r"-?\d+\.\d+(e-\d+)?", lambda m: f"{float(m[0]):.7g}", json.dumps(run(paddle, use))) for use in USES
    ]
    RECORDED.write_text("[\n" + ",\n".join(lines) + "\n]\n")
