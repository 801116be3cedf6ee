"""Recipes for torch models, and the saving of whatever optimisers any recipe holds."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.runs.recipe import Inputs, Recipe, S
from tfpaper.runs.record import Arrays
from tfpaper.streams import stream

KEPT = "kept/"  # the start of the names under which a checkpoint holds optimisers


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
    """Tensors as arrays that later steps leave alone."""
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def tensors(arrays: Arrays) -> dict[str, Tensor]:
    """The reverse of `copies`."""
    return {name: torch.tensor(array) for name, array in arrays.items()}


def _optimisers(recipe: Recipe) -> Iterator[tuple[str, Optimizer | LRScheduler]]:
    for name, value in vars(recipe).items():
        if isinstance(value, Optimizer | LRScheduler):
            yield KEPT + name, value


def _packed(value: Any, name: str, arrays: Arrays) -> Any:
    """A state as JSON, with its tensors put among the `arrays`."""
    if isinstance(value, Tensor):
        arrays |= copies({name: value})
        return {"tensor": name}
    if isinstance(value, dict):
        return {"items": [[k, _packed(v, f"{name}/{k}", arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple):
        return [_packed(item, f"{name}/{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, bool | int | float | str | None):
        return value
    raise TfpaperError(f"cannot save {name.removeprefix(KEPT)}, which is a {type(value).__name__}")


def _unpacked(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, dict) and "tensor" in value:
        return torch.tensor(arrays[value["tensor"]])
    if isinstance(value, dict):
        return {key: _unpacked(item, arrays) for key, item in value["items"]}
    return [_unpacked(item, arrays) for item in value] if isinstance(value, list) else value


def checkpoint(recipe: Recipe) -> Arrays:
    """A recipe's own state, with that of each optimiser and scheduler among its attributes."""
    arrays = dict(recipe.state())
    for name, optimiser in _optimisers(recipe):
        outline = json.dumps(_packed(optimiser.state_dict(), name, arrays))
        arrays[name] = np.frombuffer(outline.encode(), np.uint8)
    return arrays


def resume(recipe: Recipe, arrays: Arrays) -> None:
    """Continue from a `checkpoint`."""
    recipe.load({name: array for name, array in arrays.items() if not name.startswith(KEPT)})
    for name, optimiser in _optimisers(recipe):
        if name in arrays:
            optimiser.load_state_dict(_unpacked(json.loads(arrays[name].tobytes()), arrays))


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
        self.model.eval()

    @classmethod
    def trained_model(cls, spec: S, weights: Arrays) -> nn.Module:
        model = cls.make_model(spec)
        model.load_state_dict(tensors(weights))
        return model.eval().requires_grad_(False)


class TrainerRecipe(Recipe[S]):
    """A run whose state is that of a trainer, which has a `model`, `moments` and `load`."""

    trainer: Any

    def weights(self) -> Arrays:
        return copies(self.trainer.model.state_dict())

    def state(self) -> Arrays:
        return self.weights() | copies(self.trainer.moments())

    def load(self, state: Arrays) -> None:
        self.trainer.load(tensors(state))
