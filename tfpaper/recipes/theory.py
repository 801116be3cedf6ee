"""The simulations behind the group-sparse paper's theorems, as runs."""

import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from tfpaper.plans.theory_specs import Blocks, Population, SampleSize
from tfpaper.recipes.sparse import SparseRecipe
from tfpaper.runs.recipe import Inputs, Recipe, S
from tfpaper.runs.record import Arrays
from tfpaper.sparse import Logistic, Transformer, group_sparse, mean_attention, unit_vector
from tfpaper.sparse.metrics import value_metrics
from tfpaper.sparse.population import Array, Measures, State, trajectory
from tfpaper.sparse.sample_size import online, refitted, samples_needed
from tfpaper.sparse.symmetry import block_shares, population_step
from tfpaper.streams import stream

J_STAR = 2  # as in the paper's experiments; the tags make all positions alike
COLUMNS = (*State._fields, *(f"mean_{name}" for name in Measures._fields))
MULTIPLES = (4.0, 16.0, 1.0, 64.0, 0.25)  # of the theorem's step size, the likeliest first


class Sweep(Recipe[S]):
    """A run whose steps are independent computations. Step t gives the array named t."""

    def __init__(self, spec: S, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.results: Arrays = {}

    @abstractmethod
    def compute(self, t: int) -> tuple[Array, float]:
        """One result, and a number that stands for it in replays."""

    def step(self, t: int) -> float:
        self.results[str(t)], summary = self.compute(t)
        return summary

    def state(self) -> Arrays:
        return dict(self.results)

    def weights(self) -> Arrays:
        return {}

    def load(self, state: Arrays) -> None:
        self.results = dict(state)


class PopulationRecipe(Sweep[Population]):
    """Trajectories of the reduced dynamics, with a column for each of `COLUMNS`."""

    @classmethod
    def reference_outputs(cls, spec: Population) -> list[float]:
        return trajectory(40, 1.0, 0.5, 3, 16, stream(0, "probe"))[-1].tolist()

    def compute(self, t: int) -> tuple[Array, float]:
        spec, (D, eta) = self.spec, self.spec.cells[t]
        rng = stream(spec.seed, "population", D)
        rows = trajectory(D, eta, spec.sigma, spec.steps, spec.samples, rng)
        return rows, float(rows[:4, COLUMNS.index("mean_loss")].mean())

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        rows = np.stack([self.results[str(t)] for t in range(len(self.results))])
        arrays = {name: rows[..., index] for index, name in enumerate(COLUMNS)}  # (cells, steps)
        return {"mean_attention": float(arrays["mean_attention"][:, -1].mean())}, arrays


class BlocksRecipe(SparseRecipe[Blocks]):
    """Lemma 4.1: the shape of the trained W."""

    model: Transformer

    def __init__(self, spec: Blocks, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self.model = Transformer(spec.d, spec.D, device=device)
        self.v_star = unit_vector(spec.d, stream(spec.seed, "v_star"))

    def step(self, t: int) -> float:
        spec, rng = self.spec, stream(self.spec.seed, "population", t)
        settings = {"sigma": spec.sigma, "eta": spec.eta}
        return population_step(
            self.model, self.v_star, j_star=J_STAR, samples=spec.samples, rng=rng, **settings
        )

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        spec, model, rng = self.spec, self.model, stream(self.spec.seed, "test")
        X, _ = group_sparse(64, spec.D, self.v_star, j_star=J_STAR, sigma=spec.sigma, rng=rng)
        metrics = {
            "cosine": value_metrics(model, self._tensor(self.v_star))["cosine"],
            "attention": float(mean_attention(model, self._tensor(X))[J_STAR - 1].mean()),
            **block_shares(model, self.v_star, J_STAR),
        }
        B = model.P @ model.W[spec.d :, spec.d :] @ model.P
        W11 = model.W[: spec.d, : spec.d]
        corner = {"W11": W11.cpu().numpy(), "B": B[:8, :8].cpu().numpy()}
        return metrics, {**corner, "v_star": self.v_star}


class SampleSizeRecipe(Sweep[SampleSize]):
    """Theorem 3.2. Each result is: examples at the theorem's step, examples tuned, its multiple."""

    @classmethod
    def reference_outputs(cls, spec: SampleSize) -> list[float]:
        return BlocksRecipe.reference_outputs(spec)

    def _pretrained(self, d: int, D: int) -> Tensor:
        """W after population descent with the settings of the paper's Figure 1."""
        spec = Blocks(seed=self.spec.seed, d=d, D=D, eta=0.5, sigma=0.25, steps=400, samples=512)
        recipe = BlocksRecipe(spec, Inputs(), "cpu")
        for t in range(spec.steps):
            recipe.step(t)
        return recipe.model.W

    def _needed(
        self, W: Tensor, size: tuple[int, int], multiple: float, task: str, limit: int
    ) -> float:
        spec, (d, D), rng = self.spec, size, stream(self.spec.seed, task)
        v_star = unit_vector(d, rng)

        def draw(n: int) -> tuple[Tensor, Tensor]:
            X, y = group_sparse(
                n, D, v_star, j_star=J_STAR, sigma=spec.sigma, margin=spec.margin, rng=rng
            )
            seen = X[:, J_STAR - 1 : J_STAR] if spec.learner == "oracle" else X
            return torch.as_tensor(seen), torch.as_tensor(y)

        test = draw(spec.n_test)
        if spec.learner == "group lasso":
            iterates = refitted(draw, spec.sigma / multiple, limit)
        elif spec.learner in ("logistic", "oracle"):
            groups = test[0].shape[1]
            iterates = online(Logistic(d, groups), draw, multiple / (d * groups), limit)
        else:
            model = Transformer(d, D)
            model.W += W
            iterates = online(model, draw, multiple / ((d + D) * D**2), limit)
        return samples_needed(iterates, test, spec.target)

    def compute(self, t: int) -> tuple[Array, float]:
        spec, size = self.spec, self.spec.sizes[t]
        W = self._pretrained(*size) if spec.learner == "pretrained" else torch.zeros(())
        fewest, best = math.inf, MULTIPLES[0]
        for multiple in MULTIPLES:  # tuned on a task of its own
            needed = self._needed(W, size, multiple, "tuning", math.ceil(min(fewest, spec.limit)))
            if needed < fewest:
                fewest, best = needed, multiple
        plain, tuned = (self._needed(W, size, m, "task", spec.limit) for m in (1, best))
        return np.array([plain, tuned, best]), min(plain, spec.limit)

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        theorem, tuned, multiple = np.stack(
            [self.results[str(t)] for t in range(len(self.results))], 1
        )
        arrays = {"theorem": theorem, "tuned": tuned, "multiple": multiple}
        return {"first_tuned": min(float(tuned[0]), self.spec.limit)}, arrays
