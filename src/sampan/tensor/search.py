"""Sorting, and finding elements."""

from sampan.tensor._gathering import index_sample, index_select
from sampan.tensor._sorting import argmax, argmin, argsort, masked_select, nonzero, sort, topk, where, where_

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "index_sample",
    "index_select",
    "masked_select",
    "nonzero",
    "sort",
    "topk",
    "where",
    "where_",
]
