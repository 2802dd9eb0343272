"""Linear algebra and transforms: what the recordings of Paddle cannot show."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg

import sampan as paddle
from ops.harness import running
from sampan import linalg
from sampan._engine.core import blas
from sampan.nn import functional as F


@pytest.fixture(autouse=True)
def _on_the_reference():
    with running("reference"):
        yield


def drawn(*shape, dtype="float64", seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def adjoint(x):
    return x.mT.conj()


def projector(columns):
    return columns @ adjoint(columns)


def polar_factor(x):
    u, s, vh = linalg.svd(x)
    return u @ vh + u.abs() @ vh.abs() + s.sum()


def spectral(function, x):
    w, v = function(x)
    return (v * w[..., None, :].exp()) @ linalg.inv(v) + v.abs()


# Each is unchanged by the choice of signs, phases and bases that the factorisation leaves open.
FUNCTIONS = {
    "cholesky": ((2, 3, 3), lambda x: linalg.cholesky(projector(x) + paddle.eye(3, dtype=x.dtype), upper=True)),
    "eigh": ((2, 3, 3), lambda x: spectral(linalg.eigh, x + adjoint(x))),
    "eigvalsh": ((3, 3), lambda x: linalg.eigvalsh(x + adjoint(x), "U")),
    "eig": ((2, 3, 3), lambda x: spectral(linalg.eig, x)),
    "eigvals": ((3, 3), linalg.eigvals),
    "svd tall": ((4, 2), polar_factor),
    "svd wide": ((2, 2, 4), polar_factor),
    "null space": ((2, 4), lambda x: projector(adjoint(linalg.svd(x, True)[2][2:]))),
    "complete qr": ((4, 2), lambda x: projector(linalg.qr(x, "complete")[0][:, 1:])),
    "pinv": ((4, 3), linalg.pinv),
    "lu_solve": ((3, 3), lambda x: linalg.lu_solve(x * x, *linalg.lu(x), "C") + linalg.lu_solve(x * x, *linalg.lu(x))),
    "householder": ((4, 3), lambda x: linalg.householder_product(x, x[0, :2])),
    "unit triangle": ((3, 3), lambda x: linalg.triangular_solve(x, x.T, False, True, True)),
    "powers": (
        (3, 3),
        lambda x: linalg.matrix_power(x, 3) + x.abs() ** (x + 3) + x.prod(0) + (x.abs() + x + 2).acosh(),
    ),
    "activations": (
        (3, 3),
        lambda x: F.softsign(x) + F.log_sigmoid(x) + F.softplus(x, 2) + F.silu(x) + F.hardswish(x * 3),
    ),
    "cov": ((2, 5), lambda x: linalg.corrcoef(x)[0, 1] + linalg.cov(x)),
}


def objective(y):
    return (y * paddle.to_tensor(drawn(*y.shape, dtype=str(y.dtype)[7:], seed=1))).astype("float64").sum()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_two_derivatives_against_finite_differences(name, dtype):
    shape, function = FUNCTIONS[name]
    start, move = drawn(*shape, dtype=dtype), drawn(*shape, dtype=dtype, seed=2)

    def heights(distance):
        x = paddle.to_tensor(start + distance * move, stop_gradient=False)
        first = objective(function(x))
        return x, [first, objective(paddle.grad(first, x, create_graph=True)[0])]

    x, here = heights(0)
    for height, above, below in zip(here, heights(1e-6)[1], heights(-1e-6)[1]):
        slope = np.vdot(paddle.grad(height, x, retain_graph=True)[0].numpy(), move).real
        assert slope == pytest.approx(float(above - below) / 2e-6, rel=1e-5, abs=1e-6)


def gradient(function, array):
    x = paddle.to_tensor(array, stop_gradient=False)
    return paddle.grad(function(x).sum(), x)[0].numpy()


def test_a_singular_matrix_has_the_gradient_of_its_determinant():
    np.testing.assert_allclose(gradient(linalg.det, [[1.0, 2], [2, 4]]), [[4, -2], [-2, 1]], atol=1e-5)
    assert np.isnan(gradient(lambda x: linalg.slogdet(x)[1], [[1.0, 2], [2, 4]])).all()


@pytest.mark.parametrize("values", [linalg.svdvals, linalg.eigvalsh, lambda x: linalg.svd(x)[1], lambda x: x.eig()[0]])
def test_repeated_values_have_a_gradient(values):
    np.testing.assert_allclose(gradient(lambda x: values(x).astype("float64"), np.eye(3)), np.eye(3), atol=1e-12)


@pytest.mark.parametrize("function", [linalg.svd, linalg.eig, linalg.eigh])
def test_nan_stays_within_its_matrix(function):
    for factor in function(paddle.to_tensor([np.full((2, 2), np.nan), np.eye(2)])):
        assert factor[0].isnan().all()
        assert factor[1].isfinite().all()


def test_complex_pseudo_inverse_and_adjoint_system():
    a, b = drawn(3, 3, dtype="complex128"), drawn(3, 2, dtype="complex128", seed=1)
    np.testing.assert_allclose(linalg.pinv(paddle.to_tensor(b)).numpy(), np.linalg.pinv(b))
    solution = linalg.lu_solve(paddle.to_tensor(b), *linalg.lu(paddle.to_tensor(a)), "C")
    np.testing.assert_allclose(a.conj().T @ solution.numpy(), b)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_matrix_exp_scales_each_matrix_of_a_batch_apart(dtype):
    x = drawn(3, 4, 4, dtype=dtype)
    x = ((x - x.swapaxes(1, 2).conj()) * np.array([1e-3, 1, 30])[:, None, None]).astype(dtype)
    found = linalg.matrix_exp(paddle.to_tensor(x)).numpy()
    np.testing.assert_allclose(found, scipy.linalg.expm(x.astype(complex)), atol=500 * np.finfo(dtype).eps)


@pytest.mark.parametrize("shape", [(0, 3, 3), (0, 0), (2, 0, 0)])
def test_empty_matrices(shape):
    x = paddle.zeros(shape)
    whole = [linalg.inv(x), linalg.cholesky(x), linalg.pinv(x), linalg.matrix_exp(x), linalg.solve(x, x), *linalg.qr(x)]
    whole += [linalg.triangular_solve(x, x), linalg.eig(x)[1], linalg.eigh(x)[1], *linalg.lu_unpack(*linalg.lu(x))]
    assert {tuple(each.shape) for each in whole} == {shape}


def test_low_rank_factors_rebuild_a_low_rank_matrix():
    paddle.seed(0)
    x = paddle.to_tensor(drawn(2, 9, 2) @ drawn(2, 7, seed=1))
    u, s, v = linalg.svd_lowrank(x + 1, 3, M=paddle.ones([7], "float64"))
    np.testing.assert_allclose(((u * s[:, None]) @ v.mT).numpy(), x.numpy(), atol=1e-10)


def test_coinciding_points_have_a_finite_gradient():
    assert np.isfinite(gradient(lambda x: paddle.cdist(x, x), drawn(30, 3))).all()


def test_histogramdd_counts_constant_coordinates():
    counts, edges = paddle.histogramdd(paddle.to_tensor([[1.0, 0], [1, 2]]), 2, density=True)
    np.testing.assert_allclose(counts.numpy(), np.histogramdd(np.array([[1.0, 0], [1, 2]]), 2, density=True)[0])
    assert edges[0].tolist() == [0.5, 1, 1.5]


@pytest.mark.parametrize("shape", [(4, 4), (3, 5), (5, 2)])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_many_tiny_matrices_get_the_factors_of_lapack(shape, dtype):
    x = drawn(120, *shape, dtype=dtype)
    x[0, :, 1] = 0
    many, few = (linalg.lu(paddle.to_tensor(stack), get_infos=True) for stack in (x, x[:20]))
    for ours, theirs in zip(many, few):
        np.testing.assert_allclose(ours.numpy()[:20], theirs.numpy(), atol=1e-12)


def test_lu_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.linalg", None)
    with pytest.raises(ImportError, match="pip install scipy"):
        linalg.lu(paddle.eye(2))


def test_bits_do_not_depend_on_the_threads_of_blas(monkeypatch):
    with blas.one_thread() as held:
        if not held:
            pytest.skip("NumPy does not use OpenBLAS here")
    script = (
        "import hashlib, numpy as np, sampan; x = sampan.to_tensor(np.random.default_rng(0).random((300, 300)));"
        "print([hashlib.sha1(y.numpy()).hexdigest() for y in (x.inverse(), *x.qr(), x.lu()[0])])"
    )
    printed = set()
    for threads in "12":
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", threads)
        printed.add(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert len(printed) == 1


@pytest.mark.parametrize("size", [8, 9])
def test_istft_undoes_stft(size):
    x, window = paddle.to_tensor(drawn(2, 41)), paddle.to_tensor(np.hanning(size))
    rebuilt = paddle.signal.istft(x.stft(size, 2, window=window), size, 2, window=window, length=41)
    np.testing.assert_allclose(rebuilt.numpy(), x.numpy(), atol=1e-12)


def test_shifts_and_integer_signals():
    x = np.arange(15).reshape(3, 5)
    for name, axes in [("fftshift", -1), ("ifftshift", 0), ("fftshift", None), ("ifftshift", [1])]:
        assert getattr(paddle.fft, name)(paddle.to_tensor(x), axes).tolist() == getattr(np.fft, name)(x, axes).tolist()
    np.testing.assert_allclose(paddle.fft.rfft2(paddle.to_tensor(x)).numpy(), np.fft.rfft2(x), atol=1e-4)


@pytest.mark.parametrize(("shape", "axes"), [([], None), ([2, 2], [0, 0]), ([2, 2], [])])
def test_a_transform_needs_distinct_axes(shape, axes):
    with pytest.raises(ValueError, match="distinct"):
        paddle.fft.fftn(paddle.ones(shape), axes=axes)


def low_rank(x):
    u, s, vh = linalg.svd(x)
    return (u[:, :1] * s[0]) @ vh[:1]


def leading_projector(x):
    vector = linalg.eigh(x + x.T)[1][:, -1:]
    return vector @ vector.T


@pytest.mark.parametrize(
    ("function", "matrix"),
    [
        (linalg.pinv, np.eye(3, 2)),
        (linalg.pinv, np.eye(2, 3) * (1 + 1j)),
        (lambda x: linalg.pinv(x, 0.5), np.eye(4, 3) * [2, 2, 0]),
        (lambda x: linalg.pinv(x, 0.5), np.diag([2, 2j, 0.3, 0.3])),
        (lambda x: linalg.pinv(x + x.T, 0.5, True), np.diag([2.0, -2, 2, 0.3])),
        (lambda x: linalg.lstsq(x, paddle.to_tensor(drawn(3, 2)))[0], np.eye(3, 2)),
        (low_rank, np.eye(4, 3) * [2, 0, 0]),
        (leading_projector, np.diag([1.0, 1, 2])),
    ],
)
def test_repeated_values_that_the_result_does_not_tell_apart_have_a_gradient(function, matrix):
    way = drawn(*matrix.shape, dtype=matrix.dtype.name, seed=1)

    def loss(x):
        y = function(x)
        y = y * paddle.to_tensor(drawn(*y.shape, dtype=matrix.dtype.name, seed=2))
        return (y.real() if y.is_complex() else y).sum()

    x = paddle.to_tensor(matrix, stop_gradient=False)
    up, down = (float(loss(paddle.to_tensor(matrix + step * way))) for step in (1e-6, -1e-6))
    assert np.vdot(paddle.grad(loss(x), x)[0].numpy(), way).real == pytest.approx((up - down) / 2e-6, rel=1e-6)
