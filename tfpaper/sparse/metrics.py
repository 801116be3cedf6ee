"""What is measured on a model: loss, accuracy, attention and the direction of v."""

import math

import torch
from torch import Tensor, nn

from tfpaper.arrays import Numbers
from tfpaper.errors import ParameterError
from tfpaper.sparse import inputs
from tfpaper.sparse.model import Model, Transformer, Wrapped, as_model, logistic_loss


def _chunk(X: Tensor) -> int:
    """How many examples to pass at once, so that evaluation needs no more memory than a step."""
    _, D, d = X.shape
    return max(64, 2**19 // (D * (d + D)))


def evaluate(model: Model | nn.Module, X: Numbers, y: Numbers) -> dict[str, float]:
    r"""The mean `loss` and the `accuracy` on X `(n, D, d)` and y `(n,)`.

    .. math:: \log(1 + e^{-y f}), \qquad \tfrac12 (1 + \operatorname{sign} y f)

    An output of exactly 0 counts one half. A model that has diverged gets NaN for both.

    >>> evaluate(Transformer(d=1, D=2), torch.ones(3, 2, 1), torch.ones(3))["accuracy"]
    0.5
    """
    model = as_model(model)
    X = model.batch(X)
    y, f = inputs.labels(y, X), torch.cat([model(part) for part in X.split(_chunk(X))])
    loss, right = float(logistic_loss(f, y)[0]), float(torch.sign(y * f).sum())
    return {"loss": loss, "accuracy": loss if math.isnan(loss) else (right / len(y) + 1) / 2}


def mean_attention(model: Transformer | Wrapped | nn.Module, X: Numbers) -> Tensor:
    r"""The attention `(D, D)` averaged over X `(n, D, d)`. Each column sums to 1.

    .. math:: \bar S = \frac1n \sum_i S(X_i)
    """
    attending = Wrapped(model) if isinstance(model, nn.Module) else model
    X = attending.batch(X)
    total = X.new_zeros(X.shape[1], X.shape[1])
    for part in X.split(_chunk(X)):
        if (S := attending.attention(part)).shape[1:] != total.shape:
            raise ParameterError(f"attention(X) must have shape (n, D, D), not {tuple(S.shape)}")
        total += S.sum(0)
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
