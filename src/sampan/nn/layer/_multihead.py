"""Multi-head attention, and the conventions for masks and parameter attributes that the Transformer layers share."""

from __future__ import annotations

import collections
import copy
from typing import Any

from sampan._checks import Arguments
from sampan._engine.core import errors
from sampan.nn import functional as F
from sampan.nn._param_attr import ParamAttr
from sampan.nn.layer.common import Linear
from sampan.nn.layer.layers import Layer
from sampan.tensor import Tensor, concat, full, matmul, reshape, transpose
from sampan.tensor._arguments import check_tensor, known_extent
from sampan.tensor._blaming import explained
from sampan.tensor._calling import deferrable

_SWAP = [0, 2, 1, 3]  # between [batch, length, heads, size] and [batch, heads, length, size]


def check_positive(caller: object, **sizes: int) -> None:
    for name, size in sizes.items():
        Arguments(caller).require(size > 0, name, size, "greater than 0", AssertionError)


def _convert_param_attr_to_list(param_attr: Any, n: int) -> list[Any]:
    """An attribute for each of `n` sublayers. Copies of a named one get numbered names."""
    if isinstance(param_attr, list | tuple):
        if len(param_attr) != n:
            raise AssertionError(f"a list of parameter attributes must have {n} items here, not {len(param_attr)}.")
        return [ParamAttr._to_attr(attr) for attr in param_attr]
    copies = [copy.deepcopy(ParamAttr._to_attr(param_attr)) for _ in range(n)]
    for number, attr in enumerate(copies):
        if attr is not False and attr.name:
            attr.name = f"{attr.name}_{number}"
    return copies


def _convert_attention_mask(attn_mask: Any, dtype: Any) -> Any:
    """A mask to add to the scores. In a boolean or integer one, 1 becomes 0 and 0 becomes -1e9."""
    if attn_mask is None:
        return None
    check_tensor("MultiHeadAttention", "attn_mask", attn_mask)
    if attn_mask.dtype == dtype:
        return attn_mask
    if attn_mask.dtype.inexact:
        return attn_mask.astype(dtype)
    # In float16 the factor itself would be infinite, and 0 times it NaN.
    return ((attn_mask.astype("float32") - 1.0) * 1e9).astype(dtype)


def _reshape_features(x: Tensor, *features: int) -> Tensor:
    """A 0 copies an unknown extent. It cannot stand for known ones too, since in an empty tensor it means 0."""
    return reshape(x, [*[max(extent, 0) for extent in x.shape[:2]], *features])


@deferrable
def _empty_cache(like: Any, heads: int, size: int) -> Any:
    return full([known_extent(like, 0), heads, 0, size], 0, like.dtype)


class MultiHeadAttention(Layer):
    """Attention between projections of [batch, length, features], in several heads.

    A `Cache` holds the keys and values of earlier steps and grows with each call. A `StaticCache` holds those of an
    encoder's output, and stands in for `key` and `value`. Both are [batch, heads, length, size].
    """

    Cache = collections.namedtuple("Cache", ["k", "v"])
    StaticCache = collections.namedtuple("StaticCache", ["k", "v"])
    Cache.__qualname__, StaticCache.__qualname__ = "MultiHeadAttention.Cache", "MultiHeadAttention.StaticCache"

    @explained
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        check_positive(self, embed_dim=embed_dim, num_heads=num_heads)
        rule = f"a multiple of num_heads ({num_heads})"
        Arguments(self).require(embed_dim % num_heads == 0, "embed_dim", embed_dim, rule, AssertionError)
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if given is None else given for given in (kdim, vdim))
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(width, embed_dim, weight_attr, bias_attr) for width in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def _by_head(self, x: Tensor) -> Tensor:
        if x.ndim != 3:
            raise errors.invalid_argument(
                "MultiHeadAttention", f"each input must be [batch, length, features], but one has {x.ndim} dimensions."
            )
        return transpose(_reshape_features(x, self.num_heads, self.head_dim), _SWAP)

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, as a cache holds them."""
        return self._by_head(self.k_proj(key)), self._by_head(self.v_proj(value))

    def _prepare_qkv(self, query: Tensor, key: Tensor, value: Tensor, cache: Any = None) -> Any:
        """Libraries call and override this, so it has Paddle's name and results."""
        q = self._by_head(self.q_proj(query))
        k, v = cache if isinstance(cache, self.StaticCache) else self.compute_kv(key, value)
        if isinstance(cache, self.Cache):
            k, v = cache = self.Cache(concat([cache.k, k], axis=2), concat([cache.v, v], axis=2))
        return (q, k, v) if cache is None else (q, k, v, cache)

    def gen_cache(self, key: Tensor, value: Any = None, type: Any = Cache) -> Any:
        """A `StaticCache` made from `key` and `value`, a `Cache` that holds them or, with no `value`, an empty one."""
        if type == MultiHeadAttention.StaticCache:
            return self.StaticCache(*self.compute_kv(key, value))
        if value is None:
            key, value = (_empty_cache(key, self.num_heads, self.head_dim) for _ in range(2))
        return self.Cache(key, value)

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """The output, followed by the weights if `need_weights`, and by the new cache if one was given."""
        key, value = (query if given is None else given for given in (key, value))
        q, k, v, *extras = self._prepare_qkv(query, key, value, cache)
        mask, scale = _convert_attention_mask(attn_mask, q.dtype), self.head_dim**-0.5
        if self.need_weights:
            scores = matmul(q * scale, k, transpose_y=True)
            weights = F.softmax(scores if mask is None else scores + mask)
            weights = F.dropout(weights, self.dropout, training=self.training) if self.dropout else weights
            mixed, extras = transpose(matmul(weights, v), _SWAP), [weights, *extras]
        else:
            q, k, v = (transpose(x, _SWAP) for x in (q, k, v))
            mixed = F.scaled_dot_product_attention(
                q, k, v, mask, self.dropout or 0.0, training=self.training, scale=scale
            )
        out = self.out_proj(_reshape_features(mixed, mixed.shape[2] * mixed.shape[3]))
        return (out, *extras) if extras else out
