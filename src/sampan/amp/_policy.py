"""The dtype that each op's inputs are cast to under mixed precision."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sampan._checks import Arguments
from sampan._engine import ops
from sampan._engine.core import dtypes, graph
from sampan._engine.core.dispatch import apply
from sampan._engine.core.dtypes import DType
from sampan._engine.core.modes import mode
from sampan._engine.core.op import Attrs, Op, Types
from sampan.amp.amp_lists import black_list, white_list

_CASTABLE = frozenset({dtypes.float32, *dtypes.HALVES})
_INTERPOLATIONS = " ".join(f"{kind}_interp_v2" for kind in ("nearest", "linear", "bilinear", "bicubic", "trilinear"))
# Paddle's names for an op, besides the op's own. The first is the one that reports show.
_SPELLINGS = {
    "add": "elementwise_add", "subtract": "elementwise_sub", "multiply": "elementwise_mul", "divide": "elementwise_div",
    "maximum": "elementwise_max", "minimum": "elementwise_min", "power": "elementwise_pow pow",
    "matmul": "matmul_v2 mul linear linear_v2 fused_gemm_epilogue", "conv": "conv2d depthwise_conv2d",
    "conv_transpose": "conv2d_transpose conv3d_transpose", "max_pool": "pool2d pool3d max_pool2d_with_index",
    "avg_pool": "pool2d pool3d", "attention": "flash_attn", "attention_with_dropout": "flash_attn", "lstm": "rnn",
    "sum": "reduce_sum", "mean": "reduce_mean", "prod": "reduce_prod", "max": "reduce_max", "min": "reduce_min",
    "p_norm": "p_norm pnorm frobenius_norm dist", "normalize": "p_norm pnorm",
    "frozen_batch_norm": "batch_norm", "embedding": "lookup_table_v2 lookup_table", "put_rows": "scatter",
    "tanhshrink": "tanh_shrink", "hardswish": "hard_swish", "hardsigmoid": "hard_sigmoid", "silu": "silu swish",
    "cross_entropy": "softmax_with_cross_entropy cross_entropy_with_softmax cross_entropy2",
    "floored_softmax": "softmax",
    "soft_cross_entropy": "softmax_with_cross_entropy cross_entropy_with_softmax cross_entropy",
    "bce_with_logits": "sigmoid_cross_entropy_with_logits", "bce_loss": "bce_loss log_loss",
    # Paddle builds these from ops that end in a mean or a sum.
    "mse_loss": "square", "l1_loss": "reduce_mean", "kl_div": "kldiv_loss reduce_mean",
    "interpolate": _INTERPOLATIONS,
}  # fmt: skip
# What a level casts even though no list names it. Other ops only move data, or are steps of a larger function.
_ARITHMETIC = frozenset({
    *_SPELLINGS, "batch_norm", "concat", "dropout", "elu", "gelu", "leaky_relu", "mish", "prelu", "relu", "relu6",
    "scale", "sigmoid", "sqrt", "stack", "tanh", *black_list()["float16"]["O1"],
})  # fmt: skip


def names_of(op: Op, rank: int) -> list[str]:
    if op.name == "conv" and rank == 5:
        return ["conv3d"]
    return [*_SPELLINGS.get(op.name, "").split(), op.name]


def _accepts(op: Op, inputs: Types, attrs: Attrs) -> bool:
    try:
        op.infer(inputs, attrs)
    except (ValueError, TypeError, RuntimeError):  # if the dtypes are not at fault, the op itself will say what is
        return False
    return True


@dataclass(frozen=True)
class Policy:
    level: str
    dtype: DType
    promote: bool
    white: frozenset[str]  # the user's lists, which come before the level's
    black: frozenset[str]

    @staticmethod
    def of(call: str, level: str, dtype: DType, promote: bool, white: Any, black: Any) -> Policy:
        for name, names in (("custom_white_list", white), ("custom_black_list", black)):
            ok = names is None or (isinstance(names, Collection) and not isinstance(names, str))
            Arguments(call).require(ok, name, names, "a list or set of op names", TypeError)
        white, black = frozenset(white or ()), frozenset(black or ())
        if both := white & black:
            raise ValueError(f"{call}: the custom white and black lists overlap, in {sorted(both)}.")
        return Policy(level, dtype, bool(promote), white, black)

    def apply(self, op: Op, inputs: Sequence[Any], attrs: Attrs) -> Any:
        in_a_body = mode.tracer is None and any(map(graph.is_symbolic, inputs))
        if in_a_body or op.updates or op.effects or op.gradient_of or op.restride or op.pieces or op is ops.cast:
            return apply(op, inputs, attrs)
        targets = self.targets(op, inputs, attrs)
        if op.name == "conv" and targets[2] is self.dtype:  # in Paddle the bias is an op of its own, on no list
            out = self.apply(op, (*inputs[:2], None), attrs)
            return self.apply(ops.add, (out, ops.reshape(inputs[2], shape=(-1, *[1] * (out.ndim - 2)))), ())
        return apply(op, [x if dtype is None else ops.cast(x, dtype=dtype) for x, dtype in zip(inputs, targets)], attrs)

    def targets(self, op: Op, inputs: Sequence[Any], attrs: Attrs) -> Sequence[DType | None]:
        """The dtype that each input is to have, or None to leave it."""
        # A Program's parameters stay float32 at O2, as their own master weights, so they must not draw others up.
        masters = self.level == "O2" and tuple(x is not None and x._type.strides is None and _lasts(x) for x in inputs)
        return _targets(self, op, tuple([None if x is None else x._type for x in inputs]), attrs, masters or ())

    def listed(self, names: Sequence[str]) -> DType | None:
        defaults = (lists[self.dtype.label][self.level] for lists in (black_list(), white_list()))
        for listed, dtype in zip((self.black, self.white, *defaults), (dtypes.float32, self.dtype) * 2):
            if not listed.isdisjoint(names):
                return dtype
        return None


def _lasts(variable: Any) -> bool:
    return bool(getattr(variable, "is_parameter", False))


@functools.lru_cache(maxsize=4096)
def _targets(policy: Policy, op: Op, inputs: Types, attrs: Attrs, masters: tuple[bool, ...]) -> list[DType | None]:
    floats = {at: type_ for at, type_ in enumerate(inputs) if type_ is not None and type_.dtype in _CASTABLE}
    target = policy.listed(names_of(op, len(next(iter(floats.values())).shape or ()))) if floats else None
    if target is None and op.name in _ARITHMETIC:
        if policy.level == "OD":
            target = dtypes.float32
        elif policy.level == "O2" and not policy.promote:
            target = policy.dtype
    if target is None and len({type_.dtype for type_ in floats.values()}) > 1 and not _accepts(op, inputs, attrs):
        others = {type_.dtype for at, type_ in floats.items() if type_.shape and not (masters and masters[at])}
        target = others.pop() if len(others) == 1 else dtypes.float32
    if target is not dtypes.float32 and op.name.endswith(("batch_norm", "layer_norm", "group_norm")):
        floats = {at: type_ for at, type_ in floats.items() if at == 0}  # they take float32 weights as they are
    return [target if at in floats and floats[at].dtype is not target else None for at in range(len(inputs))]
