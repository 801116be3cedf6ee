"""Claims P1 to P13: what the PCA paper says of its experiments.

Each criterion is applied to the mean over seeds. "Cosine" is the signed one.
"""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

from tfpaper.markdown import listing, number
from tfpaper.report.claims import Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.results import Runs
from tfpaper.report.uncertainty import Array
from tfpaper.runs.record import Record

RISING = "Spearman's coefficient is at least 0.8 (partly: the last value is above the first)"
FALLING = "Spearman's coefficient is at most −0.8 (partly: the last value is below the first)"


def _ranks(metric: str) -> Callable[[Record], list[float]]:
    return lambda record: [
        record.metrics[f"{metric}_{rank}"]
        for rank in range(1, record.spec.get("source", record.spec)["k"] + 1)
    ]


def by_rank(runs: Runs, metric: str) -> list[float]:
    """A metric for each eigenvalue or eigenvector, averaged over seeds."""
    return runs.by_seed(_ranks(metric)).mean(0).tolist()


def _spearman(values: Array) -> float:
    """The correlation of the values' ranks with their order."""
    ranks = rankdata(values)
    return round(float(np.corrcoef(ranks, range(len(ranks)))[0, 1]), 6) if ranks.std() else 0.0


def _trend(runs: Runs, label: str, metric: str, direction: int) -> Finding:
    sizes, table = sorted(runs.by(label)), runs.rising(label).by_seed(metric, label)
    if len(sizes) < 3:
        return not_tested(f"a trend needs three values of {label}")
    rho = _spearman(table.mean(0))
    return weighed(
        lambda x: graded(direction * _spearman(x) >= 0.8, direction * (x[-1] - x[0]) > 0),
        table,
        text=f"At {label} = {listing(sizes)} the {metric} is {listing(table.mean(0))}. "
        f"Spearman's coefficient is {number(rho)}.",
        measured={label: sizes, **summary(metric, table), "spearman": rho},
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
    table = runs.by_seed(_ranks("error"))
    errors, constant, trace = (by_rank(runs, f"{c}error") for c in ("", "constant/", "trace/"))
    return weighed(
        lambda error: graded(error.max() < 0.02, error.mean() < 0.02),
        table,
        text=f"The errors run from {number(min(errors))} to {number(max(errors))}, with mean "
        f"{number(np.mean(errors))}. The error is squared, so 0.02 is a typical miss of 14%. "
        f"A constant has a mean error of {number(np.mean(constant))}, and a multiple of the "
        f"trace {number(np.mean(trace))}.",
        measured={**summary("error", table), "constant": constant, "trace": trace},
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
    first, last = runs.by_seed(_ranks("error")).reshape(-1, 2, 5).mean(2).T
    return weighed(
        lambda rise: graded(rise > 0, False),
        last - first,
        text=f"Ranks 1 to 5 have a mean error of {number(first.mean())}, and ranks 6 to 10 of "
        f"{number(last.mean())}.",
        measured=summary("ranks_1_to_5", first) | summary("ranks_6_to_10", last),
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
    signed = at_five.by_seed("cosine")
    unsigned, longest = at_five.mean("abs_cosine"), at_five.mean("longest/abs_cosine")
    found = weighed(
        lambda cosine: graded(cosine >= 0.95, cosine >= 0.9),
        signed,
        text=f"At D = 5 the cosine is {number(signed.mean())} and its absolute value "
        f"{number(unsigned)}. The longest sample alone has an absolute cosine of "
        f"{number(longest)}.",
        measured={**summary("cosine", signed), "abs_cosine": unsigned, "longest_sample": longest},
    )
    lost_on_sign = signed.mean() < 0.9 <= unsigned
    return found.noting(f"without the sign, the cosine is {unsigned:.2f}" * bool(lost_on_sign))


@claim(
    "Figure 3",
    "pca-figure-3",
    "Depth helps most in going from one layer to two.",
    "that is the largest gain on every curve (partly: on most)",
)
def P7(runs: Runs) -> Finding:
    depths, curves = sorted(runs.by("layers")), list(runs.by("curve"))
    if depths[:2] != [1, 2] or len(depths) < 3:
        return not_tested("it needs one layer, two layers and more")
    gains = np.diff(runs.rising("layers").by_seed("cosine", "layers", "curve"), axis=1)

    def grade(gain: Array) -> str:
        largest = (gain[0] > gain[1:].max(0)) & (gain[0] > 0)
        return graded(largest.all(), largest.mean() > 0.5)

    later = gains.mean(0)[1:].max(0)
    return weighed(
        grade,
        gains,
        text=f"The second layer adds {listing(gains.mean(0)[0])} to the cosine "
        f"({'; '.join(curves)}). The largest later gains are {listing(later)}.",
        measured={**summary("first_gain", gains[:, 0]), "largest_later_gain": later},
    )


@claim(
    "Figure 3",
    "pca-figure-3",
    "Eight heads do better than two.",
    "the cosine is higher at every depth from 2 on (partly: on average)",
)
def P8(runs: Runs) -> Finding:
    sizes = [D for D, same in runs.by("D").items() if {2, 8} <= set(same.by("heads"))]
    depths = sorted(layers for layers in runs.by("layers") if layers >= 2)
    if not sizes or len(depths) < 2:
        return not_tested("it needs 2 and 8 heads at one D, at two depths from 2 on")
    deep = runs.where(D=sizes[0], layers=depths).rising("layers")
    two, eight = (deep.where(heads=heads).by_seed("cosine", "layers") for heads in (2, 8))
    slopes = [float(np.polyfit(depths, cosine.mean(0), 1)[0]) for cosine in (two, eight)]
    return weighed(
        lambda lead: graded((lead > 0).all(), lead.mean() > 0),
        leads := eight - two,
        text=f"At {listing(depths)} layers, eight heads less two heads is "
        f"{listing(leads.mean(0))}, or {number(leads.mean())} on average. Each further layer adds "
        f"{number(slopes[0])} with two heads, {number(slopes[1])} with eight.",
        measured={**summary("lead", leads), "slope_2_heads": slopes[0], "slope_8_heads": slopes[1]},
    )


@claim(
    "Table 1",
    "pca-table-1",
    "The mean cosine falls as more vectors are asked for, and later vectors carry the error.",
    "the mean falls with each k, and in every row each vector's cosine is below that of the one "
    "before (partly: one of the two)",
)
def P9(runs: Runs) -> Finding:
    rows = {k: same.by_seed(_ranks("cosine")) for k, same in sorted(runs.by("k").items())}
    if len(rows) < 2:
        return not_tested("it needs two values of k")

    def grade(*cosines: Array) -> str:
        falling = (np.diff([row.mean() for row in cosines]) < 0).all()
        ordered = all((np.diff(row) < 0).all() for row in cosines)
        return graded(bool(falling and ordered), bool(falling or ordered))

    measured = summary("cosine", np.stack([row.mean(1) for row in rows.values()], 1))
    spread, last = measured.get("cosine_sd"), rows[max(rows)].mean(0)
    return weighed(
        grade,
        *rows.values(),
        text=f"At k = {listing(rows)} the mean cosine is {listing(measured['cosine'])}"
        + (f", with deviations over seeds of {listing(spread)}" if spread else "")
        + f". At k = {max(rows)} the vectors score {listing(last)}.",
        measured={**measured, "last_row": last},
    )


@claim(
    "Table 1",
    "pca-table-1",
    "The first vector is as good when four are asked for as when one is.",
    "its cosine is no more than 0.02 lower (partly: 0.05)",
)
def P10(one: Runs, four: Runs) -> Finding:
    alone, among = one.by_seed("cosine_1"), four.by_seed("cosine_1")
    return weighed(
        lambda a, b: graded(a - b <= 0.02, a - b <= 0.05),
        alone,
        among,
        text=f"The first vector's cosine is {number(alone.mean())} at k = 1 and "
        f"{number(among.mean())} at k = 4.",
        measured=summary("at_k_1", alone) | summary("at_k_4", among),
    )


@claim(
    "Figure 4",
    "pca-figure-4",
    "The models do as well on real images as on synthetic data.",
    "on both image sets, the mean error is at most twice the synthetic one and the mean cosine "
    "at most 0.05 lower (partly: one of these two conditions holds on both)",
)
def P11(values: Runs, vectors: Runs) -> Finding:
    sets = ["synthetic", "mnist", "fashion-mnist"]
    if not set(values.by("data")) == set(vectors.by("data")) == set(sets):
        return not_tested("it needs both image sets")
    errors, cosines = (
        np.stack([runs.where(data=name).by_seed(metric) for name in sets], 1)
        for runs, metric in ((values, "error"), (vectors, "cosine"))
    )

    def grade(error: Array, cosine: Array) -> str:
        met = [error[1:].max() <= 2 * error[0], cosine[1:].min() >= cosine[0] - 0.05]
        return graded(all(met), any(met))

    found = weighed(
        grade,
        errors,
        cosines,
        text=f"On synthetic data, MNIST and Fashion-MNIST the mean eigenvalue error is "
        f"{listing(errors.mean(0))}, and the mean eigenvector cosine is "
        f"{listing(cosines.mean(0))}.",
        measured=summary("error", errors) | summary("cosine", cosines),
    )
    factor = errors.mean(0)[1:].max() / errors.mean(0)[0]
    return found.noting(
        f"on images the eigenvalue error is up to {factor:.2g} times as high" * bool(factor > 2)
    )


def _test_losses(runs: Runs) -> list[Array]:
    kinds = "relu", "softmax"
    return [runs.where(attention=kind).rising("D").by_seed("test_loss", "D") for kind in kinds]


@claim(
    "Figure 7",
    "pca-figure-7",
    "ReLU attention does better than softmax.",
    "its test loss is lower at both D (partly: at one)",
)
def P12(runs: Runs) -> Finding:
    sizes, (relu, softmax) = sorted(runs.by("D")), _test_losses(runs)
    return weighed(
        lambda gap: graded((gap > 0).all(), (gap > 0).any()),
        softmax - relu,
        text=f"At D = {listing(sizes)} the test loss is {listing(relu.mean(0))} with ReLU, and "
        f"{listing(softmax.mean(0))} with softmax.",
        measured={"D": sizes, **summary("relu", relu), **summary("softmax", softmax)},
    )


@claim(
    "Figure 7",
    "pca-figure-7",
    "The lead of ReLU over softmax widens with D.",
    "softmax's loss less ReLU's is larger at the largest D than at the smallest",
)
def P13(runs: Runs) -> Finding:
    sizes, (relu, softmax) = sorted(runs.by("D")), _test_losses(runs)
    if len(sizes) < 2:
        return not_tested("it needs two values of D")
    return weighed(
        lambda gap: graded(gap[-1] > gap[0], False),
        gaps := softmax - relu,
        text=f"Softmax's loss less ReLU's is {listing(gaps.mean(0))} at D = {listing(sizes)}.",
        measured={"D": sizes, **summary("gap", gaps)},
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
    cosines, parameters = runs.by_seed(_ranks("abs_cosine")), runs.mean("parameters")
    minutes = max(record.provenance["seconds"] for record in runs.records) / 60
    small = parameters <= 500_000 and minutes <= 30
    return weighed(
        lambda x: graded(small and x.min() >= 0.99, small and all(x[:3] >= [0.99, 0.98, 0.95])),
        cosines,
        text=f"On held-out data the four vectors have a mean |cos| of {listing(cosines.mean(0))}, "
        f"with {number(parameters)} parameters and {minutes:.1f} minutes of training.",
        measured={
            **summary("abs_cosine", cosines),
            "lowest_seed": cosines.min(),
            "parameters": parameters,
            "minutes": minutes,
        },
    )
