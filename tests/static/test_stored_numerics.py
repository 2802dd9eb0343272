"""An export with factorizations, spectra or scans loads again, from either of its programs."""

import os

import numpy as np
import pytest

import paddle
from ops.harness import running
from paddle import fft, linalg, signal


def matrices(x):
    positive = x @ x.T + paddle.eye(4)
    return [
        linalg.solve(positive, x), linalg.svd(x)[1], linalg.eigh(positive)[0], linalg.eig(x)[0].abs(), *linalg.qr(x),
        linalg.slogdet(x), linalg.cholesky(positive), linalg.triangular_solve(positive, x, upper=False),
    ]  # fmt: skip


def spectra(x):
    return [fft.irfft(fft.rfft(x)), fft.ifft2(x + 1j).abs(), signal.overlap_add(signal.frame(x, 2, 1), 2)]


def scans(x):
    return [
        *paddle.cummax(x, 0), *paddle.cummin(x, 1), *paddle.mode((x * 2).round(), 0), paddle.logcumsumexp(x, 1),
        paddle.i0(x), paddle.i1e(x), paddle.polygamma(x + 1, 1), paddle.nextafter(x, x * 2) - x > 0,
    ]  # fmt: skip


def distinct(x):
    table = (x > 0.5).astype("float32")[:, [0, 1, 0]][[0, 1, 2, 3, 1, 0]]
    return [each for axis in (None, 0, -1) for each in paddle.unique(table, True, True, True, axis)]


def signed_zero(x):
    return [paddle.copysign(x, -0.0), x]


@pytest.mark.parametrize("function", [matrices, spectra, scans, distinct, signed_zero])
def test_an_export_loads_again(tmp_path, function):
    x, prefix = paddle.to_tensor(np.random.RandomState(0).rand(4, 4).astype("float32")), str(tmp_path / "model")
    paddle.jit.save(function, prefix, [paddle.static.InputSpec([4, 4])])
    for suffix in (".pdmodel", ".json"):
        with running("reference"):
            for got, expected in zip(paddle.jit.load(prefix)(x), function(x), strict=True):
                np.testing.assert_allclose(got.numpy(), expected.numpy(), rtol=1e-5, atol=1e-6)
        os.remove(prefix + suffix)
