"""What pretraining buys: accuracy on the new task against examples, with every learner tuned."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tfpaper.arrays import Array, floats
from tfpaper.runs.recipe import Sweep
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.sparse import Transformer, descend, evaluate, group_sparse, unit_vector
from tfpaper.sparse.model import Model
from tfpaper.streams import stream

from . import lassos

READS: list[str] = []
LEARNERS = ("logistic regression", "group lasso", "no pretraining", "pretrained")
REPEATED = ("no pretraining, many passes", "pretrained, many passes")
STEPS = np.geomspace(1e-4, 1, lassos.CANDIDATES)  # as many as a lasso has penalties
Examples = tuple[torch.Tensor, torch.Tensor]


class FewExamples(Spec):
    """Figure 3's pretraining and new task. Each step of the run is one of its `learners`."""

    kind = "sparse-few-examples"
    made_by = "FewExamplesRecipe"
    cpu_only = True
    headline = {"pretrained": (0, 0.02)}

    n: PositiveInt
    d: PositiveInt
    D: PositiveInt
    j_star: PositiveInt
    sigma: PositiveFloat
    eta: PositiveFloat
    steps: PositiveInt
    new_j_star: PositiveInt
    new_sigma: PositiveFloat
    margin: NonNegativeFloat
    counts: tuple[PositiveInt, ...]  # of new examples, rising
    n_test: PositiveInt
    passes: NonNegativeInt = 0  # over the same examples, for the `REPEATED` learners

    @property
    def learners(self) -> tuple[str, ...]:
        """Their names."""
        return LEARNERS + REPEATED if self.passes else LEARNERS

    @property
    def total_steps(self) -> int:
        return len(self.learners)

    @property
    def training_steps(self) -> None:
        """They differ between the learners."""

    @property
    def short(self) -> Self:
        first = {"n": 12, "d": 2, "D": 3, "j_star": 2, "sigma": 0.5, "eta": 0.5, "steps": 8}
        new = {"new_j_star": 2, "new_sigma": 1.0, "margin": 0.2, "counts": (4, 8), "n_test": 500}
        return self.model_copy(update=first | new | {"seed": 0, "passes": min(self.passes, 4)})

    @property
    def seconds(self) -> float:
        steps = self.counts[-1] + len(self.counts) * self.passes
        return 1 + 5e-4 * len(STEPS) * steps * (1 + self.d * self.D**2 / 1e4)

    @property
    def memory(self) -> float:
        return 16.0 * (self.n + self.counts[-1] + self.n_test) * self.D * (self.d + self.D)


class FewExamplesRecipe(Sweep[FewExamples]):
    """Each result is a learner's test accuracy after each count. Validation data tune it there."""

    @cached_property
    def data(self) -> dict[str, Examples]:
        """The new task. Its training and test examples are those of Figure 3."""
        spec = self.spec
        v_star = unit_vector(spec.d, stream(spec.seed, "downstream/v_star"))

        def draw(n: int, split: str, index: int = 0) -> Examples:
            rng = stream(spec.seed, f"downstream/{split}", index)
            X, y = group_sparse(
                n,
                spec.D,
                v_star,
                j_star=spec.new_j_star,
                sigma=spec.new_sigma,
                margin=spec.margin,
                rng=rng,
            )
            return floats(X), floats(y)

        X, y = zip(*(draw(1, "train", index) for index in range(spec.counts[-1])), strict=True)
        held_out = {split: draw(spec.n_test, split) for split in ("validation", "test")}
        return {"train": (torch.cat(X), torch.cat(y)), **held_out}

    def _pretrained(self) -> Transformer:
        spec, model = self.spec, Transformer(self.spec.d, self.spec.D)
        v_star, rng = unit_vector(spec.d, stream(spec.seed, "v_star")), stream(spec.seed, "train")
        X, y = group_sparse(spec.n, spec.D, v_star, j_star=spec.j_star, sigma=spec.sigma, rng=rng)
        for _ in range(spec.steps):
            descend(model, X, y, spec.eta)
        model.v.zero_()
        return model

    def _choose(self, candidates: Iterable[Model]) -> Model:
        """The most accurate on validation data, and of those the one with the lowest loss."""

        def badness(model: Model) -> list[float]:
            scores = evaluate(model, *self.data["validation"])
            return np.nan_to_num([-scores["accuracy"], scores["loss"]], nan=np.inf).tolist()

        return min(candidates, key=badness)

    def _online(self, start: Transformer) -> Iterator[Model]:
        X, y = self.data["train"]
        models = [deepcopy(start) for _ in STEPS]
        for index in range(len(y)):
            for model, eta in zip(models, STEPS, strict=True):
                model.step(X[index : index + 1], y[index : index + 1], float(eta))
            if index + 1 in self.spec.counts:
                yield deepcopy(self._choose(models))

    def _repeated(self, start: Transformer) -> Iterator[Model]:
        for count in self.spec.counts:
            X, y = (part[:count] for part in self.data["train"])
            models = [deepcopy(start) for _ in STEPS]
            for _, (model, eta) in product(
                range(self.spec.passes), zip(models, STEPS, strict=True)
            ):
                model.step(X, y, float(eta))
            yield self._choose(models)

    def chosen(self, learner: str) -> Iterator[Model]:
        """The model that a learner gives after each count of examples."""
        spec, (X, y) = self.spec, self.data["train"]
        train = self._repeated if learner in REPEATED else self._online
        if learner.startswith("pretrained"):
            return train(self._pretrained())
        if learner.startswith("no pretraining"):
            return train(Transformer(spec.d, spec.D))
        # With all inputs in one group, the lasso's solutions are those of a ridge penalty.
        X = X if learner == "group lasso" else X.flatten(1)[:, None]
        return (lassos.lasso(X[:count], y[:count], self._choose) for count in spec.counts)

    def compute(self, t: int) -> tuple[Array, float]:
        scores = [
            evaluate(model, *self.data["test"]) for model in self.chosen(self.spec.learners[t])
        ]
        return np.array([score["accuracy"] for score in scores]), scores[0]["loss"]

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        arrays = dict(zip(self.spec.learners, self.stacked(), strict=True))
        return {learner: float(curve[-1]) for learner, curve in arrays.items()}, arrays
