"""Ops and layers, exported with extents that are not known."""

import numpy as np
import pytest

import paddle
import paddle.nn.functional as F
from export.exported import SLOTS, normal, round_trip, spec
from paddle import nn
from sampan._export import signatures
from sampan._formats.program_desc import BlockDesc, OpDesc, ProgramDesc
from sampan.base._loading import unknown_ops


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


# Each takes [None, 4, None, None].
CALLS = {
    "reshape": lambda x: (x.reshape([x.shape[0], 2, -1, x.shape[3]]), x.flatten(2), x.reshape([0, 0, -1]), x.flatten()),
    "made": lambda x: (paddle.zeros([x.shape[0], 2]), paddle.full(x.shape[2:], x.mean()), paddle.eye(x.shape[3])),
    "ranges": lambda x: (
        paddle.arange(x.shape[2]),
        paddle.arange(1, x.shape[3], 0.5),
        paddle.linspace(0, 1, x.shape[2]),
    ),
    "expand": lambda x: (x[:1, :1].expand([x.shape[0], 3, -1, -1]), x.tile([x.shape[0], 2]), x[0, 0, 0].expand_as(x)),
    "slices": lambda x: (x[:, 1:, : x.shape[2] // 2, -1], x[..., ::-2], x[x.shape[0] - 1, None, ::3], x[:, :, 4:1:-1]),
    "picks": lambda x: (x[:, [0, 2]], x[x > 1], x.take_along_axis(x.argmax(2, keepdim=True), 2), x.topk(x.shape[0])[1]),
    "assign": lambda x: (
        assigned(x, (..., slice(1, x.shape[3] - 1, 2)), 1.5),
        assigned(x, x > 0, 0),
        assigned(x, 0, x[-1]),
    ),
    "numbers": lambda x: (
        x / x.shape[2] ** 0.5,
        paddle.to_tensor([x.shape[0] * x.shape[3], 2]),
        paddle.shape(x),
        x.numel(),
    ),
    "integers": lambda x: (
        (n := (x * 9).astype("int32")) // -4,
        n % 4,
        n.sum(1),
        n.sign(),
        (n / 2).round(),
        (n > 0).any(1),
    ),
    "cuts": lambda x: (*x.chunk(2, 1), *paddle.concat([x, x], 2).chunk(2, 2), x.roll(1, 3), x.repeat_interleave(2, 2)),
    "grids": lambda x: (*paddle.meshgrid(x[0, 0, 0], x[0, 0, :, 0]), x.tril(), paddle.where(x[:1] > 0, x, x[..., :1])),
    "pad": lambda x: (
        F.pad(x, [0, -x.shape[3] % 4, 1, 0]),
        F.pad(x, [1, 2, 0, 1], "reflect"),
        F.pad(x, [1, 0, 0, 2], value=3),
    ),
    "resize": lambda x: (F.interpolate(x[..., :3], x.shape[2:], mode="bilinear"), F.interpolate(x, scale_factor=1.5)),
    "pools": lambda x: (F.adaptive_avg_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1), F.avg_pool1d(x[0], 2), F.unfold(x, 2)),
    "products": lambda x: (
        paddle.einsum("bchw,bdhw->bcd", x, x),
        x @ x.transpose([0, 1, 3, 2]),
        F.normalize(x),
        x.var(2),
    ),
    "compared": lambda x: (
        x.equal_all(x.flip(0).flip(0)),
        x.equal_all(x[1:]),
        x[2:].is_empty(),
        (x > 0)[[1, 0]],
        x.reduce_as(x[0, 0]),
    ),
    "halves": lambda x: (x.astype("float16") * 2).astype("float32").clip(-1, 1),
}


@pytest.mark.parametrize("name", CALLS)
def test_calls_on_unknown_extents(name, tmp_path):
    round_trip(tmp_path, CALLS[name], [spec(None, 4, None, None)], normal(2, 4, 5, 6), normal(3, 4, 8, 7))


def test_layers_keep_their_own_ops(tmp_path):
    net = nn.Sequential(
        nn.Conv2D(4, 8, 3, padding=1),
        nn.BatchNorm2D(8),
        nn.Hardswish(),
        nn.Conv2D(8, 8, 3, groups=8),
        nn.GroupNorm(2, 8),
        nn.PReLU(8),
        nn.Conv2DTranspose(8, 4, 2, 2),
        nn.InstanceNorm2D(4),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2D(2),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(16, 5),
        nn.LayerNorm(5),
        nn.Softmax(),
    )
    net(paddle.to_tensor(normal(2, 4, 6, 6)))
    types = round_trip(tmp_path, net.eval(), [spec(None, 4, None, None)], normal(1, 4, 5, 6), normal(3, 4, 8, 7))
    own = "conv2d batch_norm hard_swish depthwise_conv2d group_norm prelu conv2d_transpose instance_norm"
    assert {*own.split(), "bilinear_interp_v2", "pool2d", "dropout", "matmul_v2", "layer_norm", "softmax"} <= set(types)
    assert "shape" not in types


class Recurrent(nn.Layer):
    def __init__(self, rnn):
        super().__init__()
        self.rnn = rnn

    def forward(self, x, lengths):
        return self.rnn(x), self.rnn(x, sequence_length=lengths)


class Cell(nn.GRUCell):
    def forward(self, inputs, states=None):
        return super().forward(inputs.tanh(), states)


RECURRENT = {
    "lstm": lambda: nn.LSTM(3, 4, 2, "bidirect"),
    "gru": lambda: nn.GRU(3, 4, direction="bidirect"),
    "relu": lambda: nn.SimpleRNN(3, 4, activation="relu"),
    "plain cell": lambda: nn.RNN(nn.LSTMCell(3, 4)),
    "cell": lambda: nn.RNN(Cell(3, 4), is_reverse=True),
}
SEQUENCES = (normal(2, 5, 3), np.array([5, 2])), (normal(3, 2, 3), np.array([1, 2, 2]))


@pytest.mark.parametrize("name", RECURRENT)
def test_recurrences_of_any_length(name, tmp_path):
    types = round_trip(
        tmp_path, Recurrent(RECURRENT[name]()), [spec(None, None, 3), spec(None, dtype="int64")], *SEQUENCES
    )
    assert ("while" if name == "cell" else "rnn") in types


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(9, 8), self.create_parameter([1, 16, 8])
        self.core = nn.Transformer(8, 2, 1, 1, 16)

    def forward(self, source, target):
        a, b = (self.words(ids) + self.places[:, : ids.shape[1]] for ids in (source, target))
        return self.core(a, b, tgt_mask=self.core.generate_square_subsequent_mask(b.shape[1]))


SENTENCES = [
    tuple(np.random.default_rng(n).integers(0, 9, (batch, n)) for n in (batch + 3, 4 - batch)) for batch in (1, 2)
]


def test_a_transformer_of_any_length(tmp_path):
    round_trip(tmp_path, Translator().eval(), [spec(None, None, dtype="int64")] * 2, *SENTENCES)


def test_a_vision_model_of_any_size(tmp_path):
    net = paddle.vision.models.shufflenet_v2_x0_25(num_classes=3).eval()
    round_trip(tmp_path, net, [spec(None, 3, None, None)], normal(2, 3, 32, 40))


def test_a_library_may_append_ops(tmp_path):
    def function(x):
        if paddle.in_dynamic_mode():
            return x.topk(2)
        helper = paddle.base.layer_helper.LayerHelper("top")
        values, places = (helper.create_variable_for_type_inference(dtype) for dtype in (x.dtype, "int64"))
        helper.append_op(type="top_k_v2", inputs={"X": x}, outputs={"Out": values, "Indices": [places]}, attrs={"k": 2})
        return values, places

    assert "top_k_v2" in round_trip(tmp_path, function, [spec(None, 5)], normal(3, 5))


def test_an_op_that_paddle_lacks_is_named_with_its_line(tmp_path):
    def function(x):
        return paddle.linalg.matrix_exp(x)

    with pytest.raises(NotImplementedError, match=r"op matrix_exp(.|\n)*test_export_ops(.|\n)*return paddle.linalg"):
        paddle.jit.save(function, tmp_path / "model", [spec(3, 3)])


def test_every_signature_is_paddles_and_can_be_loaded():
    desc = ProgramDesc([BlockDesc(ops=list(map(OpDesc, signatures.table())))])
    assert not unknown_ops(desc)
    for type_, signature in signatures.table().items():
        assert signature.outputs == [s.rstrip("?") for s in SLOTS[type_]["outputs"] if s != "ReserveSpace?"]
        assert {name: attr.type for name, attr in signature.attributes({}).items()}.items() <= SLOTS[type_][
            "attrs"
        ].items()
