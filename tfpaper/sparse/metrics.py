"""What is measured on a model: loss, accuracy, attention and the direction of v."""

import math

import torch
from torch import Tensor

from tfpaper.arrays import Numbers
from tfpaper.sparse import inputs
from tfpaper.sparse.model import Model, Transformer, logistic_loss


def _chunk(X: Tensor) -> int:
    """How many examples to pass at once, so that evaluation needs no more memory than a step."""
    _, D, d = X.shape
    return max(64, 2**19 // (D * (d + D)))


def evaluate(model: Model, X: Numbers, y: Numbers) -> dict[str, float]:
    """Mean `loss` and `accuracy`. An output of exactly 0 is a coin toss, and counts one half.

    A model whose training has diverged, so that an output is NaN, gets NaN for both.

    >>> evaluate(Transformer(d=1, D=2), torch.ones(3, 2, 1), torch.ones(3))["accuracy"]
    0.5
    """
    X = model.batch(X)
    y, f = inputs.labels(y, X), torch.cat([model(part) for part in X.split(_chunk(X))])
    loss, right = float(logistic_loss(f, y)[0]), float(torch.sign(y * f).sum())
    return {"loss": loss, "accuracy": loss if math.isnan(loss) else (right / len(y) + 1) / 2}


def mean_attention(model: Transformer, X: Numbers) -> Tensor:
    """S averaged over the examples, (D, D). Each column sums to 1."""
    X, total = model.batch(X), torch.zeros_like(model.P)
    for part in X.split(_chunk(X)):
        total += model.attention(part).sum(0)
    return total / len(X)


def value_metrics(model: Transformer, v_star: Tensor) -> dict[str, float]:
    """How v = [v1; v2] stands to v*. A ratio with a zero denominator is NaN.

    `bias` is the sum of <v2, p_j>: what v2 adds to every output while attention is uniform.
    """
    v1, v2 = model.v[: model.d], model.v[model.d :]
    alpha, norm1, norm2 = float(v1 @ v_star), float(v1.norm()), float(v2.norm())
    return {
        "alpha": alpha,
        "cosine": alpha / norm1 if norm1 else math.nan,
        "norm_ratio": norm1 / norm2 if norm2 else math.nan,
        "bias": float((model.P @ v2).sum()),
    }
