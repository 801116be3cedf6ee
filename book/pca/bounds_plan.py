"""The PCA paper's bounds: their parameters, their runs, and claims PT3 to PT8."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd

from tfpaper.errors import ParameterError
from tfpaper.markdown import number, rounded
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
    "The hand-built transformer finds each of the top k eigenvectors to within the paper's bound, "
    "which counts only the gaps among the top k eigenvalues.",
    "with C = 1, no matrix breaks the bound (after repair: none does once Δ includes the gap "
    "below the k-th eigenvalue)",
)
def PT3(example: pd.Series, cases: pd.DataFrame) -> Finding:
    both = pd.concat([cases, example.to_frame().T])
    printed, repaired = ((both.error > both[name]).sum() for name in ("printed", "repaired"))
    empty = float((cases[cases["rank"] > 1].repaired > np.sqrt(2)).mean())
    verdict = checked(printed == 0, repaired == 0)
    worst = both.iloc[(both.error / both.printed).argmax()]
    broken = (
        f"As printed it fails: one matrix gives an error of {rounded(worst.error)}, where the "
        f"bound is {rounded(worst.printed)}."
    )
    answers = {
        "holds": f"None of the {len(both):,} vectors that we tested breaks the bound.",
        "holds after repair": f"{broken} A hypothesis is missing, that the k-th eigenvalue is also "
        "well above the next, and with it no test breaks the bound. But on random matrices the "
        f"bound then exceeds any possible error for {empty:.0%} of the vectors after the first.",
        "fails as printed": f"{broken} Counting the gap below the k-th eigenvalue does not mend "
        f"it, for the bound is still broken in {repaired:,} of {len(both):,} tests.",
    }
    return Finding(
        verdict,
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
        answer=answers[verdict],
    )


@claim(
    "Lemma 3.1",
    "pca-start-overlap",
    "A random start for the power method rarely has a small inner product with the eigenvector "
    "that it is meant to find.",
    "both displays hold with their exponential terms left out (after repair: the second does "
    "with an absolute value)",
)
def PT4(first: pd.DataFrame, second: dict[str, float]) -> Finding:
    ratio = float((first.exact / first.bound).max())
    verdict = checked(
        ratio <= 1 and second["signed"] <= second["bound"],
        ratio <= 1 and second["absolute"] <= second["bound"],
    )
    bound, signed, absolute = (rounded(second[name]) for name in ("bound", "signed", "absolute"))
    answers = {
        "holds": f"The lemma bounds the chance of a poor start by {bound}, and we find {signed}.",
        "holds after repair": f"The lemma bounds the chance of a poor start by {bound}, but as "
        f"printed that chance is {signed}, because every negative inner product counts as poor. "
        "An absolute value seems to have been lost, by a slip of the pen or of our scanned copy. "
        f"With it, the chance is {absolute}.",
        "fails as printed": "An absolute value is not enough to mend the lemma. The chance of a "
        f"poor start reaches {rounded(max(ratio, second['absolute'] / second['bound']))} times "
        "its bound.",
    }
    return Finding(
        verdict,
        f"The second inequality bounds a probability by {number(second['bound'])}. It is "
        f"{number(second['signed'])} as printed, and {number(second['absolute'])} with an "
        "absolute value.",
        {"first_largest_ratio": ratio, **{f"second_{name}": p for name, p in second.items()}},
        answer=answers[verdict],
    )


@claim(
    "Lemma B.1",
    "pca-deflation",
    "When slightly wrong eigenvectors are removed from a matrix, the next one moves by at most "
    "about their errors divided by the gap between eigenvalues.",
    "no case breaks the bound (after repair: none does with min(Δ, the next eigenvalue) in place "
    "of Δ, where the bound is below 1)",
)
def PT5(example: pd.Series, cases: pd.DataFrame) -> Finding:
    both = pd.concat([cases, example.to_frame().T])
    telling = both[both.repaired < 1]
    printed, repaired = (both.error > both.printed).sum(), (telling.error > telling.repaired).sum()
    verdict = checked(printed == 0, repaired == 0 and len(telling) > 0)
    broken = f"As printed, the bound is broken in {printed:,} of our {len(both):,} test cases."
    answers = {
        "holds": f"None of our {len(both):,} test cases breaks the bound.",
        "holds after repair": f"{broken} Two conditions are missing: the last eigenvalue must stay "
        "clear of zero, and the earlier errors must be small enough to keep the bound below 1. "
        "With both, no case breaks it.",
        "fails as printed": f"{broken} Our repair, which keeps the last eigenvalue clear of zero "
        "and the bound below 1, does not pass the test either.",
    }
    return Finding(
        verdict,
        f"Of {len(both):,} cases, {printed:,} break the bound as printed, and {repaired} "
        "the repaired one.",
        {
            "example_error": example.error,
            "example_bound": example.printed,
            "violations": printed,
            "violations_after_repair": repaired,
            "cases": len(both),
        },
        answer=answers[verdict],
    )


@claim(
    "Lemma B.2",
    "pca-relu-sum",
    "A sum of ReLUs of linear functions of a vector v can approximate 1/‖v‖ − 1, which lets an "
    "attention layer scale v to length 1.",
    "at d = 2, with the most heads tried, the worst error is below {limit}, a tenth of the "
    "function's range (after repair: it is, once each ReLU has a bias)",
)
def PT6(fits: pd.DataFrame, *, limit: float = 0.3) -> Finding:
    heads = fits.heads.max()
    error = fits[fits.heads == heads].groupby("bias").error.mean()
    verdict = checked(error[False] < limit, error[True] < limit)
    as_printed = (
        f"With the formula as printed, our fit is off by up to {rounded(error[False])}. "
        f"We count an error below {number(limit)} as a good fit."
    )
    answers = {
        "holds": as_printed,
        "holds after repair": f"{as_printed} Each ReLU needs a bias, which seems to have been lost "
        "by a slip of the pen or of our scanned copy. With biases, the error falls to "
        f"{rounded(error[True])}.",
        "fails as printed": f"{as_printed} With a bias in each ReLU, it is still off by "
        f"{rounded(error[True])}.",
    }
    return Finding(
        verdict,
        f"The worst error is {number(error[False])} with no bias, and "
        f"{number(error[True])} with one.",
        {"heads": heads, "without_bias": error[False], "with_bias": error[True]},
        answer=answers[verdict],
    )


@claim(
    "Remark 5",
    "pca-rate",
    "For a transformer of the best size, trained on n examples, the paper's bound on the error "
    "falls as n to the power −1/5.",
    "the optimised bound has a slope within {within} of −1/5 (after repair: it has, once the "
    "construction's errors are counted more sharply)",
)
def PT7(optima: pd.DataFrame, *, within: float = 0.02) -> Finding:
    printed, sharper = slope(optima.n, optima.printed), slope(optima.n, optima.sharper)
    verdict = checked(abs(printed + 1 / 5) < within, abs(sharper + 1 / 5) < within)
    as_printed = f"The paper states the power −0.2, and its printed bound gives {rounded(printed)}."
    answers = {
        "holds": as_printed,
        "holds after repair": f"{as_printed} Counting the transformer's errors more sharply gives "
        f"{rounded(sharper)}. That needs a start vector whose inner product with the eigenvector "
        "is not small, and a loss that ignores the eigenvector's sign.",
        "fails as printed": f"{as_printed} Counting the transformer's errors more sharply gives "
        f"{rounded(sharper)}, which does not match either.",
    }
    return Finding(
        verdict,
        f"At its best the printed bound falls with slope {number(printed)}, and the sharper one "
        f"with slope {number(sharper)}.",
        {"slope": printed, "sharper_slope": sharper},
        answer=answers[verdict],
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
    "A trained transformer's loss on new matrices exceeds its loss on the training set by no more "
    "than the paper's bound.",
    "with C = 1, it does at every n",
    caveat="We test the model that Adam finds, with the loss 1 − cosine. The proposition is about "
    "the model with the least training loss, and its loss is a distance.",
)
def PT8(runs: Runs) -> Finding:
    means = gaps(runs).groupby("n")[["gap", "bound"]].mean()
    share = float((means.gap / means.bound).max(skipna=False))
    return Finding(
        checked(share <= 1),
        f"The gap is at most {number(share)} of the bound.",
        means.to_dict("list"),
        rows=[f"n = {n:,}" for n in means.index],
        answer=f"At its largest, the difference is {rounded(share)} times the bound. This "
        "cannot prove or refute Proposition 1 itself, which is about the best possible fit, and "
        "whose loss is a distance where ours is 1 − cosine.",
    )
