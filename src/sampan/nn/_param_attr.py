"""How a parameter is to be made, and the making of it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from sampan._checks import Arguments
from sampan._engine.core import dtypes, tracing
from sampan.framework._mode import exporter, static_builder
from sampan.nn._parameter import EagerParamBase
from sampan.nn.initializer import Constant, Initializer, XavierUniform
from sampan.nn.initializer.initializer import _global_initializers
from sampan.regularizer import WeightDecayRegularizer
from sampan.tensor import Tensor
from sampan.tensor._arguments import as_dtype
from sampan.utils import unique_name


class ParamAttr:
    """A parameter's name, first values and treatment by the optimizer. `learning_rate` scales the optimizer's own."""

    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: WeightDecayRegularizer | None = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        check = Arguments(self)
        check.require(isinstance(name, str | None), "name", name, "a string or None", TypeError)
        check.require(name != "", "name", name, "a string that is not empty")
        check.require(
            initializer is None or callable(initializer), "initializer", initializer, "an Initializer", TypeError
        )
        check.number("learning_rate", learning_rate)
        decays = isinstance(regularizer, WeightDecayRegularizer | None)
        check.require(decays, "regularizer", regularizer, "an L1Decay or an L2Decay", TypeError)
        check.flag("trainable", trainable, TypeError)
        check.flag("do_model_average", do_model_average, TypeError)
        check.flag("need_clip", need_clip, TypeError)
        self.name, self.initializer = name, initializer
        self.learning_rate, self.regularizer = learning_rate, regularizer
        self.trainable, self.do_model_average, self.need_clip = trainable, do_model_average, need_clip

    @staticmethod
    def _to_attr(arg: Any) -> Any:
        """What a `weight_attr` argument stands for: a ParamAttr, a list of them, or False for no parameter."""
        if arg is False or isinstance(arg, ParamAttr):
            return arg
        if arg is None or arg is True:
            return ParamAttr()
        if isinstance(arg, list | tuple):
            return [ParamAttr._to_attr(item) for item in arg]
        if isinstance(arg, str):
            return ParamAttr(name=arg or None)
        if isinstance(arg, Initializer):
            return ParamAttr(initializer=arg)
        if isinstance(arg, WeightDecayRegularizer):
            return ParamAttr(regularizer=arg)
        raise TypeError(f"expected a ParamAttr, a name, an initializer, a regularizer or a bool, but got {arg!r:.200}.")


def make_parameter(
    scope: str, shape: Sequence[int], dtype: Any, attr: Any, is_bias: bool, default_initializer: Initializer | None
) -> Any:
    """A new parameter named after `scope`, or None if `attr` is False."""
    attr = ParamAttr._to_attr(attr)
    if attr is False:
        return None
    check = Arguments("create_parameter")
    check.require(isinstance(attr, ParamAttr), "attr", attr, "one ParamAttr", TypeError)
    shape = shape.tolist() if isinstance(shape, Tensor) else shape
    whole = isinstance(shape, list | tuple | np.ndarray) and all(isinstance(extent, Integral) for extent in shape)
    check.require(whole, "shape", shape, "a list of integers", TypeError)
    check.require(min(shape, default=0) >= 0, "shape", shape, "free of negative extents", AssertionError)
    dtype = as_dtype("create_parameter", dtype)
    if hasattr(attr, "_reparameterized"):  # static.WeightNormParamAttr
        return attr._reparameterized(scope, shape, dtype, default_initializer)

    initializer = attr.initializer or _global_initializers[bool(is_bias)] or default_initializer
    if initializer is None:
        check.require(dtype in dtypes.FLOATS, "dtype", dtype, "a float type, or come with an initializer", TypeError)
        initializer = Constant(0.0) if is_bias else XavierUniform()
    check.require(callable(initializer), "default_initializer", initializer, "an Initializer", TypeError)

    name = attr.name or unique_name.generate(f"{scope}.{'b' if is_bias else 'w'}")
    options = {key: getattr(attr, key) for key in ("trainable", "regularizer", "do_model_average", "need_clip")}
    options |= {"name": name, "optimize_attr": {"learning_rate": attr.learning_rate}}
    if (builder := static_builder()) is not None:
        return builder.parameter(list(shape), dtype, initializer, **options)
    with tracing.using(None) if exporter() else contextlib.nullcontext():
        parameter = EagerParamBase(list(shape), dtype, **options)
        initializer(parameter, None)
    if unique_name._claim(name):
        raise ValueError(
            f"create_parameter: the parameter name [{name}] has been used. Give another, or make this layer under "
            "paddle.utils.unique_name.guard(). To share a parameter, assign it to both layers."
        )
    return parameter


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: ParamAttr | None = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> EagerParamBase:
    """A parameter that belongs to no layer yet."""
    known = isinstance(attr, ParamAttr | Initializer | None)
    Arguments("create_parameter").require(known, "attr", attr, "a ParamAttr or None", TypeError)
    scope = name or unique_name.generate("create_parameter")
    return make_parameter(scope, shape, dtype, attr or ParamAttr(name), is_bias, default_initializer)
