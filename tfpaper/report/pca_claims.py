"""Claims P1 to P13: what the PCA paper says of its experiments.

Each criterion is applied to the mean over seeds. "Cosine" is the signed one.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from tfpaper.markdown import listing, number
from tfpaper.report.claims import Finding, claim, graded, not_tested, over_seeds
from tfpaper.report.results import Runs

RISING = "Spearman's coefficient is at least 0.8 (partly: the last value is above the first)"
FALLING = "Spearman's coefficient is at most −0.8 (partly: the last value is below the first)"


def by_rank(runs: Runs, metric: str) -> list[float]:
    """A metric for each eigenvalue or eigenvector, averaged over seeds."""
    k = getattr(runs.spec, "source", runs.spec).k
    return [runs.mean(f"{metric}_{rank}") for rank in range(1, k + 1)]


def _trend(runs: Runs, label: str, metric: str, direction: int) -> Finding:
    by_seed = runs.metrics().pivot_table(metric, "seed", label)
    means = by_seed.mean()
    if len(means) < 3:
        return not_tested(f"a trend needs three values of {label}")
    rho = round(float(spearmanr(means.index, means).statistic), 6) if means.std() else 0.0
    spread = over_seeds(metric, by_seed)
    return Finding(
        graded(direction * rho >= 0.8, direction * (means.iloc[-1] - means.iloc[0]) > 0),
        f"At {label} = {listing(means.index)} the {metric} is {listing(means)}. "
        f"Spearman's coefficient is {number(rho)}.",
        {label: means.index.tolist(), metric: means.tolist(), **spread, "spearman": rho},
    )


@claim(
    "Figure 2",
    "pca-figure-2",
    "Each of ten eigenvalues is predicted with a relative squared error below 2%.",
    "all ten errors are below 0.02 (partly: their mean is)",
)
def P1(runs: Runs) -> Finding:
    if runs.spec.k != 10:
        return not_tested("it is about ten eigenvalues")
    errors, constant, trace = (by_rank(runs, f"{c}error") for c in ("", "constant/", "trace/"))
    return Finding(
        graded(max(errors) < 0.02, float(np.mean(errors)) < 0.02),
        f"The errors run from {number(min(errors))} to {number(max(errors))}, with mean "
        f"{number(np.mean(errors))}. The error is squared, so 0.02 is a typical miss of 14%. "
        f"A constant has a mean error of {number(np.mean(constant))}, and a multiple of the "
        f"trace {number(np.mean(trace))}.",
        {"error": errors, "constant": constant, "trace": trace},
    )


@claim(
    "Figure 2",
    "pca-figure-2",
    "Later eigenvalues have larger errors.",
    "the mean error of ranks 6 to 10 is above that of ranks 1 to 5",
)
def P2(runs: Runs) -> Finding:
    if runs.spec.k != 10:
        return not_tested("it is about ten eigenvalues")
    first, last = np.reshape(by_rank(runs, "error"), (2, 5)).mean(1)
    return Finding(
        graded(last > first, False),
        f"Ranks 1 to 5 have a mean error of {number(first)}, and ranks 6 to 10 of {number(last)}.",
        {"ranks_1_to_5": first, "ranks_6_to_10": last},
    )


@claim("Figure 2", "pca-figure-2", "The eigenvalue error grows with D.", RISING)
def P3(runs: Runs) -> Finding:
    return _trend(runs, "D", "error", 1)


@claim("Figure 2", "pca-figure-2", "The eigenvalue error falls with depth.", FALLING)
def P4(runs: Runs) -> Finding:
    return _trend(runs, "layers", "error", -1)


@claim("Figure 3", "pca-figure-3", "The eigenvector cosine falls as D grows.", FALLING)
def P5(runs: Runs) -> Finding:
    return _trend(runs, "D", "cosine", -1)


@claim(
    "Figure 3",
    "pca-figure-3",
    "The cosine is near 1 when D is small.",
    "it is at least 0.95 at D = 5 (partly: at least 0.9)",
)
def P6(at_five: Runs) -> Finding:
    measured = {name: at_five.mean(name) for name in ("cosine", "abs_cosine")}
    measured["longest_sample"] = at_five.mean("longest/abs_cosine")
    return Finding(
        graded(measured["cosine"] >= 0.95, measured["cosine"] >= 0.9),
        "At D = 5 the cosine is {} and its absolute value {}. The longest sample alone has an "
        "absolute cosine of {}.".format(*map(number, measured.values())),
        measured | over_seeds("cosine", at_five.metrics()[["cosine"]]),
    )


def _by_depth(runs: Runs, columns: str) -> pd.DataFrame:
    return runs.metrics().pivot_table("cosine", "layers", columns)


@claim(
    "Figure 3",
    "pca-figure-3",
    "Depth helps most in going from one layer to two.",
    "that is the largest gain on every curve (partly: on most)",
)
def P7(runs: Runs) -> Finding:
    cosine = _by_depth(runs, "curve")
    if list(cosine.index[:2]) != [1, 2] or len(cosine) < 3:
        return not_tested("it needs one layer, two layers and more")
    gains = cosine.diff().iloc[1:]
    first, later = gains.iloc[0], gains.iloc[1:].max()
    largest = (first > later) & (first > 0)
    by_seed = runs.metrics().pivot_table("cosine", "seed", ["layers", "curve"])
    spread = over_seeds("first_gain", by_seed[2] - by_seed[1])
    return Finding(
        graded(largest.all(), largest.mean() > 0.5),
        f"The second layer adds {listing(first)} to the cosine ({'; '.join(cosine.columns)}). "
        f"The largest later gains are {listing(later)}.",
        {"first_gain": first.tolist(), **spread, "largest_later_gain": later.tolist()},
    )


@claim(
    "Figure 3",
    "pca-figure-3",
    "Eight heads do better than two.",
    "the cosine is higher at every depth from 2 on (partly: on average)",
)
def P8(runs: Runs) -> Finding:
    sizes = [D for D, same in runs.by("D").items() if {2, 8} <= set(same.by("heads"))]
    cosine = _by_depth(runs.where(D=sizes[0]), "heads").loc[2:] if sizes else pd.DataFrame()
    if len(cosine) < 2:
        return not_tested("it needs 2 and 8 heads at one D, at two depths from 2 on")
    lead = cosine[8] - cosine[2]
    slopes = [float(np.polyfit(cosine.index, cosine[heads], 1)[0]) for heads in (2, 8)]
    by_seed = runs.where(D=sizes[0]).metrics().pivot_table("cosine", "seed", ["heads", "layers"])
    spread = over_seeds("lead", (by_seed[8] - by_seed[2]).loc[:, 2:])
    return Finding(
        graded((lead > 0).all(), lead.mean() > 0),
        f"At {listing(cosine.index)} layers, eight heads less two heads is {listing(lead)}, or "
        f"{number(lead.mean())} on average. Each further layer adds {number(slopes[0])} with two "
        f"heads, {number(slopes[1])} with eight.",
        {"lead": lead.tolist(), **spread, "slope_2_heads": slopes[0], "slope_8_heads": slopes[1]},
    )


def _of_large_model(runs: Runs, found: Finding) -> Finding:
    """A small model that stands in for the paper's can support its claim, but not refute it."""
    if runs.pairs[0][0].labels["reduced"] and found.verdict == "not reproduced":
        text = f"{found.text} The small model misses it, but the claim is about the large one."
        return replace(found, verdict="not tested", text=text)
    return found


@claim(
    "Table 1",
    "pca-table-1",
    "The mean cosine falls as more vectors are asked for, and later vectors carry the error.",
    "the mean falls with each k, and in every row each vector's cosine is below that of the one "
    "before (partly: one of the two)",
)
def P9(runs: Runs) -> Finding:
    rows = {k: by_rank(same, "cosine") for k, same in sorted(runs.by("k").items())}
    if len(rows) < 2:
        return not_tested("it needs two values of k")
    by_seed = runs.metrics().pivot_table("cosine", "seed", "k")
    means = by_seed.mean().tolist()
    met = [(np.diff(means) < 0).all(), all((np.diff(row) < 0).all() for row in rows.values())]
    spread = over_seeds("cosine", by_seed)
    text = (
        f"At k = {listing(rows)} the mean cosine is {listing(means)}"
        + "".join(f", with deviations over seeds of {listing(sd)}" for sd in spread.values())
        + f". At k = {max(rows)} the vectors score {listing(rows[max(rows)])}."
    )
    measured = {"cosine": means, **spread, "last_row": rows[max(rows)]}
    return _of_large_model(runs, Finding(graded(all(met), any(met)), text, measured))


@claim(
    "Table 1",
    "pca-table-1",
    "The first vector is as good when four are asked for as when one is.",
    "its cosine is no more than 0.02 lower (partly: 0.05)",
)
def P10(one: Runs, four: Runs) -> Finding:
    alone, among = one.mean("cosine_1"), four.mean("cosine_1")
    by_seed = (one + four).metrics().pivot_table("cosine_1", "seed", "k")
    found = Finding(
        graded(alone - among <= 0.02, alone - among <= 0.05),
        f"The first vector's cosine is {number(alone)} at k = 1 and {number(among)} at k = 4.",
        {"at_k_1": alone, "at_k_4": among, **over_seeds("cosine", by_seed)},
    )
    return _of_large_model(one, found)


@claim(
    "Figure 4",
    "pca-figure-4",
    "The models do as well on real images as on synthetic data.",
    "on both image sets, the mean error is at most twice the synthetic one and the mean cosine "
    "at most 0.05 lower (partly: one of these two conditions holds on both)",
)
def P11(values: Runs, vectors: Runs) -> Finding:
    sets = ["synthetic", "mnist", "fashion-mnist"]
    if set(values.by("data")) != set(sets):
        return not_tested("it needs both image sets")
    error = [values.where(data=name).mean("error") for name in sets]
    cosine = [vectors.where(data=name).mean("cosine") for name in sets]
    met = [max(error[1:]) <= 2 * error[0], min(cosine[1:]) >= cosine[0] - 0.05]
    by_seed = vectors.metrics().pivot_table("cosine", "seed", "data")[sets]
    measured = {"error": error, "error_seeds": values.metrics().seed.nunique(), "cosine": cosine}
    return Finding(
        graded(all(met), any(met)),
        f"On synthetic data, MNIST and Fashion-MNIST the mean eigenvalue error is "
        f"{listing(error)}, and the mean eigenvector cosine is {listing(cosine)}.",
        measured | over_seeds("cosine", by_seed),
    )


def _test_losses(runs: Runs) -> pd.DataFrame:
    return runs.metrics().pivot_table("test_loss", "D", "attention")


@claim(
    "Figure 7",
    "pca-figure-7",
    "ReLU attention does better than softmax.",
    "its test loss is lower at both D (partly: at one)",
)
def P12(runs: Runs) -> Finding:
    loss = _test_losses(runs)
    lower = loss.relu < loss.softmax
    return Finding(
        graded(lower.all(), lower.any()),
        f"At D = {listing(loss.index)} the test loss is {listing(loss.relu)} with ReLU, and "
        f"{listing(loss.softmax)} with softmax.",
        {"D": loss.index.tolist(), "relu": loss.relu.tolist(), "softmax": loss.softmax.tolist()},
    )


@claim(
    "Figure 7",
    "pca-figure-7",
    "The lead of ReLU over softmax widens with D.",
    "softmax's loss less ReLU's is larger at the largest D than at the smallest",
)
def P13(runs: Runs) -> Finding:
    loss = _test_losses(runs)
    if len(loss) < 2:
        return not_tested("it needs two values of D")
    gap = loss.softmax - loss.relu
    return Finding(
        graded(gap.iloc[-1] > gap.iloc[0], False),
        f"Softmax's loss less ReLU's is {listing(gap)} at D = {listing(loss.index)}.",
        {"D": loss.index.tolist(), "gap": gap.tolist()},
    )


@claim(
    "Beyond the paper",
    "pca-learning-recipes",
    "Training from a random start can find a transformer that really does PCA.",
    "the mean |cos| is at least 0.99 for each of four vectors at N = D = 10, with at most 500,000 "
    "parameters and 30 minutes of training (partly: 0.99, 0.98 and 0.95 for the first three)",
)
def B1(runs: Runs) -> Finding:
    if (runs.spec.N, runs.spec.D, runs.spec.k) != (10, 10, 4):
        return not_tested("it is about four vectors at N = D = 10")
    cosines, parameters = np.array(by_rank(runs, "abs_cosine")), runs.mean("parameters")
    minutes = max(record.provenance["seconds"] for record in runs.records) / 60
    small = parameters <= 500_000 and minutes <= 30
    lowest = float(runs.metrics().filter(regex=r"^abs_cosine_\d").min(axis=None))
    return Finding(
        graded(small and min(cosines) >= 0.99, small and all(cosines[:3] >= [0.99, 0.98, 0.95])),
        f"On held-out data the four vectors have a mean |cos| of {listing(cosines)}, with "
        f"{number(parameters)} parameters and {minutes:.1f} minutes of training.",
        {
            "abs_cosine": cosines,
            "lowest_seed": lowest,
            "parameters": parameters,
            "minutes": minutes,
        },
    )
