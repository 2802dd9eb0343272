"""The `.json` programs that tests/data/make_pir_programs.py recorded on Paddle 3.3.1."""

import functools
import json
from pathlib import Path

import numpy as np

NAMES = [
    "activations", "arithmetic", "control", "detection", "indexing", "layers", "recurrent", "reductions", "resampling",
    "shapes", "windows",
]  # fmt: skip


@functools.cache
def _recorded():
    with np.load(Path(__file__).parent / "data" / "stored" / "pir-3.3.1.npz") as file:
        return dict(file)


def program(name):
    return _recorded()[f"{name}/json"].tobytes()


def weights(name):
    return bytes(_recorded().get(f"{name}/pdiparams", b""))


def inputs(names):
    return {name: _recorded()[f"input/{name}"] for name in names}


def assert_outputs(name, outputs):
    assert [list(output.shape) for output in outputs] == json.loads(str(_recorded()[f"{name}/shapes"]))
    for at, output in enumerate(outputs):
        expected, sample = _recorded()[f"{name}/output/{at}"], output.reshape(-1)[:: max(output.size // 60, 1) | 1]
        assert sample.dtype == expected.dtype, at
        np.testing.assert_allclose(sample, expected, rtol=2e-4, atol=2e-5, err_msg=f"output {at}")
