"""Datasets that are read by index, for `fluid.io.DataLoader`."""

from sampan import _missing
from sampan.io import BatchSampler, Dataset

__all__ = ["BatchSampler", "Dataset"]
__getattr__ = _missing.getter(__name__)
