"""Recipes for torch models."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from tfpaper.errors import ParameterError
from tfpaper.runs.recipe import Inputs, Recipe, S
from tfpaper.runs.record import Arrays
from tfpaper.streams import stream

IN_NUMPY = (torch.float16, torch.float32, torch.float64)


def seed_torch(seed: int, name: str, index: int = 0) -> None:
    """Seed torch's generators from a named stream, for a module that draws from them."""
    torch.manual_seed(int(stream(seed, name, index).integers(2**63)))


def own_module(make: Any, sizes: tuple[int, ...], seed: int, name: str) -> nn.Module:
    """The module that a user's function makes for some sizes, with seeded weights."""
    seed_torch(seed, "weights")
    if not isinstance(made := make(*sizes), nn.Module):
        raise ParameterError(f"{name}{sizes} must return a torch.nn.Module")
    return made


def copies(tensors: dict[str, Tensor]) -> Arrays:
    """Tensors as arrays that later steps leave alone. A type that NumPy lacks becomes float32."""

    def copy(tensor: Tensor) -> Any:
        exotic = tensor.is_floating_point() and tensor.dtype not in IN_NUMPY
        return (tensor.float() if exotic else tensor).detach().cpu().numpy().copy()

    return {name: copy(tensor) for name, tensor in tensors.items()}


def tensors(arrays: Arrays) -> dict[str, Tensor]:
    """The reverse of `copies`."""
    return {name: torch.tensor(array) for name, array in arrays.items()}


class TorchRecipe(Recipe[S]):
    """A run that lowers a loss. Write `make_model`, `make_optimiser`, `loss` and `evaluate`.

    It seeds torch, moves the model to the device, and saves the model and the optimiser.
    `tfpaper.load` gives the trained `model`.
    """

    def __init__(self, spec: S, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        seed_torch(spec.seed, "weights")
        self.model = self.make_model(spec).to(device)
        self.optimiser = self.make_optimiser()

    @classmethod
    @abstractmethod
    def make_model(cls, spec: S) -> nn.Module:
        """The model before training, on the CPU."""

    @abstractmethod
    def make_optimiser(self) -> Optimizer:
        """The optimiser of `self.model`."""

    @abstractmethod
    def loss(self, t: int) -> Tensor:
        """The loss of `self.model` on the batch of step t."""

    def step(self, t: int) -> Tensor:
        seed_torch(self.spec.seed, "dropout", t)
        self.model.train()
        self.optimiser.zero_grad()
        loss = self.loss(t)
        loss.backward()
        self.optimiser.step()
        self.model.eval()
        return loss.detach()

    def state(self) -> Arrays:
        return copies(self.model.state_dict())

    def load(self, state: Arrays) -> None:
        self.model.load_state_dict(tensors(state))

    @classmethod
    def trained_model(cls, spec: S, weights: Arrays) -> nn.Module:
        model = cls.make_model(spec)
        model.load_state_dict(tensors(weights))
        return model.eval().requires_grad_(False)


class TrainerRecipe(Recipe[S]):
    """A run whose state is that of a trainer: its `model`, its `optimiser` and any `momenta`."""

    trainer: Any

    def optimisers(self) -> dict[str, Any]:
        return vars(self) | {"optimiser": self.trainer.optimiser}

    def weights(self) -> Arrays:
        return copies(self.trainer.model.state_dict())

    def state(self) -> Arrays:
        return self.weights() | copies(getattr(self.trainer, "momenta", {}))

    def load(self, state: Arrays) -> None:
        weights, momenta = tensors(state), getattr(self.trainer, "momenta", {})
        for name in momenta.keys() & weights.keys():
            momenta[name].copy_(weights.pop(name))
        self.trainer.model.load_state_dict(weights)
