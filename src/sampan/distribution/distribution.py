"""The base of all distributions."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

import sampan as paddle
from sampan._checks import Arguments
from sampan._engine.core.tensor import Tensor as EngineTensor
from sampan.distribution._shared import check_kind
from sampan.nn import functional as F
from sampan.tensor._promotion import converted

if TYPE_CHECKING:
    from sampan.tensor import Tensor

__all__ = ["Distribution"]


class Distribution:
    """A batch of independent random variables, each of `event_shape`. A sample's own axes come before both."""

    def __init__(self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)
        super().__init__()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        """Independent draws."""
        raise self._lacks("sample")

    def rsample(self, shape: Sequence[int] = []) -> Tensor:
        """Draws that are differentiable in the parameters."""
        raise self._lacks("rsample")

    def entropy(self) -> Tensor:
        """In nats."""
        raise self._lacks("entropy")

    def kl_divergence(self, other: Any) -> Tensor:
        """KL(self || other), for another distribution of the same kind."""
        raise self._lacks("kl_divergence")

    def prob(self, value: Tensor) -> Tensor:
        """The density or the mass at a value."""
        return self.log_prob(value).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of `prob`."""
        raise self._lacks("log_prob")

    def _probs(self, value: Tensor) -> Tensor:
        """An older name for `prob`. In many distributions it is a parameter instead."""
        raise self._lacks("probs")

    probs: Any = _probs

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}.")

    # Users' subclasses call the rest, under these names.

    def _extend_shape(self, sample_shape: Sequence[int]) -> tuple[int, ...]:
        return (*sample_shape, *self._batch_shape, *self._event_shape)

    def _validate_args(self, *args: Any) -> bool:
        """Whether the parameters are tensors. They must all be, or none."""
        kinds = {isinstance(arg, EngineTensor) for arg in args}
        given = [type(arg).__name__ for arg in args]
        Arguments(self).require(len(kinds) < 2, "the parameters", given, "all Tensors or none (see paddle.to_tensor)")
        return True in kinds

    def _to_tensor(self, *args: Any) -> tuple[Tensor, ...]:
        """Numbers, lists and arrays as float32 tensors of one shape."""
        return self._converted(args, "float32")

    def _converted(self, args: Sequence[Any], dtype: Any) -> tuple[Tensor, ...]:
        for arg in args:
            check_kind(self, "each parameter", arg, EngineTensor, Real, list, tuple, np.ndarray)
        return tuple(paddle.to_tensor(np.array(array, dtype)) for array in np.broadcast_arrays(*args))

    def _tensors(self, *args: Any) -> tuple[Tensor, ...]:
        """Tensors as they are, and anything else as float32, unless the first array is float64."""
        if self._validate_args(*args):
            return args
        double = next((arg.dtype == np.float64 for arg in args if isinstance(arg, np.ndarray)), False)
        return self._converted(args, "float64" if double else "float32")

    def _check_values_dtype_in_probs(self, param: Tensor, value: Tensor) -> Tensor:
        check_kind(self, "value", value, EngineTensor)
        return converted(value, param.dtype)

    def _probs_to_logits(self, probs: Tensor, is_binary: bool = False) -> Tensor:
        return probs.log() - (-probs).log1p() if is_binary else probs.log()

    def _logits_to_probs(self, logits: Tensor, is_binary: bool = False) -> Tensor:
        return logits.sigmoid() if is_binary else F.softmax(logits)


class _Reparameterised(Distribution):
    """Gives `sample` to a distribution that defines `rsample`."""

    def sample(self, shape: Sequence[int] = []) -> Tensor:
        with paddle.no_grad():
            return self.rsample(shape)
