"""A factor's sign or phase is arbitrary, and some ops read only half a matrix, which finite differences of the bare op
cannot allow for. tests/tensor/test_linalg.py checks those derivatives through the API.
"""

import numpy as np

from ops.case import Call, Fixed, Numbers, OpCase
from sampan._engine.core import dtypes as dt
from sampan._engine.ops import checks, factorizations, matrices, pseudoinverse, solvers, spectra

WIDE = (dt.float64, dt.complex128)
SHAPES = [(2, 4, 3), (3, 5), (3, 3)]


class Dominant(Numbers):
    """Matrices with a large diagonal, so well conditioned and positive definite."""

    def draw(self, rng, dtype):
        return super().draw(rng, dtype) + (8 * np.eye(self.shape[-1])).astype(dtype.numpy)


def case(op, calls, dtypes=WIDE, **options):
    return OpCase(op, calls, dtypes, **{"specials": False, "generated": False, "slack": 20} | options)


def solved(a, b, upper, unit):
    half = np.triu(a, int(unit)) if upper else np.tril(a, -int(unit))
    return np.linalg.inv(half + unit * np.eye(a.shape[-1])) @ b


SQUARE, BATCH = Dominant((3, 3)), Dominant((2, 3, 3))
PIVOTS = Fixed((2, 3), 5, dt.int32, 1)


def cofactor_slopes(x, way):
    return np.cross(np.roll(way, -1, 1), np.roll(x, 1, 1)) + np.cross(np.roll(x, -1, 1), np.roll(way, 1, 1))


CASES = [
    case(matrices.resized, [Call((2, 3, 4), (2, 5), axes=((-1, -2), (-2, -1)))], slack=1),
    case(
        checks.checked,
        [Call((3, 2), np.array(True), call="f", problem="no")],
        rejects=[(Call((3,), np.array([True, False]), call="f", problem="no"), ValueError, "f: no")],
    ),
    case(
        solvers.solve,
        [Call(BATCH, (2, 3, 2)), Call(SQUARE, (2, 3, 1)), Call(BATCH, (3, 2))],
        oracle=lambda a, b: np.linalg.inv(a) @ b,
        rejects=[
            (Call(Numbers((2, 2), 0, 0), (2, 1)), ValueError, "singular"),
            (Call((2, 2), (3, 1)), ValueError, "rows"),
        ],
    ),
    case(
        solvers.triangular_solve,
        [
            Call(BATCH, (2, 3, 2), upper=True, unit=False),
            Call(SQUARE, (2, 3, 1), upper=False, unit=True),
            Call(Dominant((2, 75, 75), -1, 1), (75, 40), upper=True, unit=False),
            Call(Dominant((75, 75), -1, 1), (75, 2), upper=False, unit=False),
        ],
        oracle=solved,
    ),
    case(solvers.determinant, [Call((2, 3, 3))], oracle=lambda x: (x[:, 0] * np.cross(x[:, 1], x[:, 2])).sum(-1)),
    case(solvers.cofactors, [Call((2, 3, 3))], oracle=lambda x: np.cross(np.roll(x, -1, 1), np.roll(x, 1, 1))),
    case(solvers.cofactor_slopes, [Call((2, 3, 3), (2, 3, 3))], oracle=cofactor_slopes),
    case(solvers.slogdet, [Call(BATCH)]),
    case(solvers.matrix_exp, [Call((2, 3, 3)), Call(Numbers((2, 2), -5, 5))]),
    case(factorizations.cholesky, [Call(BATCH)], order=0, rejects=[(Call(-np.eye(2)), ValueError, "definite")]),
    case(factorizations.qr, [Call(shape, complete=False) for shape in SHAPES] + [Call((2, 4), complete=True)]),
    case(factorizations.svd, [Call(shape, full=False) for shape in SHAPES], (dt.float64,)),
    case(factorizations.singular_values, [Call(shape) for shape in SHAPES]),
    case(
        pseudoinverse.pseudo_inverse,
        [Call(shape, np.array(0.4), hermitian=False) for shape in SHAPES],
        (dt.float64,),
        oracle=lambda x, rcond, hermitian: np.linalg.pinv(x, rcond),
    ),
    case(factorizations.eigh, [Call((2, 3, 3), triangle="L")], order=0),
    case(factorizations.eigvalsh, [Call((2, 3, 3), triangle="U")], order=0),
    case(factorizations.eig, [Call((2, 3, 3))], order=0),
    case(factorizations.eigvals, [Call((2, 3, 3))]),
    case(factorizations.lu, [Call(shape) for shape in SHAPES]),
    case(
        factorizations.swap_rows,
        [Call((2, 4, 2), PIVOTS, undo=False), Call((4, 2), PIVOTS, undo=True)],
        rejects=[(Call((2, 2), np.array([0, 1]), undo=False), ValueError, "from 1 to 2")],
    ),
    case(spectra.fft_c2c, [Call((3, 4, 5), axes=(2, 1), norm="backward", forward=True)], (dt.complex128,)),
    case(
        spectra.fft_r2c,
        [
            Call((3, 4, 5), axes=(1, 2), norm="ortho", forward=True),
            Call((4, 2), axes=(0,), norm="forward", forward=False),
        ],
        (dt.float64,),
    ),
    case(
        spectra.fft_c2r,
        [
            Call((2, 3, 4), None, axes=(1, 2), norm="backward", forward=False, length=None),
            Call((3,), None, axes=(0,), norm="backward", forward=True, length=5),
        ],
        (dt.complex128,),
    ),
    case(spectra.scale_paired, [Call((2, 4), (2, 6), axis=1, factor=2)]),
    case(spectra.frame, [Call((2, 9), length=4, hop=2), Call((7,), length=2, hop=3)]),
    case(spectra.overlap_add, [Call((2, 3, 5), length=5, hop=2), Call((3, 2), length=2, hop=2)]),
]
