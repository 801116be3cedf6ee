"""Controls. They train and are evaluated through the same calls as the transformer."""

import torch
from torch import Tensor

from tfpaper.sparse.model import logistic_loss


class Logistic:
    """Logistic regression with an intercept on all d D inputs, from zero.

    Given group j* alone (D = 1), it is the oracle that knows where to look.
    """

    def __init__(
        self, d: int, D: int, *, dtype: torch.dtype = torch.float32, device: str = "cpu"
    ) -> None:
        self.w = torch.zeros(D * d, dtype=dtype, device=device)
        self.b = self.w.new_zeros(1)

    @property
    def weights(self) -> dict[str, Tensor]:
        """The trained tensors, by name."""
        return {"w": self.w, "b": self.b}

    def __call__(self, X: Tensor) -> Tensor:
        """The output for each example, (n,)."""
        return X.flatten(1) @ self.w + self.b

    def gradients(self, X: Tensor, y: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The batch's mean loss, and its gradient in each of `weights`."""
        loss, slope = logistic_loss(self(X), y)
        return loss, {"w": slope @ X.flatten(1), "b": slope.sum(0, keepdim=True)}
