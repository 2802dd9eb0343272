"""Paddle's import path for some functions that belong to no family."""

from sampan.nn.functional._sequences import gather_tree, sequence_mask
from sampan.nn.functional.vision import temporal_shift
from sampan.tensor._scattering import diag_embed

__all__ = ["diag_embed", "gather_tree", "sequence_mask", "temporal_shift"]
