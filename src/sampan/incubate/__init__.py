"""What Paddle offers as experimental."""

from sampan.incubate import autograd

__all__ = ["autograd"]
