"""Beyond the paper: runs that train on spectra. Real tables are read only to score them."""

from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from tfpaper.arrays import Array
from tfpaper.pca import data
from tfpaper.pca.learners import Solver, Tied
from tfpaper.pca.model import as_tensor
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.runs.torch_recipes import tensors
from tfpaper.streams import stream

from .on_spectra import OnSpectra, OnSpectraRecipe
from .spectra import SpectraTrainer, sines

READS: list[str] = []
TABLES = ("iris", "wine", "breast_cancer", "diabetes", "digits")
HELD_OUT = 1000


class Spectra(OnSpectra):
    """The tied model trained on random spectra of `rank` at most, and tested on real tables.

    The looped design has one read-out. It trains with `train_passes`, and is used with `passes`.
    """

    kind = "pca-spectra"
    made_by = "SpectraRecipe"
    headline = {"solved": (0, 0.15)}
    checks = 50
    tiny = {"layers": 2, "rank": 6, "batch_size": 4, "seed": 0}

    design: Literal["one-pass", "looped"]
    k: PositiveInt
    unscaled: NonNegativeInt = 0
    train_passes: PositiveInt = 1
    passes: PositiveInt = 1
    rank: PositiveInt
    steepest: PositiveFloat
    closest: PositiveFloat

    @property
    def slack(self) -> float:
        return 3e-3

    @property
    def seconds(self) -> float:
        layer = 5e-4 + 2e-8 * self.heads * self.rank * self.batch_size
        return 3 + self.steps * self.layers * self.train_passes * layer

    @property
    def memory(self) -> float:
        channels = (self.width + 12 * self.heads) * self.layers * self.train_passes
        return 4.0 * channels * self.rank * self.batch_size

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float:
        return metrics["test_loss"] / metrics["unchanged_loss"]


def real_tables() -> dict[str, Array]:
    """scikit-learn's five bundled tables, centred: as they were measured, and standardised."""
    from sklearn import datasets, preprocessing

    tables = {}
    for name in TABLES:
        options = {"scaled": False} if name == "diabetes" else {}
        X = getattr(datasets, f"load_{name}")(**options).data
        tables[f"{name.replace('_', ' ')}, raw"] = data.centred(X)
        tables[f"{name.replace('_', ' ')}, standardised"] = preprocessing.scale(X)
    return tables


def _block(spec: Spectra) -> Tied:
    read_outs = spec.k if spec.design == "one-pass" else 1
    return Tied(read_outs, spec.layers, spec.heads, spec.width, spec.unscaled)


class SpectraRecipe(OnSpectraRecipe[Spectra]):
    """Each batch has a rank of its own, drawn log-uniformly."""

    def __init__(self, spec: Spectra, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        (model := _block(spec)).initialise(stream(spec.seed, "weights"))
        self.trainer = SpectraTrainer(model.to(device), spec.rate, spec.steps, spec.train_passes)

    @classmethod
    def trained_model(cls, spec: Spectra, weights: Arrays) -> Solver:
        (block := _block(spec)).load_state_dict(tensors(weights))
        return Solver(block, spec.passes if spec.design == "looped" else None, spec.k)

    def _draw(self, count: int, name: str, index: int) -> Tensor:
        spec, rng = self.spec, stream(self.spec.seed, name, index)
        rank = int(4 * ((spec.rank + 1) / 4) ** rng.random())
        spectra = data.random_spectra(rng, count, rank, spec.steepest, spec.closest)
        return as_tensor(spectra, self.trainer.model)

    def batch(self, t: int) -> Tensor:
        return self._draw(self.spec.batch_size, "train", t)

    def validation_error(self) -> Tensor:
        sets = (self._draw(32, "validation", index) for index in range(16))
        errors = [sines(self.trainer.model, spectra, self.spec.passes).mean() for spectra in sets]
        return torch.stack(errors).sum()

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        spec, solver = self.spec, self.trained_model(self.spec, self.weights())
        ratios = spec.steepest, spec.closest
        spectra = torch.tensor(
            data.random_spectra(stream(spec.seed, "test"), HELD_OUT, spec.rank, *ratios)
        )
        errors = sines(solver.block, spectra, spec.passes)
        unchanged = normalize(spectra)[:, : errors.shape[1]]
        metrics = {
            "test_loss": float(errors.mean()),
            "unchanged_loss": float((1 - unchanged**2).sqrt().mean()),
            "solved": float((errors**2 < 1 - 0.99**2).all(1).double().mean()),
            "parameters": sum(weight.numel() for weight in solver.parameters()),
        }
        for name, X in real_tables().items():
            _, values, exact = np.linalg.svd(X, full_matrices=False)
            for j, v in enumerate(solver(np.linalg.qr(X, "r"), min(spec.k, X.shape[1])).numpy()):
                variance = np.sum((X @ v) ** 2) / values[j] ** 2
                metrics[f"{name}/abs_cosine_{j + 1}"] = float(abs(v @ exact[j]))
                metrics[f"{name}/value_error_{j + 1}"] = float(abs(variance - 1))
        return metrics, {}
