"""Beyond the paper: losses that ignore the sign, and the training of the models in `learners`."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from tfpaper.arrays import Numbers
from tfpaper.pca.learners import Tied
from tfpaper.pca.model import as_tensor
from tfpaper.pca.training import Trainer

WARM_UP = 100


def standardised(X: Tensor) -> Tensor:
    """Each data set centred, and scaled to a mean square of 1. Its eigenvectors are unchanged."""
    X = X - X.mean(1, keepdim=True)
    return X * (X.square().mean((1, 2), keepdim=True) + 1e-30).rsqrt()


def components(X: Tensor, V: Tensor) -> Tensor:
    """Each sample's part along each eigenvector, scaled to a mean square length of 1.

    The eigenvector enters twice, so its sign cancels. The shape is (count, N, k, D).
    """
    along = X @ V.mT
    return (along * along.square().mean(1, keepdim=True).rsqrt())[..., None] * V[:, None]


def sign_free_loss(objective: str, outputs: Tensor, X: Tensor, V: Tensor) -> Tensor:
    """The mean over tokens and vectors of 1 - cos^2, or of the squared error in `components`."""
    if objective == "cosine":
        return 1 - cosine_similarity(outputs, V[:, None], -1).square().mean()
    return (outputs - components(X, V)).square().sum(-1).mean()


def answer(outputs: Tensor) -> Tensor:
    """For each eigenvector, the longest of the tokens' outputs, (count, k, D)."""
    return outputs.take_along_dim(outputs.norm(dim=-1, keepdim=True).argmax(1, True), 1)[:, 0]


class Answering(nn.Module):
    """A model of `learners` as a map from data sets (count, N, D) to vectors (count, k, D)."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, X: Numbers) -> Tensor:
        return answer(self.model(standardised(as_tensor(X, self))))

    def hidden(self, X: Numbers) -> Tensor:
        """The tied model's `hidden` states, as it answers."""
        return cast(Tied, self.model).hidden(standardised(as_tensor(X, self)))

    def attention(self, X: Numbers) -> Tensor:
        """The tied model's `attention`, as it answers."""
        return cast(Tied, self.model).attention(standardised(as_tensor(X, self)))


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


class SignFreeTrainer(Trainer):
    """Adam with clipping, a warm-up and a linear decay. With `muon`, the blocks' matrices move
    along their orthogonalised momentum instead."""

    def __init__(
        self,
        model: nn.Module,
        rate: float,
        steps: int,
        objective: str = "components",
        muon: bool = False,
    ) -> None:
        super().__init__(model, rate)
        self.rate, self.steps, self.objective = rate, steps, objective
        self.taken = 0  # the steps so far, which set the rate
        self.optimiser.param_groups[0]["betas"] = (0.9, 0.98)
        self.matrices = {
            f"muon/{name}": weight
            for name, weight in model.named_parameters()
            if muon and name.startswith("blocks") and weight.ndim == 2
        }
        self.momenta = {name: torch.zeros_like(weight) for name, weight in self.matrices.items()}

    def loss(self, X: Tensor, labels: Tensor) -> Tensor:
        X = standardised(X)
        return sign_free_loss(self.objective, self.model(X), X, labels)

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

    def moments(self) -> dict[str, Tensor]:
        return super().moments() | self.momenta

    def load(self, tensors: dict[str, Tensor]) -> None:
        for name in self.momenta.keys() & tensors.keys():
            self.momenta[name].copy_(tensors[name])
        super().load({name: t for name, t in tensors.items() if name not in self.momenta})


@torch.no_grad()
def layer_by_layer(model: Tied, X: Tensor, V: Tensor) -> Tensor:
    """The |cosine| of each vector that a linear read-out gets from each layer, (layers + 1, k).

    The read-out is fitted on the first half of the examples and scored on the second.
    """
    X, half, scores = standardised(X), len(X) // 2, []
    wanted = components(X[:half], V[:half]).transpose(2, 3).flatten(0, 2).cpu().double()
    for h in model.stream(X):
        seen = h[:, :half].flatten(1).cpu().double()  # Apple's GPUs have no float64
        gram = seen @ seen.T
        ridge = 1e-9 * gram.trace() * torch.eye(len(gram))
        read_out = torch.linalg.solve(gram + ridge, seen @ wanted).to(h)
        found = answer(torch.einsum("ck,cbnd->bnkd", read_out, h[:, half:]))
        scores.append(cosine_similarity(found, V[half:], -1).abs().mean(0))
    return torch.stack(scores)
