"""Layers that Paddle 1.x kept apart from its core."""

from sampan import _missing
from sampan.fluid.contrib.layers.rnn_impl import BasicGRUUnit, BasicLSTMUnit, basic_gru, basic_lstm

__all__ = ["BasicGRUUnit", "BasicLSTMUnit", "basic_gru", "basic_lstm"]
__getattr__ = _missing.getter(__name__)
