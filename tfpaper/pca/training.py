"""Supervised training with Adam. No step waits for the GPU."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from tfpaper.arrays import Array, Numbers
from tfpaper.errors import ParameterError
from tfpaper.pca import metrics
from tfpaper.pca.model import as_tensor
from tfpaper.pca.precision import Bfloat16


class Batches:
    """The batch of any step, on a device. `make(step)` draws and labels it on the CPU.

    With `ahead`, threads prepare that many coming batches while the device computes.
    """

    def __init__(self, make: Callable[[int], tuple[Array, Array]], device: str, ahead: int) -> None:
        self.make, self.device, self.ahead = make, device, ahead
        self.dtype = torch.get_default_dtype()
        self.threads = ThreadPoolExecutor(2)
        self.coming: dict[int, Future[list[Tensor]]] = {}

    def _prepare(self, step: int) -> list[Tensor]:
        tensors = [torch.from_numpy(array).to(self.dtype) for array in self.make(step)]
        return [t.pin_memory() for t in tensors] if self.device.startswith("cuda") else tensors

    def __getitem__(self, step: int) -> list[Tensor]:
        ready = self.coming.get(step)
        self.coming = {
            t: self.coming.get(t) or self.threads.submit(self._prepare, t)
            for t in range(step + 1, step + 1 + self.ahead)
        }
        batch = ready.result() if ready else self._prepare(step)
        return [tensor.to(self.device, non_blocking=tensor.is_pinned()) for tensor in batch]


def adam(parameters: list[nn.Parameter], rate: float) -> torch.optim.Optimizer:
    """The paper's optimiser."""
    return torch.optim.Adam(parameters, rate, fused=True)


class Trainer:
    """A model with its loss and its optimiser.

    Args:
        model: Any module that maps `(count, N, D)` to outputs. If all its weights are frozen, as
            those from `tfpaper.load` are, they are set free.
        rate: The learning rate, which stays constant.
        precision: `"float32"` or `"bfloat16"`, for linear layers in a step. Tests never round.
        loss: `loss(outputs, labels)` gives one number. The default is the paper's.
        optimiser: `optimiser(parameters, rate)` makes a torch optimiser. The default is Adam.
    """

    def __init__(
        self,
        model: nn.Module,
        rate: float,
        precision: str = "float32",
        *,
        loss: Callable[[Tensor, Tensor], Tensor] = metrics.loss,
        optimiser: Callable[[list[nn.Parameter], float], torch.optim.Optimizer] = adam,
    ) -> None:
        if precision not in ("float32", "bfloat16"):
            raise ParameterError(f'precision must be "float32" or "bfloat16", not {precision!r}')
        if not any(weight.requires_grad for weight in model.parameters()):
            model.requires_grad_().train()  # a loaded model comes frozen
        self.model, self.bfloat16, self.loss_of = model, precision == "bfloat16", loss
        self.optimiser = optimiser(list(model.parameters()), rate)
        if not isinstance(self.optimiser, torch.optim.Optimizer):
            raise ParameterError("optimiser(parameters, rate) must return a torch optimiser")

    def step(self, X: Numbers, labels: Numbers) -> Tensor:
        """Take one step on X `(count, N, D)` and its labels, and return the loss before it."""
        self.optimiser.zero_grad()
        value = self.loss(as_tensor(X, self.model), as_tensor(labels, self.model))
        if not isinstance(value, Tensor) or value.numel() != 1 or not value.requires_grad:
            raise ParameterError("a loss must be one number, computed by torch from the outputs")
        value.backward()
        self.update()
        return value.detach()

    def loss(self, X: Tensor, labels: Tensor) -> Tensor:
        """What a step lowers."""
        with Bfloat16() if self.bfloat16 else nullcontext():
            predicted = self.model(X)
        return self.loss_of(predicted.to(labels.dtype), labels)

    def update(self) -> None:
        """Move the weights, given their gradients."""
        self.optimiser.step()
