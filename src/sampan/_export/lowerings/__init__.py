"""How each engine op is written in Paddle 2.6's ops, a module for each family. Importing one registers them."""

from sampan._export.lowerings import elementwise, layers, layout, numerics

__all__ = ["elementwise", "layers", "layout", "numerics"]
