"""Beyond the paper: runs that train on spectra. Real tables are read only to score them."""

from typing import Literal, Self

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
from tfpaper.runs.spec import Spec, spread
from tfpaper.runs.torch_recipes import TrainerRecipe, tensors
from tfpaper.streams import stream

from .spectra import SpectraTrainer, sines

TABLES = ("iris", "wine", "breast_cancer", "diabetes", "digits")
HELD_OUT = 1000
TINY = {"layers": 2, "rank": 6, "batch_size": 4, "seed": 0}


class Spectra(Spec):
    """The tied model trained on random spectra of `rank` at most, and tested on real tables.

    The looped design has one read-out. It trains with `train_passes`, and is used with `passes`.
    """

    kind = "pca-spectra"
    made_by = "SpectraRecipe"
    headline = {"solved": (0, 0.15)}

    design: Literal["one-pass", "looped"]
    k: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    width: PositiveInt
    unscaled: NonNegativeInt = 0
    train_passes: PositiveInt = 1
    passes: PositiveInt = 1
    rank: PositiveInt
    steepest: PositiveFloat
    closest: PositiveFloat
    steps: PositiveInt
    batch_size: PositiveInt
    rate: PositiveFloat

    @property
    def total_steps(self) -> int:
        return self.steps

    @property
    def marks(self) -> set[int]:
        return spread(self.steps, min(50, -(-self.steps // 20)))

    @property
    def publish_weights(self) -> bool:
        return True

    @property
    def replayed(self) -> int:
        """At its random start, the tied model's gradient magnifies round-off."""
        return 1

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

    @property
    def short(self) -> Self:
        return self.model_copy(update=TINY | {"steps": 24})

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


class SpectraRecipe(TrainerRecipe[Spectra]):
    """Each batch has a rank of its own, drawn log-uniformly."""

    trainer: SpectraTrainer

    def __init__(self, spec: Spectra, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        (model := _block(spec)).initialise(stream(spec.seed, "weights"))
        self.trainer = SpectraTrainer(model.to(device), spec.rate, spec.steps, spec.train_passes)

    @classmethod
    def for_short_run(cls, short: Spectra) -> Self:
        (recipe := cls(short, Inputs(), "cpu")).trainer.model.double()
        return recipe

    @classmethod
    def tiny_run_ends(cls, spec: Spectra) -> dict[str, float]:
        recipe = cls.for_short_run(spec.model_copy(update=TINY | {"steps": 10**6}))
        return {"last loss": [float(recipe.step(t)) for t in range(24)][-1]}

    @classmethod
    def trained_model(cls, spec: Spectra, weights: Arrays) -> Solver:
        (block := _block(spec)).load_state_dict(tensors(weights))
        return Solver(block, spec.passes if spec.design == "looped" else None, spec.k)

    def _draw(self, count: int, name: str, index: int) -> Tensor:
        spec, rng = self.spec, stream(self.spec.seed, name, index)
        rank = int(4 * ((spec.rank + 1) / 4) ** rng.random())
        spectra = data.random_spectra(rng, count, rank, spec.steepest, spec.closest)
        return as_tensor(spectra, self.trainer.model)

    def step(self, t: int) -> Tensor:
        spec, trainer = self.spec, self.trainer
        trainer.taken = t
        loss = trainer.step(self._draw(spec.batch_size, "train", t), ())
        if t + 1 in spec.marks:
            with torch.no_grad():
                sets = (self._draw(32, "validation", index) for index in range(16))
                errors = [sines(trainer.model, spectra, spec.passes).mean() for spectra in sets]
                trainer.remember(torch.stack(errors).sum())
        if t + 1 == spec.steps:
            trainer.recall_best()
        return loss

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
