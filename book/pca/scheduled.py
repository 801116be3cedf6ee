"""Beyond the paper: the optimiser that trains the models of `tfpaper.pca.learners`."""

import torch
from torch import Tensor, nn

from tfpaper.pca.training import Trainer

WARM_UP = 100


def orthogonalised(M: Tensor) -> Tensor:
    """M with its singular values pushed near 1, by five Newton-Schulz steps as in Muon.

    torch's own Muon does this in bfloat16, which no replay on another processor would match.
    """
    if M.shape[0] > M.shape[1]:
        return orthogonalised(M.T).T
    M = M / (M.norm() + 1e-12)
    for _ in range(5):
        gram = M @ M.T
        M = 3.4445 * M + (2.0315 * gram @ gram - 4.775 * gram) @ M
    return M


class ScheduledTrainer(Trainer):
    """Adam with clipping, a warm-up and a linear decay over `steps`.

    With `muon`, the blocks' matrices move along their orthogonalised momentum instead.
    """

    def __init__(self, model: nn.Module, rate: float, steps: int, muon: bool = False) -> None:
        super().__init__(model, rate)
        self.rate, self.steps = rate, steps
        self.taken = 0  # the steps so far, which set the rate
        self.optimiser.param_groups[0]["betas"] = (0.9, 0.98)
        self.matrices = {
            f"muon/{name}": weight
            for name, weight in model.named_parameters()
            if muon and name.startswith("blocks") and weight.ndim == 2
        }
        self.momenta = {name: torch.zeros_like(weight) for name, weight in self.matrices.items()}

    def update(self) -> None:
        t, self.taken = self.taken, self.taken + 1
        rate = self.rate * max(0, min((t + 1) / WARM_UP, 1, (1 - t / self.steps) / 0.7))
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        for name, weight in self.matrices.items():
            assert weight.grad is not None
            ahead = weight.grad.lerp(self.momenta[name].lerp_(weight.grad, 0.05), 0.95)
            weight.data.sub_(orthogonalised(ahead), alpha=0.2 * rate * max(weight.shape) ** 0.5)
            weight.grad = None  # so that Adam passes it by
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
