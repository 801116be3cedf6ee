"""The paper's two losses, and the one evaluation that models and controls both go through."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from tfpaper.arrays import Numbers
from tfpaper.errors import ParameterError
from tfpaper.pca.model import as_tensor

EPSILON = 1e-8


def relative_errors(predicted: Tensor, eigenvalues: Tensor) -> Tensor:
    """((lambda - prediction) / (lambda + epsilon))^2 for each eigenvalue, (count, k)."""
    return ((eigenvalues - predicted) / (eigenvalues + EPSILON)).square()


def cosines(predicted: Tensor, eigenvectors: Tensor) -> Tensor:
    """The signed cosine for each eigenvector, (count, k). Predictions may come concatenated."""
    return cosine_similarity(predicted.reshape(eigenvectors.shape), eigenvectors, -1, EPSILON)


def _check(predicted: Tensor, labels: Tensor) -> None:
    if labels.ndim not in (2, 3) or predicted.flatten(1).shape != labels.flatten(1).shape:
        raise ParameterError(
            f"outputs of shape {tuple(predicted.shape)} do not fit labels of shape "
            f"{tuple(labels.shape)}: k eigenvalues need k outputs, and k eigenvectors k D"
        )


def loss(predicted: Tensor, labels: Tensor) -> Tensor:
    """Relative squared error for eigenvalues (count, k), or 1 - cosine for vectors (count, k, D).

    >>> float(loss(torch.tensor([[3.0]]), torch.tensor([[2.0]])))
    0.25
    """
    _check(predicted, labels)
    if labels.ndim == 2:
        return relative_errors(predicted, labels).mean()
    return 1 - cosines(predicted, labels).mean()


def scores(predicted: Tensor, labels: Tensor) -> dict[str, float]:
    """Mean `error`, or `cosine` and `abs_cosine`: over all ranks, and by rank as in `error_1`."""
    _check(predicted, labels)
    if labels.ndim == 2:
        tables = {"error": relative_errors(predicted, labels)}
    else:
        signed = cosines(predicted, labels)
        tables = {"cosine": signed, "abs_cosine": torch.abs(signed)}
    found = {}
    for name, table in tables.items():
        found[name] = float(table.mean())
        found |= {f"{name}_{rank}": mean for rank, mean in enumerate(table.mean(0).tolist(), 1)}
    return found


@torch.no_grad()
def predict(model: nn.Module, X: Numbers) -> Tensor:
    """A model's outputs for any number of data sets, with dropout off."""
    training = model.training
    outputs = torch.cat([model.eval()(part) for part in as_tensor(X, model).split(128)])
    model.train(training)
    return outputs


def evaluate(model: nn.Module, X: Numbers, labels: Numbers) -> dict[str, float]:
    r"""A model's mean scores on X `(count, N, D)`: over all ranks, and by rank as in `error_1`.

    Labels `(count, k)` give `error`, and labels `(count, k, D)` give `cosine` and `abs_cosine`:

    .. math:: \Big( \frac{\lambda - \hat\lambda}{\lambda + 10^{-8}} \Big)^2, \qquad
        \frac{v \cdot \hat v}{\|v\| \, \|\hat v\|}

    The paper's loss is `error`, or 1 less `cosine`.
    """
    return scores(predict(model, X), as_tensor(labels, model).detach())
