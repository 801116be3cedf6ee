"""The PCA paper's bounds: their parameters, their runs, and claims PT3 to PT8."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd

from tfpaper.errors import ParameterError
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, real, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import (
    Finding,
    checked,
    claim,
    slope,
)
from tfpaper.report.results import Runs

from .bounds import generalisation_bound
from .controls import BY_COSINE
from .supervised import Supervised


class BoundsPlan(Plan):
    """The PCA paper's bounds. Only Proposition 1 needs training."""

    quick = {"steps": 30, "seeds": [0], "cases": 1000, "matrices": 10, "n_test": 256}
    compared = BY_COSINE | {"parameters": {"train_sizes": 2048}}

    d: Annotated[int, whole(2, 64)]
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

    def runs(self) -> Iterator[Planned]:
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


@claim(
    "Theorem 3.1",
    "pca-error-bound",
    "Each vector's error is within the stated bound, whose gap Δ is among the top k eigenvalues.",
    "with C = 1, no matrix breaks the bound (after repair: none does once Δ includes the gap "
    "below the k-th eigenvalue)",
)
def PT3(example: pd.Series, cases: pd.DataFrame) -> Finding:
    both = pd.concat([cases, example.to_frame().T])
    printed, repaired = ((both.error > both[name]).sum() for name in ("printed", "repaired"))
    empty = float((cases[cases["rank"] > 1].repaired > np.sqrt(2)).mean())
    return Finding(
        checked(printed == 0, repaired == 0),
        f"A counterexample has an error of {number(example.error)} against a bound of "
        f"{number(example.printed)}. The repaired bound is broken {repaired} times, but "
        f"says nothing for {empty:.0%} of the later vectors.",
        {
            "example_error": example.error,
            "example_bound": example.printed,
            "violations_after_repair": repaired,
            "share_vacuous": empty,
            "later_vectors": int((cases["rank"] > 1).sum()),
        },
        answer=f"Once it counts the gap below the last eigenvalue wanted, {repaired} vectors break "
        f"the bound, but for {empty:.0%} of later vectors it exceeds any possible error.",
    )


@claim(
    "Lemma 3.1",
    "pca-start-overlap",
    "Random start vectors rarely have a small overlap with the eigenvectors.",
    "both displays hold with their exponential terms left out (after repair: the second does "
    "with an absolute value)",
)
def PT4(first: pd.DataFrame, second: dict[str, float]) -> Finding:
    ratio = float((first.exact / first.bound).max())
    return Finding(
        checked(
            ratio <= 1 and second["signed"] <= second["bound"],
            ratio <= 1 and second["absolute"] <= second["bound"],
        ),
        f"The second display bounds a probability by {number(second['bound'])}. It is "
        f"{number(second['signed'])} as printed, and {number(second['absolute'])} with an "
        "absolute value.",
        {"first_largest_ratio": ratio, **{f"second_{name}": p for name, p in second.items()}},
        answer="With a lost absolute value put back, the chance of a poor start is "
        f"{number(second['absolute'])}, for a bound of {number(second['bound'])}; as printed it is "
        f"{number(second['signed'])}.",
    )


@claim(
    "Lemma B.1",
    "pca-deflation",
    "After inexact deflation, the next eigenvector is off by at most the errors so far over Δ.",
    "no case breaks the bound (after repair: none does with min(Δ, the next eigenvalue) in place "
    "of Δ, where the bound is below 1)",
)
def PT5(example: pd.Series, cases: pd.DataFrame) -> Finding:
    both = pd.concat([cases, example.to_frame().T])
    telling = both[both.repaired < 1]
    printed, repaired = (both.error > both.printed).sum(), (telling.error > telling.repaired).sum()
    return Finding(
        checked(printed == 0, repaired == 0 and len(telling) > 0),
        f"Of {len(both):,} cases, {printed:,} break the bound as printed, and {repaired} "
        "the repaired one.",
        {
            "example_error": example.error,
            "example_bound": example.printed,
            "violations": printed,
            "violations_after_repair": repaired,
            "cases": len(both),
        },
        answer="The last eigenvalue must also keep clear of zero, and earlier errors stay small; "
        f"then {repaired} of {len(both):,} cases break the bound, where {printed:,} did.",
    )


@claim(
    "Lemma B.2",
    "pca-relu-sum",
    "A sum of ReLUs of linear functions of v can approximate 1/‖v‖ − 1.",
    "at d = 2, with the most heads tried, the worst error is below {limit}, a tenth of the "
    "function's range (after repair: it is, once each ReLU has a bias)",
)
def PT6(fits: pd.DataFrame, *, limit: float = 0.3) -> Finding:
    heads = fits.heads.max()
    error = fits[fits.heads == heads].groupby("bias").error.mean()
    return Finding(
        checked(error[False] < limit, error[True] < limit),
        f"The worst error is {number(error[False])} with no bias, and "
        f"{number(error[True])} with one.",
        {"heads": heads, "without_bias": error[False], "with_bias": error[True]},
        answer="Each ReLU needs a bias, which the printed formula leaves out: the worst error is "
        f"{number(error[True])} with one, and {number(error[False])} without.",
    )


@claim(
    "Remark 5",
    "pca-rate",
    "Optimising the corollary's bound gives an error of order n^(−1/5).",
    "the optimised bound has a slope within {within} of −1/5 (after repair: it has, once the "
    "construction's errors are counted more sharply)",
)
def PT7(optima: pd.DataFrame, *, within: float = 0.02) -> Finding:
    printed, sharper = slope(optima.n, optima.printed), slope(optima.n, optima.sharper)
    return Finding(
        checked(abs(printed + 1 / 5) < within, abs(sharper + 1 / 5) < within),
        f"At its best the printed bound falls with slope {number(printed)}, and the sharper one "
        f"with slope {number(sharper)}.",
        {"slope": printed, "sharper_slope": sharper},
        answer="As printed, the bound falls with the number of examples to the power "
        f"{number(printed)}; counting the construction's errors more sharply gives "
        f"{number(sharper)}, where the paper states minus a fifth.",
    )


def gaps(runs: Runs) -> pd.DataFrame:
    """Each run's test loss less its training loss, beside Proposition 1's bound."""
    table, spec = runs.metrics(), runs.spec
    bound = generalisation_bound(table.n.to_numpy(), spec.k, spec.layers, spec.heads, spec.D)
    kept = table[["run", "n", "seed", "train_loss", "test_loss"]]
    return kept.assign(gap=table.test_loss - table.train_loss, bound=bound)


@claim(
    "After Proposition 1",
    "pca-generalisation",
    "The gap between test and training loss stays under the proposition's bound.",
    "with C = 1, it does at every n",
    caveat="for Adam's model, where the proposition has the exact minimiser",
)
def PT8(runs: Runs) -> Finding:
    means = gaps(runs).groupby("n")[["gap", "bound"]].mean()
    share = float((means.gap / means.bound).max(skipna=False))
    return Finding(
        checked(share <= 1),
        f"The gap is at most {number(share)} of the bound.",
        means.to_dict("list"),
        rows=[f"n = {n:,}" for n in means.index],
        answer="The trained model's test loss exceeds its training loss by at most "
        f"{number(share)} times the bound, at every size of training set.",
    )
