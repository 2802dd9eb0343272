"""Sorting, and finding elements."""

from sampan.tensor._chances import top_p_sampling
from sampan.tensor._gathering import index_sample, index_select
from sampan.tensor._searching import argwhere, bucketize, kthvalue, mode, msort, searchsorted
from sampan.tensor._sorting import TopKRetType as TopKRetType
from sampan.tensor._sorting import argmax, argmin, argsort, masked_select, nonzero, sort, topk, where, where_

__all__ = [
    "argmax", "argmin", "argsort", "argwhere", "bucketize", "index_sample", "index_select", "kthvalue", "masked_select",
    "mode", "msort", "nonzero", "searchsorted", "sort", "top_p_sampling", "topk", "where", "where_",
]  # fmt: skip
