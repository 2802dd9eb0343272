"""Records small `.json` programs with their outputs, for tests/static/test_pir_programs.py and tests/test_onnx.py.

Run it with PaddlePaddle 3.3.1. It writes stored/pir-3.3.1.npz, which keeps an even sample of each large output.
"""

import inspect
import json
import os
import tempfile

import numpy as np

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.vision import ops

rng = np.random.RandomState(0)
# A model's inputs are those of these names that it takes. The first extent of x is dynamic.
INPUTS = {
    "x": rng.uniform(-1, 1, (3, 4, 6, 6)).astype("float32"),
    "w": rng.uniform(-1, 1, (4, 4, 3, 3)).astype("float32"),
    "i": np.array([2, 0], "int64"),
}


def put(x, index, value):
    x = x * 1
    x[index] = value
    return x


def arithmetic(x, i):
    positive = x.abs()
    return [
        x**2, positive**x, x / 3, 1 - x, x % 0.3, (i + 5) // 2, i % 2, paddle.maximum(x, -x), paddle.fmin(x, x * x),
        x.exp(), positive.log(), positive.sqrt(), positive.rsqrt(), x.sin(), x.tanh(), x.erf(), x.floor(), x.round(),
        x.sign(), x.square(), x.expm1(), x.log1p(), positive.log2(), (x * 3).trunc(), paddle.atan2(x, x - 0.5),
        x.clip(-0.2, 0.3), x.clip(x.min() / 2, x.max() / 2), x >= 0, x != 0, (x > 0) & ~(x > 0.5), x.isfinite(),
        paddle.logical_xor(x > 0, x > 0.5), paddle.where(x > 0, x, x * 2), paddle.lerp(x, x * 2, 0.3),
        paddle.masked_fill(x, x[:, :1] > 0, float("-inf")), paddle.add_n([x, positive]), (x * 9).astype("int32"),
    ]  # fmt: skip


def activations(x):
    return [
        F.relu(x), F.relu6(x * 9), F.gelu(x), F.gelu(x, True), F.silu(x), F.swish(x), F.mish(x), F.elu(x, 0.5),
        F.selu(x), F.celu(x, 2.0), F.leaky_relu(x, 0.1), F.sigmoid(x), F.hardswish(x * 5), F.hardsigmoid(x * 5),
        F.hardtanh(x * 2), F.softplus(x, 2), F.softsign(x), F.softshrink(x), F.hardshrink(x), F.tanhshrink(x),
        F.log_sigmoid(x), F.thresholded_relu(x, 0.2), F.softmax(x, 1), F.log_softmax(x), F.prelu(x, x[0, :, 0, 0]),
        F.maxout(x, 2),
    ]  # fmt: skip


def reductions(x):
    return [
        x.sum(1), x.mean([2, 3], keepdim=True), x.max(), x.min(-1), x.prod(1), x.amax(1), (x > 0).sum(), (x > 0).all(1),
        (x > 0.9).any(-1), x.argmax(1), x.argmin(), x.argsort(2, descending=True), *x.topk(2, 1), x.cumsum(1),
        x.logsumexp(1), x.std(1), paddle.linalg.norm(x, 3, 1), paddle.linalg.norm(x, "fro", [2, 3]), F.normalize(x),
        paddle.matmul(x, x, transpose_y=True), paddle.addmm(x[0, 0], x[0, 1], x[0, 2], 0.5, 2.0),
        paddle.einsum("bchw,bcwv->bchv", x, x), paddle.tril(x), paddle.triu(x, 1),
    ]  # fmt: skip


def shapes(x, i):
    n = x.shape[0]
    return [
        x.reshape([n, -1, 3]), x.reshape(paddle.shape(x.transpose([0, 2, 1, 3]))), x.flatten(1, 2).unsqueeze([0, -1]),
        x[:, :1].squeeze(1), paddle.concat([x, x * 2], 1), paddle.stack([x, x + 1], -1), *paddle.split(x, 2, 1),
        *paddle.split(x, [n, -1], 2), paddle.unbind(x, 1)[3], x.tile([n, 2, 1, 1]), x[:1].expand([n, -1, -1, -1]),
        x[:, :1].expand_as(x), x.flip([1, 2]), x.roll([1, -2], [0, 3]), paddle.repeat_interleave(x, 2, 1),
        *paddle.meshgrid(x[0, 0, 0], x[:, 0, 0, 0]), paddle.ones([n, 2]), paddle.full_like(x, 2, "int32"),
        paddle.full([2], x.max()), paddle.arange(n), paddle.linspace(0, 1, 5), paddle.eye(3), paddle.numel(x),
        paddle.to_tensor([1, 2]) + i, F.one_hot(i, 4), F.sequence_mask(i), F.pad(x, [1, 2, 0, 1], "reflect"),
        F.pad(x, [0, 0, 1, 0, 0, 0, 1, 2], value=2.0), F.pad(x, paddle.shape(x).astype("int32")),
    ]  # fmt: skip


def indexing(x, w, i):
    every = slice(None)
    return [
        x[:, 1:3, ::2, -1], x[:, ::-1], x[..., None, 0], x[x > 0.5], x[i], x[i, :, i], x[i[0]], x[:, i[1] : i[0]],
        put(x, (every, 1), 2.0), put(x, (every, slice(1, 3)), x[:, :2] * 2), put(x, (every, i), 3.0),
        put(x, x > 0, 0.5), put(x, (0, slice(None, x.shape[0])), -1.0), paddle.gather(x, i, axis=1),
        paddle.index_select(x, i, 2), paddle.take_along_axis(x, x.argsort(1), 1), paddle.nonzero(x > 0.9),
        paddle.scatter(w, i, w[:2]), paddle.scatter(w, i, w[:2], overwrite=False), paddle.index_add(x, i, 0, x[:2]),
        paddle.put_along_axis(x, x.argsort(1), x * 2, 1), F.embedding(i, x[0, 0], padding_idx=2),
    ]  # fmt: skip


def windows(x, w):
    return [
        F.conv2d(x, w, w[:, 0, 0, 0], padding=1), F.conv2d(x, w, stride=2, padding="SAME"),
        F.conv2d(x, w[:, :1], groups=4, dilation=2, padding=[1, 2, 0, 1]), F.conv1d(x[:, :, 0], w[:, :, 0]),
        F.conv2d(x.transpose([0, 2, 3, 1]), w, data_format="NHWC"), F.conv3d(x[:, :, None], w[:, :, None]),
        F.conv2d_transpose(x, w[:, :1], groups=4, stride=2, padding=1, output_padding=1),
        F.conv2d_transpose(x, w, stride=2, output_size=[14, 13]), F.max_pool2d(x, 3, 2, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 2, 1, exclusive=False), F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x, [3, 4]), F.adaptive_max_pool2d(x, 4), *F.max_pool2d(x, 2, return_mask=True),
        F.unfold(x, 3, paddings=1), F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 2), F.channel_shuffle(x, 2),
    ]  # fmt: skip


def resampling(x):
    boxes = x[0, 0, :, :4].abs().cumsum(1)
    return [
        F.interpolate(x, scale_factor=2), F.interpolate(x, [9, 4], mode="bilinear"), F.interpolate(x, [x.shape[0], 5]),
        F.interpolate(x, [9, 4], mode="bilinear", align_corners=True), F.interpolate(x, [8, 8], mode="bicubic"),
        F.interpolate(x, scale_factor=1.5, mode="bilinear", align_mode=1),
        F.interpolate(x, paddle.shape(x)[:2], mode="bilinear"), F.grid_sample(x, x.transpose([0, 2, 3, 1])[..., :2]),
        ops.roi_align(x[:2], boxes, paddle.to_tensor([4, 2], "int32"), 2),
    ]  # fmt: skip


def detection(x, w):
    sizes = paddle.full([x.shape[0], 2], 64, "int32")
    boxes, scores = ops.yolo_box(paddle.concat([x, x * 2, -x, x[:, :2]], 1), sizes, [9, 12, 20, 14], 2, 0.4, 8)
    found, places, counts = paddle._C_ops.multiclass_nms3(
        boxes, scores.transpose([0, 2, 1]), None, 0.3, 20, 7, 0.3, True, 1.0, -1
    )
    bent = ops.deform_conv2d(x, x[:, :2].tile([1, 9, 1, 1]), w, padding=1, mask=x[:, :1].tile([1, 9, 1, 1]))
    return [boxes, scores, found, places, counts, ops.nms(boxes[0], 0.3), bent]


def control(x):
    a, b, rows = x[0], x[1], []
    for k in range(paddle.shape(x)[0]):
        if k % 2 == 0:
            a = a + b
        else:
            a, b = b, a
        rows.append(x[k] * 2)
    last = rows.pop()
    while b.abs().sum() > 1e6:
        b = b / 2
    return [a, b, last, paddle.stack(rows), paddle.concat(rows, 1), rows[-1]]


class Layers(nn.Layer):
    def __init__(self):
        super().__init__()
        self.norms = nn.LayerList([nn.BatchNorm2D(4), nn.GroupNorm(2, 4), nn.InstanceNorm2D(4), nn.LayerNorm([6, 6])])
        self.dropout = nn.Dropout(0.3, mode="downscale_in_infer")
        self.transformer = nn.Transformer(6, 2, 1, 1, 4)
        for parameter in self.norms.parameters():
            parameter.set_value(rng.uniform(0.5, 1.5, parameter.shape).astype("float32"))

    def forward(self, x):
        mask = self.transformer.generate_square_subsequent_mask(6)
        return [norm(x) for norm in self.norms] + [self.dropout(x), self.transformer(x[:, 0], x[:, 1], tgt_mask=mask)]


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(6, 3, 2, "bidirect"), nn.GRU(6, 3)
        self.plain, self.stepped = nn.SimpleRNN(6, 3, activation="relu"), nn.RNN(nn.GRUCell(6, 3))

    def forward(self, x):
        steps, lengths = x[:, 0], (x[:, 0, 0, 0] * 2 + 4).astype("int64")
        return [self.lstm(steps, None, lengths), self.gru(steps), self.plain(steps), self.stepped(steps)]


def sample(array):
    return array.reshape(-1)[:: max(array.size // 60, 1) | 1]


def main():
    paddle.seed(0)
    models = [arithmetic, activations, reductions, shapes, indexing, windows, resampling, detection, control]
    arrays = {f"input/{name}": value for name, value in INPUTS.items()}
    for model in [*models, Layers(), Recurrent()]:
        function = getattr(model, "forward", model)
        name, takes = getattr(model, "__name__", type(model).__name__.lower()), inspect.signature(function).parameters
        getattr(model, "eval", list)()
        outputs = paddle.utils.flatten(model(*[paddle.to_tensor(INPUTS[key]) for key in takes]))
        arrays |= {f"{name}/output/{at}": sample(output.numpy()) for at, output in enumerate(outputs)}
        arrays[f"{name}/shapes"] = np.array(json.dumps([list(output.shape) for output in outputs]))
        spec = [
            paddle.static.InputSpec([None, 4, 6, 6] if key == "x" else INPUTS[key].shape, INPUTS[key].dtype, key)
            for key in takes
        ]
        with tempfile.TemporaryDirectory() as folder:
            paddle.jit.save(paddle.jit.to_static(model, spec, full_graph=True), os.path.join(folder, "model"))
            for file in os.listdir(folder):
                arrays[f"{name}/{file.partition('.')[2]}"] = np.fromfile(os.path.join(folder, file), np.uint8)
    np.savez_compressed(os.path.join(os.path.dirname(__file__), "stored", f"pir-{paddle.__version__}.npz"), **arrays)


if __name__ == "__main__":
    main()
