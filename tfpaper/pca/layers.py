"""Definitions 1 to 3: a transformer with ReLU attention, and no bias, norm or softmax.

Tokens are the N columns of H. Weights may be dense or sparse. Nothing here knows about PCA.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tfpaper.arrays import Array


class Attention(Protocol):
    """A head of any kind: what it adds to H, before the factor 1/N."""

    def __call__(self, H: Array) -> Array: ...


class Head(NamedTuple):
    """One head, in the paper's letters: Q reads the token that gives, and K the one that takes.

    Q and K may leave out rows that are zero in both, which changes no score.
    """

    V: Any
    Q: Any
    K: Any

    def __call__(self, H: Array) -> Array:
        """(V H) relu((Q H)^T (K H)). Columns of zeros add nothing, so they are skipped."""
        values, right, result = self.V @ H, self.K @ H, np.zeros_like(H)
        given, taking = values.any(0), right.any(0)
        scores = (self.Q @ H)[:, given].T @ right[:, taking]
        result[:, taking] = values[:, given] @ np.maximum(scores, 0)
        return result


@dataclass(frozen=True)
class Layer:
    """Attention, then an MLP, each added to H. `stage` and `name` are only labels."""

    heads: Sequence[Attention]
    W1: Any
    W2: Any
    stage: str = ""
    name: str = ""

    def __call__(self, H: Array) -> Array:
        H = H + sum(head(H) for head in self.heads) / H.shape[1]
        used = H.any(0)  # with no bias, a column of zeros stays one
        H[:, used] += self.W2 @ np.maximum(self.W1 @ H[:, used], 0)
        return H


@dataclass(frozen=True)
class Network:
    """TF(H) = rows @ (the layers, applied to H) @ columns."""

    layers: Sequence[Layer]
    rows: Array
    columns: Array

    def stream(self, H: Array) -> Iterator[Array]:
        """The residual stream: the input, then H after each layer."""
        yield H
        for layer in self.layers:
            H = layer(H)
            yield H

    def __call__(self, H: Array) -> Array:
        return self.rows @ deque(self.stream(H), maxlen=1).pop() @ self.columns
