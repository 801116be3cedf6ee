"""The trials of attention against the group lasso."""

import time

import numpy as np
import torch

from tfpaper.plans.beyond_specs import Contest
from tfpaper.recipes.theory import Sweep
from tfpaper.runs.record import Arrays
from tfpaper.sparse import Transformer, evaluate
from tfpaper.sparse.contest import METHODS, Array, chosen_group, correlated_groups, tuned
from tfpaper.sparse.fitting import SIGMA, balanced_descent
from tfpaper.streams import stream

COLUMNS = ("accuracy", "found", "group", "seconds")


class ContestRecipe(Sweep[Contest]):
    """A trial's result has a row for each of `METHODS`, and the `COLUMNS`."""

    @classmethod
    def reference_outputs(cls, spec: Contest) -> list[float]:
        X, y = map(torch.tensor, correlated_groups(20, 3, 2, 0.3, stream(0, "reference"))[:2])
        steps = balanced_descent(Transformer(2, 3, dtype=torch.float64), X, y)
        return [float(next(steps)) for _ in range(8)]

    def _examples(self, rng: np.random.Generator) -> tuple[Array, Array, int]:
        spec = self.spec
        if spec.data == "gaussian":
            size = spec.n + spec.n // 2 + spec.n_test
            return correlated_groups(size, spec.D, spec.d, spec.correlation, rng)
        from sklearn.datasets import load_breast_cancer

        X, y = load_breast_cancer(return_X_y=True)  # ten means, ten errors, ten worst values
        order = rng.permutation(len(y))
        return X[order].reshape(-1, 3, 10).mT, 2.0 * y[order] - 1, 0  # no group is the right one

    def compute(self, t: int) -> tuple[Array, float]:
        n, (X, y, j_star) = self.spec.n, self._examples(stream(self.spec.seed, "trial", t))
        X = SIGMA * (X - X[:n].mean(0)) / X[:n].std(0)
        parts = (torch.tensor(a).float().contiguous().tensor_split([n, n + n // 2]) for a in (X, y))
        train, validation, test = zip(*parts, strict=True)
        rows = []
        for method in METHODS.values():
            started = time.thread_time()
            model = tuned(method(*train), *validation)
            seconds, group = time.thread_time() - started, chosen_group(model, train[0])
            rows.append([evaluate(model, *test)["accuracy"], group == j_star, group, seconds])
        # A line search turns on round-off, so the convex method stands for the trial in replays.
        return np.array(rows), evaluate(next(METHODS["lasso"](*train)), *test)["loss"]

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        trials = np.stack([self.results[str(t)] for t in range(len(self.results))])
        metrics = {
            f"{method}/{name}": float(trials[:, row, column].mean())
            for row, method in enumerate(METHODS)
            for column, name in enumerate(COLUMNS)
            if name != "group" and (name != "found" or self.spec.data == "gaussian")
        }
        return metrics, {"groups": trials[..., COLUMNS.index("group")]}
