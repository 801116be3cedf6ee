"""Beyond the paper: losses that ignore an eigenvector's sign, and their trainer."""

from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from tfpaper.pca.learners import standardised

from .scheduled import ScheduledTrainer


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


class SignFreeTrainer(ScheduledTrainer):
    """Lowers `sign_free_loss` on standardised data."""

    def __init__(
        self,
        model: nn.Module,
        rate: float,
        steps: int,
        objective: str = "components",
        muon: bool = False,
    ) -> None:
        super().__init__(model, rate, steps, muon)
        self.objective = objective

    def loss(self, X: Tensor, labels: Tensor) -> Tensor:
        X = standardised(X)
        return sign_free_loss(self.objective, self.model(X), X, labels)
