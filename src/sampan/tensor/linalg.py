"""Linear algebra, norms and histograms."""

from sampan.tensor._decompositions import (
    cholesky,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    householder_product,
    lu,
    lu_unpack,
    ormqr,
    pca_lowrank,
    qr,
    slogdet,
    svd,
    svd_lowrank,
    svdvals,
)
from sampan.tensor._decompositions import det as det
from sampan.tensor._decompositions import matrix_rank as matrix_rank
from sampan.tensor._distances import cdist, cond, corrcoef, cov, dist, matrix_transpose, vecdot
from sampan.tensor._histograms import bincount, histogram, histogram_bin_edges, histogramdd
from sampan.tensor._products import bmm, cross, dot, matmul, mv, norm
from sampan.tensor._products import matrix_norm as matrix_norm
from sampan.tensor._products import vector_norm as vector_norm
from sampan.tensor._shapes import permute, t, t_, transpose, transpose_
from sampan.tensor._solving import (
    cholesky_inverse,
    cholesky_solve,
    lstsq,
    lu_solve,
    matrix_power,
    multi_dot,
    pinv,
    solve,
)
from sampan.tensor._solving import matrix_exp as matrix_exp
from sampan.tensor._solving import triangular_solve as triangular_solve

__all__ = [
    "bincount", "bmm", "cdist", "cholesky", "cholesky_inverse", "cholesky_solve", "cond", "corrcoef", "cov", "cross",
    "dist", "dot", "eig", "eigh", "eigvals", "eigvalsh", "histogram", "histogram_bin_edges", "histogramdd",
    "householder_product", "lstsq", "lu", "lu_solve", "lu_unpack", "matmul", "matrix_power", "matrix_transpose",
    "multi_dot", "mv", "norm", "ormqr", "pca_lowrank", "permute", "pinv", "qr", "slogdet", "solve", "svd",
    "svd_lowrank", "svdvals", "t", "t_", "transpose", "transpose_", "vecdot",
]  # fmt: skip
