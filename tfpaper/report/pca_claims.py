"""Claims P1 to P13: what the PCA paper says of its experiments.

Each criterion is applied to the mean over seeds. "Cosine" is the signed one.
"""

from collections.abc import Callable

import numpy as np

from tfpaper.markdown import listing, number
from tfpaper.report.claims import Finding, Gauge, claim, graded, not_tested, summary, weighed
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
    ranks = np.sign(np.subtract.outer(values, values)).sum(1)  # centred, doubled, ties averaged
    return round(float(np.corrcoef(ranks, range(len(ranks)))[0, 1]), 6) if ranks.std() else 0.0


def _trend(runs: Runs, label: str, metric: str, direction: int) -> Finding:
    sizes, table = sorted(runs.by(label)), runs.rising(label).by_seed(metric, label)
    if len(sizes) < 3:
        return not_tested(f"a trend needs three values of {label}")
    rho = _spearman(table.mean(0))
    return weighed(
        lambda x: graded(direction * _spearman(x) >= 0.8, direction * (x[-1] - x[0]) > 0),
        table,
        text=f"The {metric} is {number(table.mean(0)[0])} at {label} = {sizes[0]} and "
        f"{number(table.mean(0)[-1])} at {sizes[-1]}, with a rank correlation of {number(rho)}.",
        measured={label: sizes, **summary(metric, table), "spearman": rho},
        gauges=[Gauge("rank correlation", rho, "≥" if direction > 0 else "≤", 0.8 * direction)],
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
        text=f"The worst of the ten has an error of {number(max(errors))}. Their mean is "
        f"{number(np.mean(errors))}, where a multiple of the trace has "
        f"{number(np.mean(trace))}.",
        measured={**summary("error", table), "constant": constant, "trace": trace},
        gauges=[Gauge("errors", errors, "<", 0.02)],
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
        text=f"The last five have a mean error of {number(last.mean())}, and the first five of "
        f"{number(first.mean())}.",
        measured=summary("ranks_1_to_5", first) | summary("ranks_6_to_10", last),
        gauges=[Gauge("rise in the error", last.mean() - first.mean(), ">", 0)],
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
        text=f"At D = 5 the cosine is {number(signed.mean())}, or {number(unsigned)} if the "
        "sign is ignored.",
        measured={**summary("cosine", signed), "abs_cosine": unsigned, "longest_sample": longest},
        gauges=[Gauge("cosine", signed.mean(), "≥", 0.95, 0.9)],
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
    depths = sorted(runs.by("layers"))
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
        text=f"The second layer adds up to {number(gains.mean(0)[0].max())} to the cosine, and "
        f"a later one up to {number(later.max())}.",
        measured={**summary("first_gain", gains[:, 0]), "largest_later_gain": later},
        gauges=[
            Gauge("first gain less the largest later one", gains.mean(0)[0] - later.clip(0), ">", 0)
        ],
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
        text=f"On average over depths, eight heads change the cosine by {number(leads.mean())}.",
        measured={**summary("lead", leads), "slope_2_heads": slopes[0], "slope_8_heads": slopes[1]},
        gauges=[Gauge("lead of eight heads", leads.mean(0), ">", 0)],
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
    last = rows[max(rows)].mean(0)
    return weighed(
        grade,
        *rows.values(),
        text=f"The mean cosine is {number(measured['cosine'][0])} at k = {min(rows)}, and "
        f"{number(measured['cosine'][-1])} at k = {max(rows)}.",
        measured={**measured, "last_row": last},
        gauges=[
            Gauge("change with k", np.diff(measured["cosine"]), "<", 0),
            Gauge(
                "change with rank",
                np.concatenate([np.diff(r.mean(0)) for r in rows.values()]),
                "<",
                0,
            ),
        ],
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
        gauges=[Gauge("drop in the cosine", alone.mean() - among.mean(), "≤", 0.02, 0.05)],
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
    errors, cosines, unsigned = (
        np.stack([runs.where(data=name).by_seed(metric) for name in sets], 1)
        for runs, metric in ((values, "error"), (vectors, "cosine"), (vectors, "abs_cosine"))
    )

    def grade(error: Array, cosine: Array) -> str:
        met = [error[1:].max() <= 2 * error[0], cosine[1:].min() >= cosine[0] - 0.05]
        return graded(all(met), any(met))

    factor = errors.mean(0)[1:].max() / errors.mean(0)[0]
    change = cosines.mean(0)[1:] - cosines.mean(0)[0]
    found = weighed(
        grade,
        errors,
        cosines,
        text=f"On images the eigenvalue error is up to {number(factor)} times that on "
        f"synthetic data, and the cosine changes by {listing(change)}.",
        measured=summary("error", errors) | summary("cosine", cosines),
        gauges=[
            Gauge("error on images, as a factor", factor, "≤", 2),
            Gauge("change in the cosine", change, "≥", -0.05),
        ],
    )
    signless = grade(errors.mean(0), unsigned.mean(0))
    return found.noting(
        f"on images the eigenvalue error is up to {factor:.2g} times as high" * bool(factor > 2),
        f"without the sign: {signless}" * (signless != grade(errors.mean(0), cosines.mean(0))),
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
        text=f"At D = {sizes[0]} the test loss is {number(relu.mean(0)[0])} with ReLU, and "
        f"{number(softmax.mean(0)[0])} with softmax.",
        measured={"D": sizes, **summary("relu", relu), **summary("softmax", softmax)},
        gauges=[Gauge("lead of ReLU", (softmax - relu).mean(0), ">", 0)],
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
        text=f"ReLU leads by {number(gaps.mean(0)[0])} at D = {sizes[0]}, and by "
        f"{number(gaps.mean(0)[-1])} at D = {sizes[-1]}.",
        measured={"D": sizes, **summary("gap", gaps)},
        gauges=[Gauge("growth of the lead", gaps.mean(0)[-1] - gaps.mean(0)[0], ">", 0)],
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
        text=f"The worst of four vectors has a mean |cos| of {number(cosines.mean(0).min())}, "
        f"from a model of {number(parameters)} parameters.",
        measured={
            **summary("abs_cosine", cosines),
            "lowest_seed": cosines.min(),
            "parameters": parameters,
            "minutes": minutes,
        },
        gauges=[Gauge("|cos|", cosines.mean(0), "≥", 0.99)],
    )
