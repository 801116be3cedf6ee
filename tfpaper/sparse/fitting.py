"""Beyond the paper: descent that chooses its own steps, for data on which nobody tuned it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from tfpaper.sparse.model import Transformer, logistic_loss

SIGMA = 0.25  # the deviation of the paper's inputs, for which the steps below are balanced


def balanced_descent(model: Transformer, X: Tensor, y: Tensor) -> Iterator[Tensor]:
    """Full-batch steps without end, each yielding the loss before it. The loss never rises.

    With one step size for all weights, the intercept in v2 limits it to about 1/D^2, and
    attention barely moves. So v2 takes shorter steps and W22 longer ones. W11, which can only
    memorise, is slowed. The common factor is halved until the loss falls enough (Armijo's rule).
    """
    d, D = model.d, model.D
    scales = {name: torch.ones_like(weight) for name, weight in model.weights.items()}
    scales["v"][d:], scales["W"][d:, d:], scales["W"][:d, :d] = 0.5 / (D + 1), D, 0.1
    eta = 8 / (D * (D + 1))
    while True:
        loss, gradients = model.gradients(X, y)
        fall = sum((scales[name] * g**2).sum() for name, g in gradients.items())
        start, eta = {name: w.clone() for name, w in model.weights.items()}, min(1.5 * eta, 1e6)
        for trial in [*(eta / 2**halvings for halvings in range(30)), 0]:
            for name, weight in model.weights.items():
                weight.copy_(start[name] - trial * scales[name] * gradients[name])
            if logistic_loss(model(X), y)[0] <= loss - 0.1 * trial * fall:
                break
        eta = trial or eta
        yield loss
