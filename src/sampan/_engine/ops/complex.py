"""Complex numbers. They run on the reference back end."""

from __future__ import annotations

from typing import Any

import numpy as np

from sampan._engine.core import dtypes, types
from sampan._engine.core.op import primitive
from sampan._engine.core.types import TensorType


@primitive()
def conj(x: TensorType) -> TensorType:
    return TensorType(x.shape, types.common_dtype("conj", dtypes.COMPLEX, x))


conj.reference(lambda x: np.conj(x))
conj.derivative(lambda dy: conj(dy))


def conjugate(x: Any) -> Any:
    """For rules: the gradient of a complex function is the conjugate of its derivative. Adds no op for real x."""
    return conj(x) if x.dtype in dtypes.COMPLEX else x
