"""The base class of layers, which is `paddle.nn.Layer` itself."""

from sampan.nn.layer.layers import HookRemoveHelper, Layer

__all__ = ["HookRemoveHelper", "Layer"]
