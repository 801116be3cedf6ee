"""Beyond the paper: the loss of a tied model on bare spectra, and its trainer."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from tfpaper.pca.learners import Tied

from .scheduled import ScheduledTrainer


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


class SpectraTrainer(ScheduledTrainer):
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
        nn.utils.vector_to_parameters(
            self.best[1:].to(self._flat(), copy=True), self.model.parameters()
        )
