"""Optimizers that work on top of another."""

from sampan.incubate.optimizer import functional as functional
from sampan.incubate.optimizer.lookahead import LookAhead as LookAhead
from sampan.incubate.optimizer.modelaverage import ModelAverage as ModelAverage
from sampan.optimizer import LBFGS

__all__ = ["LBFGS"]
