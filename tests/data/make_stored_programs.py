"""Records small inference programs, with their outputs and gradients, for tests/static/test_stored_programs.py.

Run it with PaddlePaddle 2.6.2, and again with 1.8.5. Each run writes stored/paddle-VERSION.npz.
"""

# ruff: noqa: E501
import os
import re
import sys
import tempfile
import traceback

import numpy as np

import paddle

OLD = paddle.__version__.startswith("1.")
traceback.extract_stack = lambda *args, **kwargs: []  # keeps this machine's paths out of the programs
rng = np.random.RandomState(0)


def floats(*shape):
    return rng.uniform(-2, 2, shape).astype("float32")


CORNERS = rng.uniform(0, 4, (6, 2)).astype("float32")
# A case's inputs are those of these names that it mentions. Most have a dynamic first extent.
INPUTS = {
    "x": floats(2, 4, 6, 5), "y": floats(2, 4, 6, 5), "m": floats(3, 4), "m2": floats(3, 4), "v": floats(4),
    "seq": floats(2, 5, 4), "vol": floats(1, 2, 4, 4, 3), "grid": floats(2, 3, 3, 2) / 2, "theta": floats(2, 2, 3),
    "ids": np.array([[2, 0, 1, 3], [1, 1, 0, 2], [0, 3, 3, 1]], "int64"), "idx": np.array([2, 0], "int64"),
    "lens": np.array([5, 3], "int64"), "n": np.array([2], "int32"), "hw": np.array([9, 7], "int32"),
    "boxes": np.concatenate([CORNERS, CORNERS + rng.uniform(1, 3, (6, 2)).astype("float32")], 1),
    "counts": np.array([4, 2], "int32"), "sizes": np.array([[60, 50], [48, 40]], "int32"),
    "scores": rng.uniform(0, 1, (1, 3, 6)).astype("float32"), "head": floats(2, 14, 3, 3),
    "shift": floats(2, 12, 6, 5) / 4, "offset": floats(2, 18, 4, 3),
}  # fmt: skip

NEW_CASES = """
activations: F.relu6(m * 4), F.hardswish(m * 3), F.hardsigmoid(m * 2), F.swish(m), F.elu(m, 0.5), F.celu(m, 2.0)
activations_rare: F.selu(m), F.softplus(m, 2, 1), F.mish(m), F.log_sigmoid(m), F.tanhshrink(m), F.hardtanh(m, -1, 0.5)
activations_shrink: F.hardshrink(m, 0.7), F.softshrink(m, 0.7), P.stanh(m), F.thresholded_relu(m, 0.5), F.softsign(m)
activations_plain: F.gelu(m, True), F.leaky_relu(m, 0.2), F.silu(m), F.log_softmax(m, 0), F.maxout(x, 2), F.glu(m)
prelu: nn.PReLU(4)(x), nn.PReLU()(m), nn.PReLU(5, data_format="NHWC")(x), S.nn.prelu(x, "element")
unary: P.exp(m), P.log(m.abs()), P.rsqrt(m.abs()), P.square(m), P.reciprocal(m), P.erf(m), P.sin(m), P.atan(m), -m
rounding: P.floor(m), P.ceil(m), P.round(m), P.sign(m), P.trunc(m), P.isnan(m), P.isinf(m), P.isfinite(m)
binary: m / m2, m.abs() ** m2, m ** 2, P.maximum(m, m2), P.fmin(m, m2), P.atan2(m, m2), P.lerp(m, m2, 0.3), 1 / m
integers: ids // 2, ids % 3, ids * 2 + 1, ids / 2, (ids - 2) // (ids + 1), ids & ids[:1], ~ids, P.clip(ids, 1, 2)
logic: (m > m2) | (m <= 0), P.logical_xor(m >= 0, m != m2), P.where(m < 0, m, m2), P.equal_all(m, m), P.all(m > -1, 1), P.any(m > 1)
clip: P.clip(m, -1), P.clip(m, max=v[:1].abs()), P.logit(F.sigmoid(m), 0.2), m.detach() * m, P.scale(m, v[:1].detach(), 1, False)
reductions: x.sum([1, -1]), x.mean(), x.max(1, True), x.min(), m.prod(0), P.amax(x, 2), P.logsumexp(x, [1, 2]), P.mean(m, -1)
norms: P.norm(m), P.norm(m, 1, 1), P.norm(m, np.inf, 0), F.normalize(m), P.var(m, 1), P.norm(x, "fro", [2, 3]), P.dist(m, m2, 3)
scans: P.cumsum(m, 1), P.cumsum(m), P.cumprod(m, 0), P.cumsum(m > 0, 1, "float32"), P.cumsum(m, n - 1)
order: P.argmax(m), P.argmin(m, 1, True), P.sort(m, 0, True), P.argsort(m), P.topk(m, 2), P.topk(m, n, 0, False), P.argmax(m, n - 1)
searching: P.searchsorted(P.sort(v), m.detach()), P.nonzero(m > 0), P.masked_select(m, m2 > 0), P.numel(x)
unique: P.unique(ids, True, True, True), P.unique(ids[:, 0])
products: P.matmul(seq, m, transpose_y=True), P.dot(m, m2), P.mv(m, v), P.addmm(m, m2, m.t() @ m, 2, 3), P.bmm(seq, seq.transpose([0, 2, 1]))
einsum: P.einsum("bij,kj->bik", seq, m), P.einsum("...j,j", seq, v).detach(), P.kron(m, v), P.add_n([m, m2, m]), P.inverse(m @ m2.t())
reshape: x.reshape([P.shape(x)[0], -1, P.shape(x)[3] * 2]), x.reshape(P.shape(y.transpose([0, 3, 2, 1]))), x.reshape([0, 0, -1]), x.flatten(1, 2)
squeeze: x[:, :1].squeeze(1), m.unsqueeze([0, -1]), m[:1].squeeze(), m.unsqueeze(n), P.moveaxis(x, 1, 3), x.T
fill: P.full(P.shape(m), 3.0) * m, P.zeros([P.shape(x)[0], 2], "int32"), P.ones_like(m, "int64"), P.full([2], v[0]), P.eye(P.shape(m)[:1], 4)
ranges: P.arange(P.shape(m)[0]), P.arange(1, P.shape(x)[2], 0.5, "float32"), P.linspace(-1, 1, P.shape(m)[0]), P.arange(n), P.to_tensor([[1.5, 2.0]]) * m[:1, :2]
data_dependent: m.reshape([n, -1]), P.tile(m, [n, 1]), m[:n], P.zeros([n, 3]), F.interpolate(x, hw, mode="bilinear"), P.concat([m, m2], n - 1)
expand: m.expand([P.shape(x)[0], -1, 4]), v.expand_as(m), P.tile(m, P.shape(m)), P.broadcast_tensors([m.reshape([3, 4]), v]), P.meshgrid(v, m[:, 0]), P.repeat_interleave(m, 2, 1)
joining: P.concat([m, m2], -1), P.stack([m, m2], -1), P.split(x, [1, -1], 1), P.chunk(x, 2, 2), P.unstack(x, 1), P.unbind(seq, 2), P.split(m, [n, -1], 1)
slices: x[:, 1:3, -1], x[..., ::2], x[:, ::-1], x[:, :, 4:1:-2], m[P.shape(m)[0] - 1], x[0, None, 1], P.crop(m, [2, 2], [1, 1]), m[-1, -1]
rearranging: P.flip(x, [1, -1]), P.roll(x, [1, -2], [1, 3]), P.roll(m, 5), P.tril(m, -1), P.triu(m), P.diag(v, -1, 2), P.diag(m, 1), P.diagonal(x, 1, 3, 1), P.trace(m)
gathering: P.gather(m, idx, 1), P.gather_nd(m, ids[:, 1:3] // 2), P.index_select(m, idx)
gathering_along: P.index_sample(m, ids), P.take_along_axis(m, ids, 1)
indexing: m[idx], m[:, idx]
masking: m[m2 > 0]
scattering: P.scatter(m, idx, m2[:2]), P.scatter(m, idx, m2[:2], False), P.scatter_nd_add(m, idx[:, None], m2[:2]), P.index_add(m, idx, 0, m2[:2])
putting: P.put_along_axis(m, ids[:, :1], m2[:, :1], 1), P.put_along_axis(m, ids, m2, 1, "add"), P.index_put(m, (idx, idx), v[:2])
set_value: S.setitem(m, (slice(1, None), 0), 7), S.setitem(m, (1, slice(None, None, 2)), v[:2]), S.setitem(m, n, v), S.setitem(m, m2 > 0, 0.5)
tables: nn.Embedding(4, 3, padding_idx=1)(ids), F.one_hot(idx, 3), F.sequence_mask(lens), F.sequence_mask(lens, 6, "float32"), F.label_smooth(m)
convolutions: nn.Conv2D(4, 2, 3, 2, "SAME")(x), nn.Conv2D(4, 4, 3, padding=[1, 0, 2, 1], groups=4)(x), nn.Conv1D(4, 2, 2, data_format="NLC")(seq), nn.Conv3D(2, 2, 2, padding=1)(vol)
transposed: nn.Conv2DTranspose(4, 2, 3, 2, 1, 1)(x), nn.Conv2DTranspose(4, 4, 2, 2, groups=4)(x), nn.Conv2DTranspose(4, 1, 3, 2)(x, [14, 11]), nn.Conv3DTranspose(2, 1, 2)(vol)
pools: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.avg_pool2d(x, 2, 2, 1, exclusive=False), F.adaptive_avg_pool2d(x, [4, 2]), F.max_pool3d(vol, 2), F.adaptive_avg_pool3d(vol, 2)
pools_with_masks: F.adaptive_max_pool2d(x, 2), F.max_pool2d(x, 2, return_mask=True), F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2, output_size=[6, 5])
normalization: tested(nn.BatchNorm2D(4))(x), tested(nn.BatchNorm1D(4))(m), nn.LayerNorm([6, 5])(x), nn.GroupNorm(2, 4)(x), nn.InstanceNorm2D(4)(x), F.local_response_norm(x, 3)
dropout: F.dropout(m, 0.3, training=False), F.dropout(m, 0.3, training=False, mode="downscale_in_infer")
interpolation: F.interpolate(x, scale_factor=1.5), F.interpolate(x, P.shape(y)[2:] + 1, mode="bilinear", align_corners=True), F.interpolate(x, [P.shape(y)[2] * 2, 4], mode="bicubic")
interpolation_rare: F.interpolate(x, scale_factor=[0.7, 2], mode="bilinear", align_mode=1, data_format="NHWC"), F.interpolate(vol, [3, 5, 4], mode="trilinear", data_format="NCDHW"), F.interpolate(seq, [7], mode="linear", data_format="NCW")
warping: F.grid_sample(x, grid, padding_mode="border", align_corners=False), F.affine_grid(theta, P.shape(x)), F.affine_grid(theta, [2, 1, 3, 2], False)
padding: F.pad(x, [1, 2, 0, 1], "reflect"), F.pad(x, [1, 0, 2, 1], "replicate", data_format="NHWC"), F.pad(m, [0, 1, 2, 0], value=3), F.pad(x, P.concat([n, n, n, n]), "circular")
shuffles: F.pixel_shuffle(x, 2), F.pixel_unshuffle(x[..., :4], 2), F.channel_shuffle(x, 2), F.temporal_shift(x, 2), F.fold(F.unfold(x, 2, 1, [1, 0]), [6, 5], 2, 1, [1, 0])
lstm: tested(nn.LSTM(4, 3, 2, "bidirect"))(seq), tested(nn.LSTM(4, 2))(seq, sequence_length=lens)
gru: tested(nn.GRU(4, 3, 2, "bidirect"))(seq, sequence_length=lens), tested(nn.SimpleRNN(4, 2, activation="relu", time_major=True))(seq)
cell_in_a_loop: nn.RNN(nn.GRUCell(4, 3))(seq)
transformer: tested(nn.Transformer(4, 2, 1, 1, 4))(seq, seq[:, :3], tgt_mask=P.triu(P.full([3, 3], -1e4), 1))
checks: P.isclose(m, m + m2 / 9, 0.1), P.is_empty(m), checked(m), P.text.viterbi_decode(seq.detach(), P.tile(v.detach(), [4, 1]), lens), tested(nn.SpectralNorm([3, 4]))(m.reshape([3, 4])).detach()
losses: F.binary_cross_entropy(F.sigmoid(m), F.sigmoid(m2).detach()), F.cross_entropy(m, ids[:, 0]), F.binary_cross_entropy_with_logits(m, F.sigmoid(m2).detach()), F.smooth_l1_loss(m, m2), P.metric.accuracy(m, ids[:, :1], 2)
anchors: V.prior_box(x, y, [2.0], [4.0], [2.0], flip=True), V.box_coder(boxes, [0.1, 0.1, 0.2, 0.2], boxes[None] / 9, "decode_center_size"), V.yolo_box(head, sizes, [3, 4, 6, 5], 2, 0.3, 16)
regions: V.roi_align(x, boxes.detach(), counts, 2, 0.8), V.roi_pool(x, boxes.detach(), counts, 2), V.DeformConv2D(4, 2, 3)(x, offset)
suppression: V.nms(boxes, 0.1), V.matrix_nms(boxes[None], scores, 0.2, 0.1, 5, 4, return_index=True), V.distribute_fpn_proposals(boxes, 2, 4, 3, 2, rois_num=counts)
proposals: V.generate_proposals(x[:, :3], shift, sizes.astype("float32"), *[P.tile(b[:3], [6, 5, 1, 1]) for b in (boxes * 5, boxes / 9)], 20, 5, return_rois_num=True)
branches: S.nn.cond(m.sum() > 0, lambda: (m * 2, v), lambda: (m[:2] - 1, v * v)), S.nn.cond(m.sum() < 0, lambda: m2.exp(), lambda: S.nn.cond(n > 1, lambda: m * m2, lambda: m))
loops: S.nn.while_loop(lambda i, h: i < n + 1, lambda i, h: (i + 1, S.nn.cond(i > 0, lambda: h * m, lambda: h + m2)), [n * 0, m + 0])
arrays: collected(m)
decoder: rewritten(decoder)(seq, nn.GRUCell(4, 3))
early_exit: rewritten(early_exit)(m), rewritten(early_exit)(m * 0 - 1), rewritten(early_exit)(m * 30)
lists_in_branches: rewritten(lists_in_branches)(m)
"""

OLD_CASES = """
fc: L.fc(x, 3, act="relu"), L.fc(seq, 2, 2), L.matmul(m, m2, transpose_y=True, alpha=0.5), L.softmax(m)
convolutions: L.batch_norm(L.conv2d(x, 2, 3, act="relu6"), is_test=True), L.conv2d_transpose(x, 2, filter_size=2, stride=2), L.pool2d(x, global_pooling=True), L.lrn(x, 3, alpha=0.1)
activations: L.swish(m, 2.0), L.hard_swish(m, 4.0, 5.0, 2.0), L.brelu(m, 0.5, 1.0), L.leaky_relu(m), L.prelu(x, "channel"), L.hard_sigmoid(m), L.soft_relu(m, 1.0), L.gelu(m)
normalization: L.layer_norm(x), L.group_norm(x, 2), L.instance_norm(x), L.l2_normalize(m, 1), L.affine_channel(x, v, v * 2), L.dropout(m, 0.3, is_test=True)
scalars: L.concat([L.reduce_sum(m), L.mean(m2), L.reduce_max(v, 0), v[1]]), L.reduce_mean(x, [2, 3])
broadcasts: L.elementwise_add(x, v, axis=1), L.elementwise_mul(x, L.reshape(v, [4, 1]), axis=1), m * L.reduce_sum(v), L.sums([m, m2]), L.scale(m, 2.0, 1.0, False)
shapes: L.reshape(x, [L.shape(x)[0], -1]), L.flatten(x, 2), L.expand(m, [2, L.shape(m)[0]]), L.squeeze(x[:, :1], [1]), L.unsqueeze(m, [0]), L.expand_as(m[:1], m2)
sources: L.fill_constant_batch_size_like(m, [1, 2], "float32", 3.0), L.zeros_like(m), L.range(0, L.shape(m)[0], 1, "int32"), L.assign(np.array([1, 2], "int32")), L.ones_like(m)
tables: L.embedding(L.unsqueeze(idx, [1]), [4, 3]), L.one_hot(L.unsqueeze(idx, [1]), 3), L.topk(m, 2), L.gather(m, idx), L.argsort(m), L.reverse(m, [1])
resizing: L.resize_nearest(x, scale=1.5), L.resize_nearest(x, [9, 8], align_corners=False), L.resize_bilinear(x, L.shape(y)[2:] * 2), L.resize_bilinear(x, scale=1.3, align_corners=False, align_mode=0)
padding: L.pad2d(x, [1, 0, 2, 1], "edge"), L.pad(m, [0, 1, 1, 0], 2.0), L.shuffle_channel(x, 2), L.pixel_shuffle(x, 2), L.cross_entropy(L.softmax(m), ids[:, :1])
detection: L.yolo_box(head, sizes, [3, 4, 6, 5], 2, 0.3, 16), L.multiclass_nms(L.unsqueeze(boxes, [0]), scores, 0.2, 5, 4, normalized=False), L.anchor_generator(x, [8.0], [0.5, 1.0], stride=[4.0, 4.0])
branches: L.cond(L.reduce_sum(m) > 0, lambda: m * 2, lambda: m2 - 1), L.while_loop(lambda i, h: i < n, lambda i, h: [i + 1, h * m], [n * 0, m + 0])
"""

# Paddle has no gradient for these, or one that finite differences contradict.
NO_GRADIENT = {
    "rounding",
    "anchors",
    "suppression",
    "proposals",
    "loops",
    "arrays",
    "cell_in_a_loop",
    "lstm",
    "gru",
    "expand",
    "gathering",
    "rearranging",
    "regions",
    "decoder",
    "early_exit",
    "lists_in_branches",
}


def tested(layer):
    layer.eval()
    return layer


def checked(x):
    paddle.static.nn.control_flow.Assert(x.max() < 100)
    return x + 1


def collected(x):
    """Ever longer pieces of x, gathered in a tensor array by a loop."""
    tensor, count = paddle.tensor, paddle.shape(x)[0].astype("int64")

    def step(i, array):
        return i + 1, tensor.array_write(x[: i + 1] * 2, i, array)

    first = paddle.zeros([1], "int64")
    _, array = paddle.static.nn.while_loop(lambda i, _: i < count, step, [first, tensor.create_array("float32")])
    joined = tensor.manipulation.tensor_array_to_tensor(array, 0)[0]
    return joined, tensor.array_length(array), tensor.array_read(array, paddle.ones([1], "int64")), array[-1]


def rewritten(function):
    """With Python's control flow turned into ops, as jit.save does."""
    from paddle.base.dygraph.base import _to_static_mode_guard_
    from paddle.jit.dy2static.program_translator import convert_to_static

    def call(*args):
        with _to_static_mode_guard_(True):
            return convert_to_static(function)(*args)

    return call


def decoder(x, cell):
    """In the manner of an attention head for text: each step feeds on the last one's choice."""
    batch, steps = paddle.shape(x)[0], paddle.shape(x)[1] + paddle.shape(x)[0]
    hidden, chosen = paddle.zeros([batch, 3]), paddle.zeros([batch], "int32")
    scores = paddle.zeros([batch, steps, 3])
    for i in range(steps):
        hidden, _ = cell(x[:, i % 5] + paddle.nn.functional.one_hot(chosen, 4), hidden)
        scores[:, i, :] = hidden
        chosen = hidden.argmax(1, dtype="int32")
        if i > 4:
            break
    return scores, chosen


def early_exit(x):
    if x.max() < 0:
        return x * 5
    while x.abs().sum() < 100:
        if x.sum() > 20:
            doubled = x * 2
            x = doubled + 1
            continue
        x = x.abs() * 3
    return x


def lists_in_branches(x):
    kept = []
    for i in range(paddle.shape(x)[0]):
        for j in range(i + 1):
            if x[i, j] > 0:
                kept.append(x[j])
            else:
                kept.append(-x[i])
    kept.pop()
    return paddle.stack(kept), paddle.concat(kept)


def leaves(nest):
    return [leaf for item in nest for leaf in leaves(item)] if isinstance(nest, (list, tuple)) else [nest]


def record(name, code, folder):
    static = paddle.fluid if OLD else paddle.static
    feed = {key: value for key, value in INPUTS.items() if re.search(rf"(?<![.\w\"]){key}\b(?![=\"])", code)}
    main, startup, executor = static.Program(), static.Program(), static.Executor(static.CPUPlace() if OLD else "cpu")
    startup.random_seed = 1
    names = (paddle.fluid if OLD else paddle.utils).unique_name
    with static.program_guard(main, startup), static.scope_guard(static.Scope()), names.guard():
        data = {
            key: static.data(key, [len(value) if key in ("v", "n", "hw") else -1, *value.shape[1:]], value.dtype)
            for key, value in feed.items()
        }
        wrt = [key for key in feed if feed[key].dtype == "float32"]
        for key in wrt:
            data[key].stop_gradient = False
        if OLD:
            names = {"L": static.layers}
        else:
            names = {"P": paddle, "F": paddle.nn.functional, "nn": paddle.nn, "S": static, "V": paddle.vision.ops}
        outputs = leaves(eval(code, {**globals(), **names, **data}))
        executor.run(startup)
        if OLD:
            static.io.save_inference_model(folder, list(feed), outputs, executor, main, "m.pdmodel", "m.pdiparams")
        else:
            static.save_inference_model(os.path.join(folder, "m"), list(data.values()), outputs, executor, program=main)
        saved = {
            f"output/{at}": value for at, value in enumerate(executor.run(main, feed, outputs, return_numpy=False))
        }
        if wrt and not OLD and name not in NO_GRADIENT:
            loss = paddle.add_n([out.sin().sum() for out in outputs if out.dtype == paddle.float32])
            found = [
                pair for pair in zip(wrt, static.gradients([loss], [data[key] for key in wrt])) if pair[1] is not None
            ]
            values = executor.run(main, feed, [gradient for _, gradient in found]) if found else []
            saved.update({f"gradient/{key}": value for (key, _), value in zip(found, values)})
    for suffix in ("pdmodel", "pdiparams"):
        if os.path.exists(os.path.join(folder, "m." + suffix)):
            saved[suffix] = np.fromfile(os.path.join(folder, "m." + suffix), np.uint8)
    return {f"{name}/{key}": np.array(value) for key, value in saved.items()}


def main():
    if not OLD:
        paddle.enable_static()
    arrays = {f"input/{key}": value for key, value in INPUTS.items()}
    for line in (OLD_CASES if OLD else NEW_CASES).strip().splitlines():
        name, code = line.split(": ", 1)
        with tempfile.TemporaryDirectory() as folder:
            try:
                arrays.update(record(name, code, folder))
            except Exception as error:
                print(name, "failed:", " ".join(str(error).split())[-300:], file=sys.stderr)
    folder = os.path.join(os.path.dirname(os.path.abspath(__file__)), "stored")
    os.makedirs(folder, exist_ok=True)
    np.savez_compressed(os.path.join(folder, f"paddle-{paddle.__version__}.npz"), **arrays)


if __name__ == "__main__":
    main()
