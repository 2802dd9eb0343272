"""Optimizers, and in `lr` the learning-rate schedulers."""

from sampan.optimizer import lr as lr
from sampan.optimizer.adagrad import Adagrad
from sampan.optimizer.adam import Adam
from sampan.optimizer.adamw import AdamW
from sampan.optimizer.momentum import Momentum
from sampan.optimizer.optimizer import Optimizer
from sampan.optimizer.rmsprop import RMSProp
from sampan.optimizer.sgd import SGD

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Momentum", "Optimizer", "RMSProp"]
