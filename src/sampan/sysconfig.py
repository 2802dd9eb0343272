"""Where Paddle keeps the headers and libraries for C++ extensions. Sampan has neither, so its functions raise."""

from sampan import _missing

__all__: list[str] = []

__getattr__ = _missing.getter(__name__)
