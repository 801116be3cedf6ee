"""Controls. They train and are evaluated through the same calls as the transformer."""

import torch
from torch import Tensor

from tfpaper.arrays import Numbers
from tfpaper.sparse import inputs
from tfpaper.sparse.model import Model, logistic_loss


class Logistic(Model):
    r"""Logistic regression from zero, from X `(n, D, d)` to the outputs f `(n,)`.

    .. math:: f = b + \sum_j \langle w_j, x_j \rangle

    Given the right group alone (D = 1), it is the oracle that knows where to look.
    """

    def __init__(
        self, d: int, D: int, *, dtype: torch.dtype | None = None, device: str = "cpu"
    ) -> None:
        super().__init__(d, D)
        self.w = torch.zeros(D * d, dtype=dtype, device=device)
        self.b = self.w.new_zeros(1)

    @property
    def weights(self) -> dict[str, Tensor]:
        return {"w": self.w, "b": self.b}

    def batch(self, X: Numbers) -> Tensor:
        """As `Model.batch`, but the d D inputs of an example may have any shape."""
        X = inputs.finite(X, "X", self.w)
        fits = X.ndim > 1 and X.shape[1:].numel() == len(self.w)
        return X.reshape(-1, self.D, self.d) if fits and len(X) else super().batch(X)

    def _outputs(self, X: Tensor) -> Tensor:
        return X.flatten(1) @ self.w + self.b

    def _gradients(self, X: Tensor, y: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        loss, slope = logistic_loss(self._outputs(X), y)
        return loss, {"w": slope @ X.flatten(1), "b": slope.sum(0, keepdim=True)}


def group_lasso(
    X: Tensor, y: Tensor, penalty: float, iterations: int = 150, *, intercept: bool = False
) -> Logistic:
    """Minimise the logistic loss + penalty x (the sum of the groups' norms), by FISTA.

    An `intercept` takes its steps apart from the weights', which is safe for centred X.
    """
    n, D, d = X.shape
    model = Logistic(d, D, dtype=X.dtype)
    rate = 4 * n / float(torch.linalg.matrix_norm(X.flatten(1), 2)) ** 2
    w, b = model.w.clone(), model.b.clone()  # the iterate, which the model runs ahead of
    for t in range(iterations):
        _, gradients = model.gradients(X, y)
        groups = (model.w - rate * gradients["w"]).view(D, d)
        shrink = (1 - rate * penalty / groups.norm(dim=1, keepdim=True)).clamp(min=0)
        last_w, last_b = w, b
        w = (groups * shrink).flatten()
        b = model.b - 4 * gradients["b"] if intercept else model.b
        momentum = t / (t + 3)
        model.w = w + momentum * (w - last_w)
        model.b = b + momentum * (b - last_b)
    model.w, model.b = w, b
    return model
