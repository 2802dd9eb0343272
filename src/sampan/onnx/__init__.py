"""Exporting models to ONNX. It needs the `onnx` extra."""

from sampan.onnx.export import export

__all__ = ["export"]
