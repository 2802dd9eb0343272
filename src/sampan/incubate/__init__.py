"""What Paddle offers as experimental."""

from sampan import _missing
from sampan.incubate import autograd

__all__ = ["autograd"]

# Loaded on first use: each module under `sampan`, with the names that it has or is.
_HOMES = {
    "geometric": "segment_max segment_mean segment_min segment_sum",
    "incubate._operators": """graph_reindex graph_sample_neighbors graph_send_recv identity_loss softmax_mask_fuse
        softmax_mask_fuse_upper_triangle""",
    "incubate.optimizer": "LookAhead ModelAverage",
    **{f"incubate.{name}": name for name in ("autotune", "jit", "multiprocessing", "nn", "tensor")},
}
_LAZY = {name: home for home, names in _HOMES.items() for name in names.split()} | {"optimizer": "incubate.optimizer"}
__getattr__ = _missing.getter(__name__, _LAZY)
__all__ += [name for name, home in _LAZY.items() if not home.endswith(f".{name}")]
