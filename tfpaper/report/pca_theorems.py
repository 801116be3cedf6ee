"""Claims PT1 to PT8: the PCA paper's theorems, each against a measurement."""

import numpy as np
import pandas as pd

from tfpaper.markdown import listing, number
from tfpaper.pca.bounds import generalisation_bound
from tfpaper.report.claims import (
    HYPOTHESIS,
    SLIP,
    WEAKER,
    Finding,
    checked,
    claim,
    not_tested,
    slope,
)
from tfpaper.report.results import Runs


@claim(
    "Theorem 3.1",
    "pca-construction-accuracy",
    "A transformer exists whose forward pass returns the top eigenvectors.",
    "the built model is within 1e-9 of eigh on every test matrix",
)
def PT1(errors: pd.DataFrame) -> Finding:
    worst = float(errors.error.max(skipna=False))
    return Finding(
        checked(worst < 1e-9),
        f"Over {len(errors)} matrices, with d up to {errors.d.max()}, the largest error of any "
        f"vector is {number(worst)}.",
        {"largest_error": worst, "matrices": len(errors)},
    )


@claim(
    "Theorem 3.1",
    "pca-depth",
    "That transformer needs only 2τ + 4k + 1 layers.",
    "in the model built from power steps, raising τ by one adds at most 2 layers (after repair: "
    "at most 2k, as in the 2kτ + 4k + 1 layers of the paper's own construction)",
    repair=f"{WEAKER}: 2kτ + 4k + 1 layers",
)
def PT2(depths: pd.DataFrame, k: int) -> Finding:
    too_deep = depths.tau[depths.squaring > depths.stated]
    enough = depths.tau[depths.tau > max(too_deep, default=0)]
    last, per_step = depths.iloc[-1], float((depths.power.diff() / depths.tau.diff()).max())
    ours = f" Repeated squaring, which is our own, meets the count from τ = {enough.min()} on."
    return Finding(
        checked(per_step <= 2, per_step <= 2 * k),
        f"At k = {k}, raising τ by one adds {number(per_step)} layers. At τ = {last.tau:,} the "
        f"theorem allows {last.stated:,}, and power steps take {last.power:,}."
        + ours
        * (len(enough) > 0),
        {
            **last.to_dict(),
            "k": k,
            "layers_per_step": per_step,
            "squaring_suffices_from": enough.min(),
        },
    )


@claim(
    "Theorem 3.1",
    "pca-error-bound",
    "Each vector's error is within the stated bound, whose gap Δ is among the top k eigenvalues.",
    "with C = 1, no matrix breaks the bound (after repair: none does once Δ includes the gap "
    "below the k-th eigenvalue)",
    repair=f"{HYPOTHESIS}: a gap below the k-th eigenvalue",
)
def PT3(example: pd.Series, cases: pd.DataFrame) -> Finding:
    both = pd.concat([cases, example.to_frame().T])
    printed, repaired = ((both.error > both[name]).sum() for name in ("printed", "repaired"))
    empty = float((cases[cases["rank"] > 1].repaired > np.sqrt(2)).mean())
    return Finding(
        checked(printed == 0, repaired == 0),
        f"The counterexample has an error of {number(example.error)} against a bound of "
        f"{number(example.printed)}. With the gap included, {repaired} of {len(both):,} vectors "
        f"break the bound, but it is above √2, and so says nothing, for {empty:.0%} of the "
        "vectors after the first.",
        {
            "example_error": example.error,
            "example_bound": example.printed,
            "violations_after_repair": repaired,
            "share_vacuous": empty,
        },
    )


@claim(
    "Lemma 3.1",
    "pca-start-overlap",
    "Random start vectors rarely have a small overlap with the eigenvectors.",
    "both displays hold with their exponential terms left out (after repair: the second does "
    "with an absolute value)",
    repair=SLIP,
)
def PT4(first: pd.DataFrame, second: dict[str, float]) -> Finding:
    ratio = float((first.exact / first.bound).max())
    return Finding(
        checked(
            ratio <= 1 and second["signed"] <= second["bound"],
            ratio <= 1 and second["absolute"] <= second["bound"],
        ),
        f"In the first display, the exact probability is at most {number(ratio)} of the bound. "
        f"The second bounds a probability by {number(second['bound'])}. As printed that "
        f"probability is {number(second['signed'])}, and with an absolute value it is "
        f"{number(second['absolute'])}.",
        {"first_largest_ratio": ratio, **{f"second_{name}": p for name, p in second.items()}},
    )


@claim(
    "Lemma B.1",
    "pca-deflation",
    "After inexact deflation, the next eigenvector is off by at most the errors so far over Δ.",
    "no case breaks the bound (after repair: none does with min(Δ, the next eigenvalue) in place "
    "of Δ, where the bound is below 1)",
    repair=f"{HYPOTHESIS}, λ ≥ Δ, which the paper's main proof does use",
)
def PT5(example: pd.Series, cases: pd.DataFrame) -> Finding:
    both = pd.concat([cases, example.to_frame().T])
    telling = both[both.repaired < 1]
    printed, repaired = (both.error > both.printed).sum(), (telling.error > telling.repaired).sum()
    return Finding(
        checked(printed == 0, repaired == 0 and len(telling) > 0),
        f"The counterexample has an error of {number(example.error)} against a bound of "
        f"{number(example.printed)}. In all, {printed:,} of {len(both):,} cases break the bound "
        f"as printed, and {repaired} of {len(telling):,} break the repaired one, "
        "where that is below 1.",
        {
            "example_error": example.error,
            "example_bound": example.printed,
            "violations": printed,
            "violations_after_repair": repaired,
            "cases": len(both),
        },
    )


@claim(
    "Lemma B.2",
    "pca-relu-sum",
    "A sum of ReLUs of linear functions of v can approximate 1/‖v‖ − 1.",
    "at d = 2, with the most heads tried, the worst error is below 0.3, a tenth of the function's "
    "range (after repair: it is, once each ReLU has a bias)",
    repair=SLIP,
)
def PT6(fits: pd.DataFrame) -> Finding:
    heads = fits.heads.max()
    error = fits[fits.heads == heads].groupby("bias").error.mean()
    return Finding(
        checked(error[False] < 0.3, error[True] < 0.3),
        f"With {heads:,} heads the worst error is {number(error[False])} with no bias, and "
        f"{number(error[True])} with one.",
        {"heads": heads, "without_bias": error[False], "with_bias": error[True]},
    )


@claim(
    "Remark 5",
    "pca-rate",
    "Optimising the corollary's bound gives an error of order n^(−1/5).",
    "the optimised bound has a slope within 0.02 of −1/5 (after repair: of −1/10, the rate that "
    "the corollary gives)",
    repair=f"{WEAKER}: the stated rate does not follow, and n^(−1/10) does",
)
def PT7(optima: pd.DataFrame) -> Finding:
    growing, fixed = slope(optima.n, optima.growing), slope(optima.n, optima.fixed)
    return Finding(
        checked(abs(growing + 0.2) < 0.02, abs(growing + 0.1) < 0.02),
        f"The optimised bound has slope {number(growing)}. Even if τ is held fixed, the slope is "
        f"{number(fixed)}. This is about the bound: the true error may well fall faster.",
        {"slope": growing, "slope_with_fixed_tau": fixed},
    )


def gaps(runs: Runs) -> pd.DataFrame:
    """Each run's test loss less its training loss, beside Proposition 1's bound."""
    table, spec = runs.metrics(), runs.spec
    bound = generalisation_bound(table.n.to_numpy(), spec.k, spec.layers, spec.heads, spec.D)
    kept = table[["run", "n", "seed", "train_loss", "test_loss"]]
    return kept.assign(gap=table.test_loss - table.train_loss, bound=bound)


@claim(
    "Proposition 1",
    "pca-generalisation",
    "The gap between test and training loss falls at least as fast as n^(−1/2).",
    "the gap is under the bound with C = 1 at every n, and its fitted slope is −0.4 or steeper "
    "(vacuous here: it is under the bound, but falls more slowly)",
    caveat="we measure the gap of Adam's model, not the excess loss of the exact minimiser",
)
def PT8(runs: Runs) -> Finding:
    means = gaps(runs).groupby("n")[["gap", "bound"]].mean()
    if len(means) < 2 or (means.gap <= 0).any():
        return not_tested("a slope needs two training sizes, with a positive gap at each")
    fitted, under = slope(means.index, means.gap), (means.gap <= means.bound).all()
    return Finding(
        "vacuous here" if under and fitted > -0.4 else checked(under),
        f"At n = {listing(means.index)} the gap is {listing(means.gap)}, and the bound is "
        f"{listing(means.bound)}. The fitted slope is {number(fitted)}, and between neighbouring "
        f"sizes it is {listing(np.diff(np.log(means.gap)) / np.diff(np.log(means.index)))}.",
        {"n": means.index.tolist(), **means.to_dict("list"), "slope": fitted},
    )
