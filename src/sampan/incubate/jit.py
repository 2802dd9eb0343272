"""The decorator that runs a function through Paddle's inference engine."""

from sampan import _missing

__all__ = ["is_inference_mode"]

__getattr__ = _missing.getter(__name__)


def is_inference_mode(function: object) -> bool:
    """Whether `inference` has decorated a function or a layer. That decorator always raises, so none has been."""
    return False
