"""Beyond the paper: attention by position alone, with a value vector for each group of columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from tfpaper.arrays import Array

HALVINGS = 30


@dataclass
class GroupedAttention:
    """f = b + D sum_g a_g <v_g, x_g> / sqrt(p_g), where a is the softmax of D groups' scores.

    It is model (2.2) with W22 alone, and no sharing of v. p_g is a group's size over the least
    size, as the group lasso weighs it. `group_of` numbers each column's group from 0. `weights`
    holds v, then the scores, then b.
    """

    group_of: NDArray[np.intp]
    weights: Array

    @classmethod
    def at_zero(cls, group_of: NDArray[np.intp]) -> "GroupedAttention":
        """The model before training."""
        return cls(group_of, np.zeros(len(group_of) + group_of.max() + 2))

    @property
    def attention(self) -> Array:
        """a, (D,)."""
        return softmax(self.weights[len(self.group_of) : -1])

    @property
    def shares(self) -> Array:
        """a_g / sqrt(p_g), (D,): how much of each group's values reaches f."""
        sizes = np.bincount(self.group_of)
        return self.attention / np.sqrt(sizes / sizes.min())

    def _gains(self) -> Array:
        return len(self.shares) * self.shares[self.group_of]

    def __call__(self, X: Array) -> Array:
        """f for each row of X (n, columns)."""
        return X @ (self._gains() * self.weights[: X.shape[1]]) + self.weights[-1]

    def loss(self, X: Array, y: Array) -> float:
        """The mean logistic loss, for labels of -1 and 1."""
        return float(np.logaddexp(0, -y * self(X)).mean())

    def gradient(self, X: Array, y: Array) -> Array:
        """The loss's gradient in `weights`."""
        slope = -y * expit(-y * self(X)) / len(y)
        in_v = self._gains() * (slope @ X)
        by_group = np.bincount(self.group_of, in_v * self.weights[: X.shape[1]])
        in_scores = by_group - self.attention * by_group.sum()
        return np.concatenate([in_v, in_scores, [slope.sum()]])

    def descent(self, X: Array, y: Array, eta: float | None) -> Iterator[float]:
        """Full-batch steps without end, each yielding the loss before it.

        With no `eta`, a step is halved until the loss falls enough (Armijo's rule).
        """
        size = eta or 1.0
        while True:
            start, loss, gradient = self.weights, self.loss(X, y), self.gradient(X, y)
            for _ in range(HALVINGS):
                self.weights = start - size * gradient
                if eta or self.loss(X, y) <= loss - 0.1 * size * gradient @ gradient:
                    break
                self.weights, size = start, size / 2
            size = eta or min(1.5 * size, 1e6)
            yield loss
