"""What PaddlePaddle runs only on GPUs, against plain formulas."""

import numpy as np
import pytest

import sampan as paddle
from ops.harness import running
from sampan import nn
from sampan.incubate import nn as layers
from sampan.incubate.nn import functional as fused
from sampan.nn import functional as F

T = paddle.to_tensor
ROWS, COLUMNS = np.arange(5)[:, None], np.arange(5)


@pytest.fixture(autouse=True)
def _reference():
    paddle.seed(0)
    with running("reference"):
        yield


def same(actual, expected):
    np.testing.assert_allclose(np.array(actual), np.array(expected), atol=1e-5)


def operands():
    """Four heads of queries share two of keys and values."""
    return [paddle.randn([1, 5, heads, 4]) for heads in (4, 2, 2)]


def plain(q, k, v, visible, scale=0.5, cap=None):
    """The output and the log-sum-exp."""
    q, k, v = (np.repeat(x.numpy(), q.shape[2] // x.shape[2], 2) for x in (q, k, v))
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) * scale
    powers = np.exp(cap * np.tanh(scores / cap) if cap else scores) * visible
    total = np.maximum(powers.sum(3, keepdims=True), 1e-30)
    return np.einsum("bhqk,bkhd->bqhd", powers / total, v), np.log(total[..., 0])


def test_sequences_end_to_end_attend_within_themselves():
    (q, k, v), edges, other = operands(), T([0, 2, 5], "int32"), T([0, 1, 5], "int32")
    blocks, unpadded = (ROWS < 2) == (COLUMNS < 2), F.flash_attention.flash_attn_unpadded
    same(unpadded(q[0], k[0], v[0], edges, edges, 3, 3, 0.3)[0], plain(q, k, v, blocks, 0.3)[0][0])
    visible = np.where(ROWS < 2, (COLUMNS < 1) & (ROWS == 1), (COLUMNS >= 1) & (COLUMNS <= ROWS))
    same(unpadded(q[0], k[0], v[0], edges, other, 3, 4, 0.5, causal=True)[0], plain(q, k, v, visible)[0][0])
    for cap in (0.0, 1.5):
        found = F.flash_attention_v3_varlen(q[0], k[0], v[0], edges, edges, 3, 3, window_size=(1, 0), softcap=cap)
        for ours, theirs in zip(found, plain(q, k, v, blocks & (abs(ROWS - COLUMNS - 0.5) < 1), cap=cap)):
            same(ours, theirs[0])
    with pytest.raises(ValueError, match=r"rising offsets into 5 rows, but is \[0, 6\]"):
        unpadded(q[0], k[0], v[0], T([0, 6]), T([0, 5]), 6, 5, 1.0)


def test_padded_packed_sequences_give_zeros_for_padding():
    qkv, edges = paddle.randn([6, 4, 2, 4]), T([0, 2, 5], "int32")
    out = F.flash_attn_varlen_qkvpacked(qkv, edges, edges, 3, 3, 0.5)[0]
    first, second = (F.flash_attn_qkvpacked(qkv[None, rows])[0][0] for rows in (np.s_[:2], np.s_[3:]))
    same(out, paddle.concat([first, paddle.zeros([1, 4, 4]), second]))


@pytest.mark.parametrize(
    ("causal", "bounds", "hidden"),
    [
        (True, [3], ROWS >= 3),
        (True, [1, 3], (ROWS >= 1) & (ROWS < 3)),
        (False, [4, 1], (ROWS >= 4) | (ROWS < 1)),
        (False, [3, 4, 0, 2], (ROWS == 3) | (ROWS < 2)),
    ],
)
def test_flashmask_hides_rows_from_a_key(causal, bounds, hidden):
    indices = np.tile(np.array([5, 0] if bounds == [4, 1] else [5] * len(bounds), "int32"), (1, 2, 5, 1))
    indices[0, 1, 1], visible = bounds, np.tile((COLUMNS <= ROWS) | (not causal), (4, 1, 1))
    visible[2:, :, 1:2] &= ~hidden
    q, k, v = operands()
    found = F.flashmask_attention(q, k, v, T(indices), causal=causal, return_softmax_lse=True)
    for ours, theirs in zip(found, plain(q, k, v, visible), strict=True):
        same(ours, theirs)
    assert not F.flashmask_attention(q, k, v, T(indices), causal=causal, block_mask=T([[[[0]], [[0]]]])).numpy().any()


def test_flashmask_windows_and_a_last_query_that_faces_the_last_key():
    q, k, v = operands()
    same(F.flashmask_attention(q, k, v, window_size=(1, 2)), plain(q, k, v, abs(COLUMNS - ROWS - 0.5) < 2)[0])
    same(F.flashmask_attention(q[:, 3:], k, v, causal=True), plain(q, k, v, COLUMNS <= ROWS)[0][:, 3:])


def test_attention_with_heads_before_length():
    q, k, v = operands()
    swapped, bias = [x.transpose([0, 2, 1, 3]) for x in (q, k, v)], paddle.randn([1, 1, 7, 7])
    out = fused.variable_length_memory_efficient_attention(*swapped, T([[3]]), T([3]), bias, None, True, 1)
    visible = (ROWS < 3) & (COLUMNS <= ROWS + 1)
    same(out.transpose([0, 2, 1, 3]), plain(q, k, v, visible * np.exp(bias.numpy()[..., :5, :5]))[0])
    offsets, columns = T([[[0, 2, 3, 3, 4, 6]] * 4], "int32"), T([[[0, 3, 1, 4, 0, 2]] * 4], "int32")
    visible = np.zeros((5, 5))
    visible[[0, 0, 1, 4], [0, 3, 1, 2]] = 1
    out = F.sparse_attention(*swapped, offsets, columns, T([[1.0, 1, 1, 1, 0]]), T(ROWS - COLUMNS != 4))
    same(out.transpose([0, 2, 1, 3]), plain(q, k, v, visible)[0])


def test_memory_efficient_attention_takes_masks_as_objects():
    (q, k, v), bias = operands(), paddle.randn([1, 4, 5, 5])
    mask = layers.attn_bias.LowerTriangularMask().add_bias(bias)
    for given in (mask, mask.materialize([1, 4, 5, 5])):
        out = layers.memory_efficient_attention.memory_efficient_attention(q, k, v, given, scale=0.3)
        same(out, plain(q, k, v, (COLUMNS <= ROWS) * np.exp(bias.numpy()), 0.3)[0])


def test_rotary_positions_turn_pairs_as_complex_numbers():
    q, ids = paddle.randn([2, 3, 2, 4]), np.array([[2, 0, 1], [1, 1, 0]])
    angles, x, rotate = np.arange(3)[:, None] * [1, 0.1], q.numpy(), fused.fused_rotary_position_embedding
    expected = (x.view("complex64") * np.exp(1j * angles)[:, None]).view("float64")
    same(rotate(q, rotary_emb_base=100.0)[0], expected)
    same(rotate(q, v=q.transpose([0, 1, 2, 3]), rotary_emb_base=100.0)[2], expected)
    same(rotate(q.transpose([1, 0, 2, 3]), time_major=True, rotary_emb_base=100.0)[0], expected.swapaxes(0, 1))
    sin, cos = (T(f(np.tile(angles, 2)))[None, :, None] for f in (np.sin, np.cos))
    turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * angles[ids])[:, :, None]
    same(rotate(q, q, None, sin, cos, T(ids), False)[1], np.concatenate([turned.real, turned.imag], 3))


def test_norms_with_a_residual():
    (x, residual), (weight, shift, bias) = paddle.randn([2, 2, 3, 4]), paddle.randn([3, 4])
    total = x + bias + residual
    factors = (total.square().mean(-1, keepdim=True) + 0.1).rsqrt()
    same(fused.fused_rms_norm(x, weight, shift, 0.1, -1, bias, residual), [total * factors * weight + shift, total])
    same(fused.fused_rms_norm_ext(total, weight, 0.1)[1], factors.flatten())
    out, _, mean, variance = fused.fused_layer_norm(x, weight, shift, 0.1, 2.0, 2, bias, residual / 2)
    same(out, F.layer_norm(total, 4, weight, shift, 0.1))
    same([mean, variance], [total.numpy().mean(2).ravel(), total.numpy().var(2).ravel()])
    layer = layers.FusedBiasDropoutResidualLayerNorm(4, 0.0)
    layer.linear_bias.set_value(bias)
    same(layer(x, residual), F.layer_norm(total, 4))


def test_products_and_activations():
    x, bias, layer = paddle.randn([2, 3, 4]), paddle.randn([4]), layers.FusedLinear(4, 4, transpose_weight=True)
    same(layer(x), x @ layer.weight.t())
    same(fused.fused_linear_activation(x[0], x[1], bias, True, False, "relu"), F.relu(x[0].t() @ x[1] + bias))
    first, second = (x + bias).chunk(2, -1)
    same(
        fused.fused_bias_act(x, bias, None, bias[:2], bias[2:], "geglu"), (F.gelu(first) * second + bias[:2]) * bias[2:]
    )
    loss, tokens, shares = fused.cal_aux_loss(T([[0.2, 0.8], [0.4, 0.6]]), T([0, 2]), None, None, 2, True, 4, 1e-6)
    same([loss, tokens, *shares], [0.35, 2, 0, 1])


@pytest.mark.parametrize("before", [False, True])
def test_the_fused_encoder_layer_equals_the_plain_one(before):
    usual = nn.TransformerEncoderLayer(8, 2, 6, 0.0, "gelu", normalize_before=before)
    ours = layers.FusedTransformerEncoderLayer(8, 2, 6, 0.0, "gelu", normalize_before=before)
    attention = usual.self_attn
    weights = [projection.weight.t() for projection in (attention.q_proj, attention.k_proj, attention.v_proj)]
    ours.fused_attn.qkv_weight.set_value(paddle.stack(weights).reshape([3, 2, 4, 8]))
    ours.fused_attn.linear_weight.set_value(attention.out_proj.weight)
    ours.ffn._linear1_weight.set_value(usual.linear1.weight)
    ours.ffn._linear2_weight.set_value(usual.linear2.weight)
    x, past, mask = paddle.randn([2, 3, 8]), paddle.randn([2, 2, 2, 1, 4]), T([True, False, True, True])
    (out, cache), (expected, grown) = ours(x, mask, past), usual(x, mask, attention.Cache(*past))
    same(out, expected)
    same(cache, grown)


def test_what_is_not_supported_is_refused_by_name():
    x = paddle.randn([1, 2, 1, 4])
    for name, call in {
        "block_multihead_attention": lambda: fused.block_multihead_attention(x),
        "quant_scale": lambda: fused.fused_rms_norm(x, x[0, 0, 0], None, 1e-6, 3, quant_scale=0.5),
        "nranks": lambda: layers.FusedFeedForward(4, 4, nranks=2),
        "rng_name": lambda: F.flash_attention.flash_attention(x, x, x, 0.5, rng_name="local"),
    }.items():
        with pytest.raises(NotImplementedError, match=name):
            call()
