"""The plans of the chapters on both papers' theorems."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Literal

from tfpaper.errors import ParameterError
from tfpaper.plans.parameters import (
    Count,
    Positive,
    Seeds,
    Several,
    real,
    whole,
)
from tfpaper.plans.pca_specs import Supervised
from tfpaper.plans.plan import Plan, Planned
from tfpaper.plans.theory_specs import Blocks, Population

Rows = Annotated[int, whole(2, 64)]
Groups = Annotated[int, whole(3, 2**14)]
ManyGroups = Several[Annotated[int, whole(3, 2**14)]]


class PowerMethodPlan(Plan):
    """Algorithm 1. All is computed live."""

    d: Rows
    k: Count
    ratios: Several[Annotated[float, real(0, 0.9999)]]
    tau: Annotated[int, whole(1, 2000)]
    seeds: Seeds

    def check(self) -> None:
        self.at_most("k", self.d, "the rank, d")


class ConstructionPlan(Plan):
    """Theorem 3.1's transformer. All is computed live."""

    quick = {"heads": [8, 32, 128], "matrices": 3}

    d: Annotated[int, whole(2, 12)]
    k: Count
    tau: Annotated[int, whole(1, 20)]
    sizes: Several[Annotated[int, whole(5, 64)]]
    matrices: Annotated[int, whole(1, 1000)]
    heads: Several[Annotated[int, whole(1, 4096)]]
    seeds: Seeds

    def check(self) -> None:
        self.at_most("k", self.d, "the rank, d")


class PcaProofPlan(Plan):
    """The steps of Theorem 3.1's proof. All is computed live."""

    eps0: Annotated[float, real(1e-4, 0.1, closed=True)]
    seeds: Seeds


class SparseProofPlan(Plan):
    """The steps of Theorem 2.2's proof. All is computed live."""

    D: Groups
    eta: Annotated[float, real(0, 100)]
    sigma: Annotated[float, real(0, 1)]
    seeds: Seeds


class BoundsPlan(Plan):
    """The PCA paper's bounds. Only Proposition 1 needs training."""

    quick = {"steps": 30, "seeds": [0], "cases": 1000, "matrices": 10, "n_test": 256}

    d: Rows
    k: Annotated[int, whole(2)]
    delta: Annotated[float, real(0, 0.25)]
    eps0: Annotated[float, real(1e-9, 0.1, closed=True)]
    matrices: Annotated[int, whole(1, 10_000)]
    cases: Annotated[int, whole(1, 10**6)]
    train_sizes: Several[Count]
    steps: Count
    rate: Positive
    n_test: Count
    seeds: Seeds

    def check(self) -> None:
        self.at_most("k", self.d, "the rank, d")
        if self.delta >= 1 / (2 * self.d):
            raise ParameterError(
                f"delta must be above 0 and below 1/(2d) = {1 / (2 * self.d):g}, not {self.delta}"
            )

    def runs(self, *, published_only: bool = False) -> Iterator[Planned]:
        for size, seed in product(self.train_sizes, self.seeds):
            spec = Supervised(
                seed=seed,
                target="eigenvectors",
                N=5,
                D=5,
                k=1,
                layers=2,
                heads=2,
                width=32,
                attention="relu",
                layer_norm=True,
                centre=True,
                steps=self.steps,
                batch_size=64,
                rate=self.rate,
                n_test=self.n_test,
                train_size=size,
            )
            yield Planned(spec, {"n": size})


class DynamicsPlan(Plan):
    """Population descent, for the group-sparse paper's Theorem 2.2."""

    quick = {
        "map_D": [4, 16, 64, 256],
        "map_eta": [0.1, 1, 8],
        "proof_D": [64, 128, 256],
        "block_D": 32,
        "steps": 5,
        "long_steps": 60,
        "samples": 128,
        "seeds": [0],
    }

    panels: Several[Literal["proof", "map", "long", "blocks"]]
    sigma: Positive
    eta: Positive
    D: Groups
    long_steps: Annotated[int, whole(10, 20_000)]
    proof_sigma: Positive
    proof_eta: Positive
    proof_D: ManyGroups
    map_D: ManyGroups
    map_eta: Several[Positive]
    steps: Annotated[int, whole(4, 200)]
    d: Rows
    block_D: Groups
    block_eta: Positive
    samples: Annotated[int, whole(2)]
    seeds: Seeds

    def runs(self, *, published_only: bool = False) -> Iterator[Planned]:
        sweeps = {
            "proof": (
                product(sorted(self.proof_D), [self.proof_eta]),
                self.proof_sigma,
                self.steps,
            ),
            "map": (product(sorted(self.map_D), sorted(self.map_eta)), self.sigma, self.steps),
            "long": ([(self.D, self.eta)], self.sigma, self.long_steps),
        }
        for panel, (grid, sigma, steps) in sweeps.items():
            cells = tuple(grid)
            for seed in self.seeds if panel in self.panels else ():
                spec = Population(
                    seed=seed, cells=cells, sigma=sigma, steps=steps, samples=self.samples
                )
                yield Planned(spec, {"panel": panel})
        settings = {
            "experiment": (self.D, self.eta, self.sigma, min(400, self.long_steps)),
            "theorem": (self.block_D, self.block_eta, self.proof_sigma, 4),
        }
        for regime, (D, eta, sigma, steps) in settings.items():
            for seed in self.seeds if "blocks" in self.panels else ():
                full = Blocks(
                    seed=seed,
                    d=self.d,
                    D=D,
                    eta=eta,
                    sigma=sigma,
                    steps=steps,
                    samples=4 * self.samples,
                )
                yield Planned(full, {"panel": "blocks", "regime": regime})
