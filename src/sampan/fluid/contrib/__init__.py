"""Additions that Paddle 1.x kept apart from its core."""

from sampan import _missing
from sampan.fluid.contrib import mixed_precision, reader
from sampan.fluid.contrib._memory import memory_usage
from sampan.fluid.contrib.extend_optimizer import extend_with_decoupled_weight_decay
from sampan.fluid.contrib.reader import distributed_batch_reader

__all__ = [
    "distributed_batch_reader", "extend_with_decoupled_weight_decay", "memory_usage", "mixed_precision", "reader",
]  # fmt: skip

_LAYERS = "layers BasicGRUUnit BasicLSTMUnit basic_gru basic_lstm".split()  # noqa: SIM905
_LAYERS += [name.rpartition(".")[2] for name in _missing.REASONS if name.startswith("fluid.contrib.layers.")]
__getattr__ = _missing.getter(__name__, dict.fromkeys(_LAYERS, "fluid.contrib.layers"))
