"""The types that only files have, a module for each family. Importing one adds its rows to the table."""

from sampan._op_names.stored import detection, layers, math, numerics, rare, shapes

__all__ = ["detection", "layers", "math", "numerics", "rare", "shapes"]
