"""Beyond the paper: Figure 1's training, on other data or with the positions added to the input."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from tfpaper.arrays import floats
from tfpaper.runs.spec import spread
from tfpaper.sparse import encodings
from tfpaper.sparse.model import Wrapped

from .descent import Selection, SelectionRecipe

READS: list[str] = []


class AddedTags(nn.Module):
    """Model (2.2) on the tokens x_j + p_j, where the shorter of the two is padded with zeros."""

    tags: Tensor

    def __init__(self, d: int, D: int) -> None:
        super().__init__()
        width = max(d, D)
        self.register_buffer("tags", floats(np.pad(encodings(D), ((0, 0), (0, width - D)))))
        self.v, self.W = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.zeros(width, width))

    def _tokens(self, X: Tensor) -> Tensor:
        return nn.functional.pad(X, (0, len(self.v) - X.shape[2])) + self.tags

    def attention(self, X: Tensor) -> Tensor:
        """(n, key, query)."""
        return (self._tokens(X) @ self.W @ self._tokens(X).mT).softmax(1)

    def forward(self, X: Tensor) -> Tensor:
        return (self.attention(X).sum(2) * (self._tokens(X) @ self.v)).sum(1)


class OtherTask(Selection):
    """A `Selection` that is recorded, and whose tags may be added to its groups."""

    kind = "sparse-other-task"
    made_by = "OtherTaskRecipe"
    always_recorded = True
    headline = {"test_accuracy": (0, 0.02)}

    tags: Literal["stacked", "added"]

    @property
    def marks(self) -> set[int]:
        return spread(self.total_steps, 10)

    @property
    def publish_weights(self) -> bool:
        return False


class OtherTaskRecipe(SelectionRecipe):
    """Only the model differs."""

    @classmethod
    def new_model(cls, spec: Any, device: str = "cpu") -> Any:
        if spec.tags == "stacked":
            return super().new_model(spec, device)
        return Wrapped(AddedTags(spec.d, spec.D).to(device))
