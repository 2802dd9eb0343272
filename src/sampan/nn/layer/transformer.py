"""The Transformer and its parts. A mask is added to the scores or, if boolean or integer, hides what is 0."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan._checks import Arguments
from sampan.framework import get_default_dtype
from sampan.nn import functional as F
from sampan.nn.layer._multihead import (
    MultiHeadAttention,
    _convert_attention_mask,
    _convert_param_attr_to_list,
    check_positive,
)
from sampan.nn.layer.common import Dropout, Linear
from sampan.nn.layer.container import LayerList
from sampan.nn.layer.layers import Layer
from sampan.nn.layer.norm import LayerNorm
from sampan.tensor import Tensor, full, triu
from sampan.tensor._arguments import check_tensor
from sampan.tensor._blaming import explained

__all__ = [
    "MultiHeadAttention",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "_convert_attention_mask",
    "_convert_param_attr_to_list",
]


class _Block(Layer):
    """Some attentions and a feed-forward network, each with a residual connection, a dropout and a norm."""

    _ATTENTIONS: tuple[str, ...]

    @explained
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        config = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self._config = config  # from which a stack makes its other layers
        check_positive(self, d_model=d_model, nhead=nhead, dim_feedforward=dim_feedforward)
        self.normalize_before, parts = normalize_before, len(self._ATTENTIONS) + 1
        weights, biases = (_convert_param_attr_to_list(attr, parts) for attr in (weight_attr, bias_attr))
        rate = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._ATTENTIONS, weights, biases):
            setattr(self, name, MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias))
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for part in range(1, parts + 1):
            setattr(self, f"norm{part}", LayerNorm(d_model, layer_norm_eps))
        for part in range(1, parts + 1):
            setattr(self, f"dropout{part}", Dropout(dropout))
        self.activation = getattr(F, activation)

    def _entering(self, x: Any, norm: Any) -> Any:
        return norm(x) if self.normalize_before else x

    def _leaving(self, x: Any, norm: Any) -> Any:
        return x if self.normalize_before else norm(x)

    def _attend(self, attention: Any, norm: Any, dropout: Any, x: Any, memory: Any, mask: Any, cache: Any) -> Any:
        """The new x and the new cache. Without a `memory`, x attends to itself."""
        query = self._entering(x, norm)
        source = query if memory is None else memory
        out = attention(query, source, source, mask, cache)
        out, cache = (out, None) if cache is None else out
        return self._leaving(x + dropout(out), norm), cache

    def _feed_forward(self, norm: Any, dropout: Any, x: Any) -> Any:
        hidden = self.dropout(self.activation(self.linear1(self._entering(x, norm))))
        return self._leaving(x + dropout(self.linear2(hidden)), norm)


class TransformerEncoderLayer(_Block):
    """Self-attention, then a feed-forward network. `normalize_before` puts each norm first instead of last."""

    _ATTENTIONS = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        src, cache = self._attend(self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache)
        src = self._feed_forward(self.norm2, self.dropout2, src)
        return src if cache is None else (src, cache)

    def gen_cache(self, src: Tensor) -> Any:
        """An empty cache for this batch."""
        return self.self_attn.gen_cache(src, type=self.self_attn.Cache)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to the encoder's output, then a feed-forward network."""

    _ATTENTIONS = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        own, fixed = (None, None) if cache is None else cache
        tgt, own = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, own)
        tgt, fixed = self._attend(self.cross_attn, self.norm2, self.dropout2, tgt, memory, memory_mask, fixed)
        tgt = self._feed_forward(self.norm3, self.dropout3, tgt)
        return tgt if cache is None else (tgt, (own, fixed))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        """An empty cache for self-attention, and the keys and values of `memory`."""
        own = self.self_attn.gen_cache(memory, type=self.self_attn.Cache)
        return own, self.cross_attn.gen_cache(memory, memory, type=self.cross_attn.StaticCache)


class _Stack(Layer):
    def __init__(self, first: Any, num_layers: int, norm: Any) -> None:
        super().__init__()
        Arguments(self).non_negative("num_layers", num_layers)
        self.layers = LayerList([type(first)(**first._config) if depth else first for depth in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def _through_layers(self, x: Any, cache: Any, *others: Any, **masks: Any) -> Any:
        check_tensor(type(self).__name__, "input", x)
        masks = {name: _convert_attention_mask(mask, x.dtype) for name, mask in masks.items()}
        caches = []
        for depth, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *others, **masks)
            else:
                x, new = layer(x, *others, **masks, cache=cache[depth])
                caches.append(new)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    """`encoder_layer`, then newly initialised layers with its settings, then `norm`."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._through_layers(src, cache, src_mask=src_mask)

    def gen_cache(self, src: Tensor) -> list[Any]:
        """A cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    """`decoder_layer`, then newly initialised layers with its settings, then `norm`."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        return self._through_layers(tgt, cache, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """A pair of caches for each layer or, with `do_zip`, the layers' caches of each kind."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches)) if do_zip else caches


def _dealt(name: str, attr: Any) -> Sequence[Any]:
    """The encoder's and the decoder's share of attributes for self-attention, cross-attention and feed-forward."""
    if not isinstance(attr, list | tuple):
        return attr, attr
    Arguments("Transformer").require(1 <= len(attr) <= 3, name, attr, "a list of 1 to 3 items", AssertionError)
    return [attr[0], attr[-1]], [attr[0], attr[len(attr) == 3], attr[-1]]


class Transformer(Layer):
    """An encoder and a decoder, without embeddings or an output projection."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
    ) -> None:
        super().__init__()
        check_positive(self, d_model=d_model, nhead=nhead, dim_feedforward=dim_feedforward)
        weights, biases = _dealt("weight_attr", weight_attr), _dealt("bias_attr", bias_attr)
        shared = (d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout, normalize_before)
        if custom_encoder is None:
            first: Layer = TransformerEncoderLayer(*shared, weights[0], biases[0])
            custom_encoder = TransformerEncoder(first, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            first = TransformerDecoderLayer(*shared, weights[1], biases[1])
            custom_decoder = TransformerDecoder(first, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder, self.d_model, self.nhead = custom_encoder, custom_decoder, d_model, nhead

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        memory = self.encoder(src, src_mask=_convert_attention_mask(src_mask, src.dtype))
        tgt_mask, memory_mask = (_convert_attention_mask(mask, tgt.dtype) for mask in (tgt_mask, memory_mask))
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int | Tensor) -> Tensor:
        """[length, length], with -inf above the diagonal and 0 elsewhere."""
        return triu(full([length, length], -math.inf, get_default_dtype()), 1)
