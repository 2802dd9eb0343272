"""Special functions, where programs ported from PyTorch look for them."""

from sampan.tensor import expm1, logsumexp, softmax

__all__ = ["expm1", "logsumexp", "softmax"]
