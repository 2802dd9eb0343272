"""Multi-head attention with PyTorch's arguments, parameter names and masks."""

from __future__ import annotations

from typing import Any

from sampan import nn, tensor
from sampan._engine.core import dtypes, errors
from sampan.compat.nn import functional
from sampan.compat.nn._layers import Linear
from sampan.framework import get_default_dtype
from sampan.framework._places import PlaceLike
from sampan.framework.dtype import finfo
from sampan.tensor import Tensor
from sampan.tensor._arguments import DTypeLike

__all__ = ["MultiheadAttention"]


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    if mask.dtype is not dtypes.bool_:
        return mask.astype(like.dtype)
    return mask.astype(like.dtype) * (finfo(like.dtype).min / 2)  # so that the sum of two masks is finite


class MultiheadAttention(nn.Layer):
    """Attention over [length, batch, features], or with `batch_first` the other way round. True hides a key."""

    def __init__(
        self, embed_dim: int, num_heads: int, dropout: float = 0.0, bias: bool = True, add_bias_kv: bool = False,
        add_zero_attn: bool = False, kdim: int | None = None, vdim: int | None = None, batch_first: bool = False,
        device: PlaceLike | None = None, dtype: DTypeLike | None = None,
    ) -> None:  # fmt: skip
        super().__init__(dtype=dtype or get_default_dtype())
        if num_heads < 1 or embed_dim % num_heads:
            raise AssertionError(f"MultiheadAttention: {num_heads} heads cannot share {embed_dim} features equally.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout, self.batch_first = dropout, batch_first
        self.add_bias_kv, self.add_zero_attn = add_bias_kv, add_zero_attn

        def made(wanted: bool, *shape: int) -> Any:
            start = {2: nn.initializer.XavierUniform(), 3: nn.initializer.XavierNormal()}.get(len(shape))
            return self.create_parameter(shape, None, dtype, len(shape) != 2, start, device) if wanted else None

        packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = made(packed, 3 * embed_dim, embed_dim)
        self.in_proj_bias = made(packed and bias, 3 * embed_dim)
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            made(not packed, embed_dim, size) for size in (embed_dim, self.kdim, self.vdim)
        )
        self.q_proj_bias, self.k_proj_bias, self.v_proj_bias = (made(bias and not packed, embed_dim) for _ in "qkv")
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self.bias_k, self.bias_v = (made(add_bias_kv, 1, 1, embed_dim) for _ in "kv")

    def _heads(self, *inputs: Tensor) -> list[Tensor]:
        """The projected queries, keys and values, as [batch, heads, length, size]."""
        weights: Any = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        biases: Any = (self.q_proj_bias, self.k_proj_bias, self.v_proj_bias)
        if self.in_proj_weight is not None:
            weights = self.in_proj_weight.chunk(3)
            biases = biases if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        query, *memory = map(functional.linear, inputs, weights, biases)
        for at, extra in enumerate((self.bias_k, self.bias_v)):
            if self.add_bias_kv:
                memory[at] = tensor.concat([memory[at], extra.expand_as(memory[at][:, :1])], 1)
            if self.add_zero_attn:
                memory[at] = functional.pad(memory[at], [0, 0, 0, 1])
        return [each.reshape([0, 0, self.num_heads, self.head_dim]).moveaxis(1, 2) for each in (query, *memory)]

    def _mask(self, query: Tensor, key: Tensor, attn_mask: Any, padding: Any, is_causal: bool) -> Tensor | None:
        if attn_mask is None and is_causal:
            attn_mask = tensor.ones([query.shape[1], key.shape[1]], "bool").triu(1)
        mask = None if attn_mask is None else _additive(attn_mask, query)
        if mask is not None and mask.ndim == 3:
            mask = mask.unflatten(0, [-1, self.num_heads])
        if padding is not None:
            if list(padding.shape) != list(key.shape[:2]):
                problem = f"key_padding_mask must have shape {list(key.shape[:2])}, not {list(padding.shape)}."
                raise AssertionError(f"MultiheadAttention: {problem}")
            hidden = _additive(padding, query)[:, None, None]
            mask = hidden if mask is None else mask + hidden
        return None if mask is None else functional.pad(mask, [0, bool(self.add_bias_kv) + bool(self.add_zero_attn)])

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, key_padding_mask: Tensor | None = None,
        need_weights: bool = True, attn_mask: Tensor | None = None, average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:  # fmt: skip
        """The result and, if needed, the weights. The batch axis may be left out."""
        if not query.ndim == key.ndim == value.ndim in (2, 3):
            listed = [list(each.shape) for each in (query, key, value)]
            raise errors.invalid_argument("MultiheadAttention", f"inputs must be all 2-D or all 3-D, but are {listed}.")
        if lone := query.ndim == 2:
            query, key, value = query[None], key[None], value[None]
            key_padding_mask = None if key_padding_mask is None else key_padding_mask.reshape([1, -1])
        elif not self.batch_first:
            query, key, value = (each.moveaxis(0, 1) for each in (query, key, value))
        q, k, v = self._heads(query, key, value)
        mask, rate = self._mask(query, key, attn_mask, key_padding_mask, is_causal), self.dropout * self.training
        weights = None
        if need_weights:
            scores = q.matmul(k, transpose_y=True) * self.head_dim**-0.5
            weights = nn.functional.dropout((scores if mask is None else scores + mask).softmax(-1), rate)
            mixed, weights = weights @ v, weights.mean(1) if average_attn_weights else weights
        else:
            mixed = functional.scaled_dot_product_attention(q, k, v, mask, rate)
        result = self.out_proj(mixed.moveaxis(1, 2).flatten(2))
        if lone:
            return result[0], None if weights is None else weights[0]
        return result if self.batch_first else result.moveaxis(0, 1), weights
