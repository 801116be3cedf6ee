"""Principal components from a transformer's forward pass."""

import warnings
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from safetensors.torch import load_file
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data
from tqdm import tqdm  # type: ignore[import-untyped]

from tfpaper.arrays import Array, whole
from tfpaper.errors import ParameterError
from tfpaper.estimators.guards import all_or_nothing, check_columns, columns_of
from tfpaper.pca import solver, tables
from tfpaper.pca.learners import Solver, Tied

PASSES = 6
QUIET_SECONDS = 3  # a fit that takes longer shows its progress


@cache
def _learned() -> Solver:
    """The first seed of the book's looped design."""
    weights = load_file(Path(__file__).with_name("looped.safetensors"))
    layers, width, heads = weights["out"].shape
    block = Tied(1, layers, heads, width)
    block.load_state_dict(weights)
    return Solver(block, PASSES, k=1)


def _one_by_one(C: Array, k: int, share: float) -> Array:
    """The learned solver's top k vectors of C, or fewer that hold over a share of its variance."""
    found, left = [], (1 - share) * np.sum(C**2)
    for _ in tqdm(range(k), "TransformerPCA", unit="component", delay=QUIET_SECONDS, mininterval=1):
        found.append(v := _learned()(C).numpy())
        C = C - C @ v.T @ v
        if np.sum(C**2) < left:
            break
    return np.concatenate(found)


class TransformerPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    r"""PCA of a table `(rows, columns)` by a transformer. No eigen-solver is called.

    The table is centred, and a QR factorisation rotates it into a square C with the same
    components, so the cost is linear in the rows. The transformer runs on that square, and its
    vectors are made exactly orthonormal. A vector's angle θ from the truth is bounded by its
    residual r and its gap g, which comes from counting the signs in a triangular factorisation:

    .. math:: \sin\theta \le \sqrt2 \, r / g

    Each component costs a time that grows as the cube of the table's shorter side, so ask a wide
    table only for those that you need. After three seconds, a fit with the learned weights shows
    its progress and the time left on standard error.

    Args:
        n_components: At most the columns, and one less than the rows. `None` takes that many.
            A number between 0 and 1 takes the fewest that hold over this share of the variance.
        weights: `"learned"` is a small block in a fixed loop with exact deflation, for tables of
            any size. The loop is a power method, and training only made the block need fewer
            passes. `"constructed"` is Theorem 3.1's transformer, for up to 64 columns or 64 rows.
            It cannot see an eigenvalue below about 1e-12 of the total.
        whiten: Whether `transform` scales each coordinate to a variance of 1.

    Attributes:
        components_: `(n_components, columns)`. With `explained_variance_`,
            `explained_variance_ratio_` and `mean_`, it is as in scikit-learn's `PCA`.
        reliable_: For each component, whether its cosine with the true one is shown to be at least
            0.99. One whose variance is tied with another's is not unique, and is flagged. If any
            is false, `fit` gives a `RuntimeWarning`.

    >>> X = [[0, 0], [4, 0], [0, 1], [4, 1]]
    >>> fitted = TransformerPCA(2).fit(X)
    >>> (3 * fitted.explained_variance_).round(9).tolist(), fitted.reliable_.tolist()
    ([16.0, 1.0], [True, True])
    """

    def __init__(
        self, n_components: float | None = None, weights: str = "learned", whiten: bool = False
    ) -> None:
        self.n_components, self.weights, self.whiten = n_components, weights, whiten

    @property
    def _share(self) -> float | None:
        asked = self.n_components
        return float(asked) if isinstance(asked, Real) and 0 < asked < 1 else None

    @property
    def _scales(self) -> Array | float:
        smallest = np.finfo(float).eps * self.explained_variance_[0] ** 0.5
        return np.maximum(self.explained_variance_**0.5, smallest) if self.whiten else 1.0

    def _checked_count(self, N: int, D: int) -> int:
        if self.weights not in ("learned", "constructed"):
            raise ParameterError(
                f'weights must be "learned" or "constructed", not {self.weights!r}'
            )
        if self.weights == "constructed" and min(N, D) > solver.MOST_ROWS:
            raise ParameterError(
                f"the constructed weights take at most {solver.MOST_ROWS} columns, or else that "
                f'many rows, and X is {N} x {D}. Use weights="learned".'
            )
        if not isinstance(self.whiten, bool | np.bool_):
            raise ParameterError(f"whiten must be True or False, not {self.whiten!r}")
        k = min(N - 1, D) if self.n_components is None or self._share else self.n_components
        why = f"X has {N} rows, of which centring uses one, and {D} feature(s)"
        return whole(k, "n_components", most=min(N - 1, D), why=why)

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the components of the centred table X. If it fails, an earlier fit stays in use."""
        with all_or_nothing(self):
            self._fit(X)
        return self

    def _fit(self, X: ArrayLike) -> None:
        table = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        self._columns = columns_of(X)
        k = self._checked_count(*table.shape)
        centred = table - table[0]  # first, so that a constant column becomes exactly 0
        shift = centred.mean(0)
        centred -= shift
        if not (size := np.abs(centred).max()):
            raise ParameterError("every column of X is constant, so it has no components")
        C, basis = tables.core(centred / size)
        share, learned = self._share or 1, self.weights == "learned"
        found = _one_by_one(C, k, share) if learned else solver.forward_pass(C.T, k).T
        # Beyond the rank of X the outputs mean nothing, and this completes them to a basis.
        V = np.linalg.qr(np.nan_to_num(found, posinf=0, neginf=0).T)[0].T
        if self._share:
            held = np.cumsum(np.sum((C @ V.T) ** 2, 0)) / np.sum(C**2)
            k = len(V := V[: np.searchsorted(held, share, side="right") + 1])
        values, self.reliable_ = tables.checked(C, V, table.shape[1])
        V = V @ basis
        self.components_ = V * np.sign(V[np.arange(k), np.abs(V).argmax(1)])[:, None]
        self.explained_variance_ = (size * values) ** 2 / (len(table) - 1)
        self.explained_variance_ratio_ = values**2 / np.sum(C**2)
        self.mean_, self.n_components_, self._n_features_out = table[0] + shift, k, k
        if not self.reliable_.all():
            doubtful = " and ".join(map(str, np.flatnonzero(~self.reliable_) + 1))
            warnings.warn(
                f"cannot vouch for component {doubtful}: its "
                "variance may be tied with another's, or be 0, or the transformer may have missed "
                "it. See reliable_.",
                RuntimeWarning,
                stacklevel=3,
            )

    def transform(self, X: ArrayLike) -> Array:
        """The rows' coordinates along the components."""
        check_is_fitted(self, "components_")
        table = validate_data(self, X, dtype=np.float64, reset=False)
        check_columns(X, self._columns)
        return (table - self.mean_) @ self.components_.T / self._scales

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The rows that these coordinates stand for."""
        check_is_fitted(self, "components_")
        return check_array(X) * self._scales @ self.components_ + self.mean_
