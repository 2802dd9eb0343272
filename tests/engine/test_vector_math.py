"""The float32 polynomials, in units in the last place, and the conversions of half precision."""

import math

import numpy as np
import pytest

from ops.harness import instruction_sets, running
from sampan._engine import ops
from sampan._engine.core import dtypes
from sampan._engine.core.tensor import from_array
from sampan._engine.ops import transcendental

BOUNDS = {  # docs/architecture.md quotes these
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 2),
    "log": (np.log, 1.5),
    "log1p": (np.log1p, 2),
    "tanh": (np.tanh, 2),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 3),
    "erf": (np.vectorize(math.erf), 2),
    "sin": (np.sin, 2),
    "cos": (np.cos, 2),
}
each_isa = pytest.mark.parametrize("target", instruction_sets(), ids=lambda target: target.name)


def floats():
    """Bit patterns from the whole range, and a denser sweep where the functions bend."""
    rng = np.random.default_rng(0)
    patterns = rng.integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    edges = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 88.72, 88.73, -103.9, -104.1, 1e-45, 1e6, 3e38]
    return np.concatenate([patterns, *[rng.uniform(-r, r, 60_000) for r in (1, 5, 110)], edges], dtype=np.float32)


@each_isa
@pytest.mark.parametrize("name", BOUNDS)
def test_error_in_ulps(name, target):
    exact_function, bound = BOUNDS[name]
    with np.errstate(all="ignore"), running("generated", target=target):
        x = floats()
        ours = getattr(transcendental, name)(from_array(x))._data
        exact = exact_function(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(ours[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(ours[x == 0]), np.signbit(rounded[x == 0]))
    assert (np.abs(ours[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= bound


@each_isa
@pytest.mark.parametrize("half", [dtypes.float16, dtypes.bfloat16], ids=repr)
def test_half_conversions_are_exact(half, target):
    every = np.arange(2**16, dtype=np.uint16).view(half.numpy)
    with np.errstate(all="ignore"), running("generated", target=target):
        wide = every.astype(np.float32)
        np.testing.assert_array_equal(ops.cast(from_array(every), dtype=dtypes.float32)._data, wide)
        ties = wide[:-1] / 2 + wide[1:] / 2
        x = np.concatenate([wide, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), floats()])
        ours = ops.cast(from_array(x), dtype=half)._data
        np.testing.assert_array_equal(ours.astype(np.float32), x.astype(half.numpy).astype(np.float32))
