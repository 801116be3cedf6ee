"""Beyond the paper: losses that ignore the sign, and how the models without signs are trained."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, normalize, pad

from tfpaper.pca.learners import Tied, answer, standardised
from tfpaper.pca.training import Trainer

WARM_UP = 100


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
