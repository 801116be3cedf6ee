"""What surrounds a transformer on a real table: a small core before it, and a check after it."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import ldl

from tfpaper.arrays import Array

VOUCHED = (1 - 0.99**2) ** 0.5  # the sine of the angle at which |cos| is 0.99


def core(X: Array) -> tuple[Array, Array]:
    """A square C and orthonormal rows B, such that X^T X = B^T C^T C B, by QR factorisation.

    It only rotates the rows or columns, at a cost linear in the longer side, and solves nothing.
    """
    if len(X) >= X.shape[1]:
        return np.asarray(np.linalg.qr(X, mode="r")), np.eye(X.shape[1])
    basis, triangle = np.linalg.qr(X.T)
    return triangle.T, basis.T


def count_above(M: Array, level: float) -> int:
    """How many eigenvalues of M exceed a level, from the signs in L D L^T (Sylvester's law)."""
    middle = ldl(M - level * np.eye(len(M)))[1]
    paired = np.diag(middle, 1) != 0  # a 2 x 2 pivot has one eigenvalue of each sign
    single = ~(np.r_[paired, False] | np.r_[False, paired])
    return int(paired.sum() + (np.diag(middle)[single] > 0).sum())


def checked(
    C: Array, V: Array, columns: int, sine: float = VOUCHED
) -> tuple[Array, NDArray[np.bool_]]:
    """The singular values that go with orthonormal rows V, and which rows surely err by less
    than the angle with this `sine`.

    M = [[0, C], [C^T, 0]] has the eigenvalues +s and -s. If (u, v) has the residual r at s, and
    only the j-th eigenvalue is within g of s, then v is within sqrt(2) r / g of the j-th singular
    vector (Davis and Kahan). The last of a table's `columns` needs no gap below it.
    """
    U, triangle = np.linalg.qr(C @ V.T)
    U, values = U * np.where(np.diag(triangle) < 0, -1, 1), np.abs(np.diag(triangle))
    M, sure = np.block([[0 * C, C], [C.T, 0 * C]]), []
    round_off = 4 * np.sqrt(len(C)) * np.finfo(float).eps * np.linalg.norm(C)
    for j, (pair, s) in enumerate(zip(np.hstack([U.T, V]) / np.sqrt(2), values, strict=True), 1):
        gap = (np.linalg.norm(M @ pair - s * pair) + round_off) * np.sqrt(2) / sine
        below = j == columns or count_above(M, s - gap) == j
        sure.append(below and count_above(M, s + gap) == j - 1)
    return values, np.array(sure)
