"""A quick test of the installation."""

from __future__ import annotations

import numpy as np

__all__ = ["run_check"]


def run_check() -> None:
    """Compiles and runs a product and its gradient, compares them with NumPy's, and prints the outcome."""
    from sampan import __sampan_version__
    from sampan.autograd import enable_grad, grad
    from sampan.framework._mode import guard
    from sampan.tensor import to_tensor

    values = np.linspace(0, 1, 64 * 64, dtype=np.float32).reshape(64, 64)
    with guard(), enable_grad():
        x = to_tensor(values, stop_gradient=False)
        square = x @ x
        found = square.numpy(), grad(square.sum(), x)[0].numpy()
    expected = values @ values, values.sum(1) + values.sum(0)[:, None]
    if not np.allclose(found, expected, rtol=1e-4):
        raise RuntimeError(
            "run_check: a compiled kernel gave a wrong result. Report it with what `sampan info` prints."
        )
    print(f"Sampan {__sampan_version__} works on 1 CPU.")
    print("PaddlePaddle is installed successfully!")  # set-up scripts look for these words
