"""Layers that hold others."""

from sampan.nn import LayerList, ParameterList, Sequential

__all__ = ["LayerList", "ParameterList", "Sequential"]
