"""A quick test of the installation."""

from __future__ import annotations

import numpy as np

__all__ = ["run_check"]


def run_check() -> None:
    """Compiles and runs a product and its gradient, compares them with NumPy's, and prints the outcome."""
    from sampan import __sampan_version__
    from sampan.autograd import enable_grad, grad
    from sampan.framework._mode import guard
    from sampan.framework._places import gpu_count
    from sampan.tensor import to_tensor

    values = np.linspace(0, 1, 64 * 64, dtype=np.float32).reshape(64, 64)
    expected = values @ values, values.sum(1) + values.sum(0)[:, None]
    for place in ["cpu", "gpu"] if gpu_count() else ["cpu"]:
        with guard(place), enable_grad():
            x = to_tensor(values, stop_gradient=False)
            square = x @ x
            found = square.numpy(), grad(square.sum(), x)[0].numpy()
        if not np.allclose(found, expected, rtol=1e-4 if place == "cpu" else 2e-3):  # a GPU may use TF32
            raise RuntimeError(
                f"run_check: the {place.upper()} gave a wrong result. Report it with what `sampan info` prints."
            )
        print(f"Sampan {__sampan_version__} works on 1 {place.upper()}.")
    print("PaddlePaddle is installed successfully!")  # set-up scripts look for these words
