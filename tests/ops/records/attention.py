import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase, mask
from sampan._engine.core import dtypes as dt
from sampan._engine.core.tensor import from_array
from sampan._engine.ops import attention as ops
from sampan._engine.ops.random import uniform


def _scores(query, key, allowed, scale, causal):
    heads = query.shape[2]
    scores = scale * np.einsum("bqhd,bkhd->bhqk", query, _spread(key, heads))
    if allowed is not None:
        scores = np.where(allowed, scores, -np.inf) if allowed.dtype == bool else scores + allowed
    return np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf) if causal else scores


def _spread(x, heads):
    return np.repeat(x, heads // x.shape[2], axis=2)


def _forward(query, key, value, allowed, *, scale, causal, kept=1):
    scores = _scores(query, key, allowed, scale, causal)
    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    peak[peak == -np.inf] = 0
    total = np.exp(scores - peak).sum(-1, keepdims=True)
    total[total == 0] = 1
    out = np.einsum("bhqk,bkhd->bqhd", kept * np.exp(scores - peak) / total, _spread(value, query.shape[2]))
    return out, peak, total


def _dropped(query, key, value, allowed, draw, *, rate, **attrs):
    shape = (len(query), query.shape[2], query.shape[1], key.shape[1])
    kept = uniform(from_array(draw), shape=shape, dtype=dt.float32)._data >= np.float32(rate)
    return _forward(query, key, value, allowed, kept=kept / (1 - rate), **attrs)[0]


def _weights_and_slopes(dy, query, key, value, allowed, out, peak, total, scale, causal):
    weights = np.exp(_scores(query, key, allowed, scale, causal) - peak) / total
    dweights = np.einsum("bqhd,bkhd->bhqk", dy, _spread(value, query.shape[2]))
    return weights, weights * (dweights - np.einsum("bqhd,bqhd->bhq", dy, out)[..., None])


def _backward(dy, query, key, value, *rest, scale, causal):
    weights, slopes = _weights_and_slopes(dy, query, key, value, *rest, scale, causal)
    heads, groups = query.shape[2], key.shape[2]
    member = np.arange(heads)[:, None] // (heads // groups) == np.arange(groups)
    return (
        scale * np.einsum("bhqk,bkhd->bqhd", slopes, _spread(key, heads)),
        scale * np.einsum("bhqk,bqhd,hg->bkgd", slopes, query, member),
        np.einsum("bhqk,bqhd,hg->bkgd", weights, dy, member),
    )


def _mask_backward(*operands, scale, causal):
    return _weights_and_slopes(*operands, scale, causal)[1].sum((0, 1))


def _operands(batch, queries, keys, heads, groups, size, value_size):
    return (batch, queries, heads, size), (batch, keys, groups, size), (batch, keys, groups, value_size)


def forward(*extents, allowed=None, causal=False):
    return Call(*_operands(*extents), allowed, scale=0.3, causal=causal)


def backward(*extents, allowed=None, causal=False):
    batch, queries, _, heads, _, _, value_size = extents
    out, per_query = (batch, queries, heads, value_size), (batch, heads, queries, 1)
    saved = (out, Numbers(per_query, 2, 3), Numbers(per_query, 1, 2))
    return Call(out, *_operands(*extents), allowed, *saved, scale=0.1, causal=causal)


def _calls(call):
    return [
        call(2, 3, 5, 4, 2, 3, 2, allowed=(3, 5)),
        call(2, 131, 131, 2, 2, 19, 19, causal=True),
        call(1, 70, 150, 3, 1, 8, 37, allowed=mask(1, 3, 70, 150)),
        call(2, 66, 5, 1, 1, 8, 700),  # too large for the stack
        call(3, 67, 9, 1, 1, 1, 1, allowed=mask(3, 1, 1, 9), causal=True),
        call(1, 1, 2, 2, 2, 70, 64, allowed=np.array([[False, False]])),
        call(2, 3, 0, 2, 2, 4, 4),
        call(2, 0, 3, 2, 2, 4, 4),
    ]


WIDE = (dt.float32, dt.float64)
CASES = [
    OpCase(ops.rough_matmul, [Call((2, 3, 4), (2, 4, 5))], {dt.float64}, np.matmul),
    OpCase(
        ops.attention,
        _calls(forward),
        oracle=_forward,
        specials=False,
        slack=4,
        rejects=[
            (forward(1, 2, 2, 3, 2, 4, 4), ValueError, "multiple of key's"),
            (forward(1, 2, 3, 2, 2, 4, 4, allowed=(3, 2)), ValueError, "attn_mask must broadcast"),
        ],
    ),
    OpCase(ops.attention_backward, _calls(backward)[:4], WIDE, _backward, order=1, specials=False, slack=4),
    OpCase(
        ops.attention_mask_backward,
        [backward(2, 3, 5, 4, 2, 3, 2, allowed=(3, 5))],
        WIDE,
        _mask_backward,
        order=1,
        specials=False,
    ),
    OpCase(
        ops.attention_with_dropout,
        [Call(*_operands(2, 3, 5, 2, 2, 3, 2), None, Fixed((2,), 1000), scale=0.3, causal=True, rate=0.25)],
        WIDE,
        _dropped,
        order=1,
        specials=False,
    ),
]
