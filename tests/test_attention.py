import numpy as np
import pytest

import sampan as paddle
from sampan.nn.functional import scaled_dot_product_attention as attend


def tensors(*shapes, dtype="float64"):
    rng = np.random.default_rng(0)
    return [paddle.to_tensor(rng.standard_normal(shape).astype(dtype), stop_gradient=False) for shape in shapes]


def spelt_out(query, key, value, mask=0.0, scale=None):
    q, k, v = (x.transpose([0, 2, 1, 3]) for x in (query, key, value))
    scores = paddle.matmul(q, k, transpose_y=True) * (q.shape[-1] ** -0.5 if scale is None else scale) + mask
    return paddle.matmul(paddle.nn.functional.softmax(scores), v).transpose([0, 2, 1, 3])


def assert_same(got, expected, inputs, tolerance=1e-10):
    pairs = [(got, expected), *zip(*[paddle.grad((y * y).sum(), inputs, retain_graph=True) for y in (got, expected)])]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=tolerance, atol=tolerance)


def future(queries, keys):
    return paddle.to_tensor(np.where(np.tri(queries, keys), 0, -np.inf))


def test_causal_attention_reads_views_of_one_tensor():
    (packed,) = tensors((2, 70, 3, 2, 12))
    parts = packed.unbind(2)
    assert_same(attend(*parts, is_causal=True), spelt_out(*parts, future(70, 70)), [packed])


@pytest.mark.parametrize("shape", [(7,), (5, 7), (3, 5, 7), (2, 1, 1, 7)])
def test_an_added_mask_broadcasts_and_gets_a_gradient(shape):
    inputs = tensors((2, 5, 3, 4), (2, 7, 3, 4), (2, 7, 3, 6), shape)
    assert_same(attend(*inputs, scale=0.7), spelt_out(*inputs, scale=0.7), inputs)


def test_a_row_masked_with_a_huge_number_keeps_its_gradient():
    inputs = tensors(*[(2, 40, 2, 16)] * 3, dtype="float32")
    mask = paddle.to_tensor(np.float32(np.arange(40) % 3 == 0)[:, None] * np.float32(-1e9))
    assert_same(attend(*inputs, mask), spelt_out(*inputs, mask), inputs, 1e-4)


def test_a_query_that_sees_nothing_gives_zeros_and_finite_gradients():
    inputs = tensors(*[(1, 3, 1, 2)] * 3)
    out = attend(*inputs, paddle.to_tensor([[True, False, False], [False, False, False], [False, False, True]]))
    np.testing.assert_allclose(out.numpy()[0, :, 0], inputs[2].numpy()[0, :, 0] * [[1], [0], [1]])
    assert all(np.isfinite(gradient.numpy()).all() for gradient in paddle.grad(out.sum(), inputs))


def test_key_heads_and_a_batch_of_one_are_shared():
    inputs = query, key, value = tensors((2, 5, 4, 3), (1, 6, 2, 3), (1, 6, 2, 3))
    assert_same(attend(*inputs), spelt_out(query, key[:, :, [0, 0, 1, 1]], value[:, :, [0, 0, 1, 1]]), inputs)
    with pytest.raises(AssertionError, match="enable_gqa"):
        attend(*inputs, enable_gqa=False)


def test_the_batch_axis_may_be_left_out():
    inputs = tensors(*[(5, 2, 3)] * 3)
    assert_same(attend(*inputs), spelt_out(*[x.unsqueeze(0) for x in inputs])[0], inputs)


@pytest.mark.parametrize(("queries", "keys"), [(3, 4), (70, 90)])
def test_is_causal_and_a_mask_both_apply(queries, keys):
    *inputs, mask = tensors((2, queries, 2, 8), (2, keys, 2, 8), (2, keys, 2, 8), (queries, keys))
    later = future(queries, keys)
    assert_same(attend(*inputs, mask, is_causal=True), spelt_out(*inputs, mask + later), [*inputs, mask])
    seen = np.arange(keys) % 3 != 1
    padding = paddle.to_tensor(np.where(seen, 0, -np.inf))
    assert_same(attend(*inputs, paddle.to_tensor(seen), is_causal=True), spelt_out(*inputs, padding + later), inputs)


def test_dropout_drops_weights_only_in_training():
    paddle.seed(0)
    flat, identity = paddle.zeros([1, 32, 1, 32]), paddle.to_tensor(np.eye(32, dtype="float32")[None, :, None])
    weights = attend(flat, flat, identity, dropout_p=0.25).numpy()
    assert 0.2 < (weights == 0).mean() < 0.3
    np.testing.assert_allclose(weights[weights != 0], 1 / 24, rtol=1e-6)
    np.testing.assert_allclose(attend(flat, flat, identity, dropout_p=0.25, training=False).numpy(), 1 / 32)


def test_bad_operands_are_named():
    x, wide = tensors((2, 5, 2, 3), (2, 5, 2, 4))
    for arguments, message in [
        ((x, wide, x), "query and key must agree"),
        ((x, x, x[:, :4]), "key and value may differ"),
        ((x, x[0], x), "must all be"),
        ((x, x, x.astype("float32")), "one dtype"),
        ((x, x, x, paddle.ones([4, 5])), "attn_mask must broadcast"),
        ((x, x, x, None, 1.5), "dropout_p"),
    ]:
        with pytest.raises(ValueError, match=message):
            attend(*arguments)
