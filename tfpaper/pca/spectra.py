"""Beyond the paper: the tied model trained on singular values alone, and then run on tables."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from tfpaper.arrays import Array, Numbers
from tfpaper.pca.learners import Tied
from tfpaper.pca.learning import SignFreeTrainer, answer
from tfpaper.pca.model import as_tensor

TINY = 1e-300


def random_spectra(
    rng: np.random.Generator, count: int, rank: int, steepest: float, closest: float
) -> Array:
    """Falling singular values (count, rank), whose neighbouring squares have ratios in a range.

    The drops, -log(ratio), are log-uniform. Half of the spectra have a largest drop of their own,
    so that flat ones are common too.
    """
    low, high = np.log(-np.log([closest, steepest]))
    highs = np.where(rng.random((count, 1)) < 0.5, high, rng.uniform(low, high, (count, 1)))
    drops = np.exp(rng.uniform(low, highs, (count, rank - 1)))
    return np.exp(-np.cumsum(np.pad(drops, ((0, 0), (1, 0))), 1) / 2)


def _clipped(gradient: Tensor) -> Tensor:
    """No spectrum may pull harder than 1. One near a switch of order would drown all others."""
    lengths = gradient.square().sum((0, 2, 3), keepdim=True).sqrt() * gradient.shape[1]
    return gradient / lengths.clamp(min=1)


def sines(model: Tied, spectra: Tensor, passes: int = 1) -> Tensor:
    """The sine of the angle between read-out j and the j-th singular value alone, (count, k)."""
    outputs = spectra[None, ..., None]
    for _ in range(passes):
        for h in model.stream(outputs[0], diagonal=True):
            if h.requires_grad:
                h.register_hook(_clipped)
        outputs = torch.einsum("kc,cbnd->kbnd", model.read_out, h)
    shares = normalize(outputs[..., 0], dim=-1).square()
    others = 1 - torch.eye(len(shares), shares.shape[-1], dtype=shares.dtype, device=shares.device)
    return ((shares * others[:, None]).sum(-1) + 1e-6).sqrt().T


class SpectraTrainer(SignFreeTrainer):
    """Lowers the mean of sin - 0.3 log cos^2. The spectra are in order, so they need no labels.

    The sine asks for precision, and the logarithm still pulls where an answer is quite wrong.
    Training can fall off a cliff at any time, so `remember` keeps the best weights so far.
    """

    model: Tied

    def __init__(self, model: Tied, rate: float, steps: int, passes: int) -> None:
        super().__init__(model, rate, steps)
        self.passes = passes
        self.best = pad(self._flat(), (1, 0), value=torch.inf)  # score, weights
        self.momenta["best"] = self.best  # so that checkpoints hold it

    def _flat(self) -> Tensor:
        return nn.utils.parameters_to_vector(self.model.parameters()).detach()

    def loss(self, X: Tensor, labels: Tensor) -> Tensor:
        sine = sines(self.model, X, self.passes)
        return (sine - 0.3 * (1.001 - sine**2).log()).mean()

    def remember(self, score: Tensor) -> None:
        """Keep the present weights if their score is the lowest yet."""
        present = torch.cat([score.to(self.best).view(1), self._flat()])
        self.best.copy_(torch.where(present[0] <= self.best[0], present, self.best))

    def recall_best(self) -> None:
        """Go back to the weights that were kept."""
        nn.utils.vector_to_parameters(self.best[1:].clone(), self.model.parameters())


class Solver(nn.Module):
    """Unit eigenvectors (..., k, D) of X^T X for tables X (..., N, D), in float64.

    With no `passes`, one pass of the block reads out every vector. Otherwise the block finds the
    top vector alone: its output is fed back that many times, and a fixed step deflates the table.
    """

    def __init__(self, block: Tied, passes: int | None, k: int) -> None:
        super().__init__()
        self.block, self.passes, self.k = block.double().requires_grad_(False), passes, k

    def _read(self, X: Tensor, passes: int) -> Tensor:
        X = X / X.abs().amax((1, 2), keepdim=True).clamp(min=TINY)
        for _ in range(passes - 1):
            X = self.block.outputs(X)[0]
        return normalize(answer(self.block(X)), dim=-1, eps=TINY)

    def forward(self, X: Numbers, k: int | None = None) -> Tensor:
        given, k = as_tensor(X, self), k or self.k
        rest, found = given.reshape(-1, *given.shape[-2:]), []
        if self.passes is None:
            found = list(self._read(rest, 1).split(1, 1))[:k]
        else:
            for _ in range(k):
                found.append(v := self._read(rest, self.passes))
                rest = rest - rest @ v.mT @ v
        return torch.cat(found, 1).reshape(*given.shape[:-2], -1, given.shape[-1])
