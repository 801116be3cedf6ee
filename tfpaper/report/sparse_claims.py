"""Claims S1 to S11: what the group-sparse paper says of its experiments.

Each criterion is applied to the mean over seeds, and must hold in every setting.
"""

import numpy as np

from tfpaper.markdown import listing, number
from tfpaper.report.claims import Finding, Gauge, claim, graded, not_tested, summary, weighed
from tfpaper.report.results import Runs
from tfpaper.report.uncertainty import Array
from tfpaper.runs.record import Record

LEADING_ROW = "the row's mean is at least 0.5 (partly: it is the largest row, and at least 2/D)"


def _at_step(runs: Runs, curve: str, step: int) -> Array:
    return runs.by_seed(lambda record: np.interp(step, *record.curve(curve)), "setting")


def _losses(record: Record) -> Array:
    return record.curve("batch_loss")[1]


@claim(
    "Figure 1",
    "sparse-figure-1",
    "The training loss goes to 0.",
    "at step 400 it is below 0.15 and below its value at step 300, in both settings "
    "(partly: in one)",
)
def S1(runs: Runs) -> Finding:
    if runs.spec.total_steps < 400:
        return not_tested("the criterion reads the loss at step 400")
    early, late = _at_step(runs, "train_loss", 300), _at_step(runs, "train_loss", 400)

    def grade(before: Array, after: Array) -> str:
        met = (after < 0.15) & (after < before)
        return graded(bool(met.all()), bool(met.any()))

    return weighed(
        grade,
        early,
        late,
        text=f"The loss is {listing(late.mean(0))} at step 400.",
        measured={
            "loss_at_300": early.mean(0),
            "loss_at_400": late.mean(0),
            **summary("train_loss", runs.by_seed("train_loss", "setting")),
        },
        gauges=[
            Gauge("loss", late.mean(0), "<", 0.15),
            Gauge("change since step 300", (late - early).mean(0), "<", 0),
        ],
    )


@claim(
    "Figure 1",
    "sparse-figure-1",
    "The value vector v₁ lines up with v* early in training.",
    "the cosine is at least 0.95 by step 40 and at least 0.99 at the end (partly: the latter)",
)
def S2(runs: Runs) -> Finding:
    if runs.spec.total_steps < 40:
        return not_tested("the criterion reads the cosine at step 40")
    early, late = _at_step(runs, "cosine", 40), runs.by_seed("cosine", "setting")
    return weighed(
        lambda a, b: graded(b.min() >= 0.99 and a.min() >= 0.95, b.min() >= 0.99),
        early,
        late,
        text=f"The cosine is at least {number(early.mean(0).min())} by step 40, and ends at "
        f"{number(late.mean(0).min())} or more.",
        measured={"cosine_at_40": early.mean(0), **summary("cosine", late)},
        gauges=[
            Gauge("cosine at step 40", early.mean(0), "≥", 0.95),
            Gauge("final cosine", late.mean(0), "≥", 0.99),
        ],
    )


@claim(
    "Figure 1",
    "sparse-figure-1",
    "The positional part v₂ stays small beside v₁.",
    "‖v₁‖/‖v₂‖ is at least 10 at the end (partly: at least 3)",
)
def S3(runs: Runs) -> Finding:
    return weighed(
        lambda ratio: graded(ratio.min() >= 10, ratio.min() >= 3),
        ratios := runs.by_seed("norm_ratio", "setting"),
        text=f"At the end v₁ is {listing(ratios.mean(0))} times as long as v₂.",
        measured={**summary("norm_ratio", ratios), "lowest_run": ratios.min()},
        gauges=[Gauge("ratio of lengths", ratios.mean(0), "≥", 10, 3)],
    )


@claim(
    "Figure 2",
    "sparse-figure-2",
    "Attention selects the group that carries the label.",
    "the mean of that group's row is at least 0.9 (partly: at least 0.5)",
)
def S4(runs: Runs) -> Finding:
    uniform = [1 / group.spec.D for group in runs.by("setting").values()]
    return weighed(
        lambda share: graded(share.min() >= 0.9, share.min() >= 0.5),
        shares := runs.by_seed("attention", "setting"),
        text=f"Group {runs.spec.j_star} gets {listing(shares.mean(0))} of the attention.",
        measured={**summary("attention", shares), "uniform": uniform},
        gauges=[Gauge("attention", shares.mean(0), "≥", 0.9, 0.5)],
    )


@claim(
    "Figure 3",
    "sparse-figure-3",
    "After pretraining, test accuracy on a new task reaches 1.",
    "the final test accuracy is at least 0.99 (partly: at least 0.95)",
)
def S5(runs: Runs) -> Finding:
    own, control = (
        runs.where(start=start).by_seed("test_accuracy", "setting")
        for start in ("pretrained W", "W = 0")
    )
    return weighed(
        lambda accuracy: graded(accuracy.min() >= 0.99, accuracy.min() >= 0.95),
        own,
        text=f"After {runs.spec.n:,} examples the accuracy is {listing(own.mean(0))}. Without "
        f"pretraining it is {listing(control.mean(0))}.",
        measured={**summary("test_accuracy", own), "from_zero": control.mean(0)},
        gauges=[Gauge("accuracy", own.mean(0), "≥", 0.99, 0.95)],
    )


@claim(
    "Figure 4",
    "sparse-figure-4",
    "Training also works at d = D = 100.",
    "the final training loss is below 0.01 and the cosine is at least 0.99 "
    "(partly: one of the two)",
)
def S6(runs: Runs) -> Finding:
    tables = {m: runs.by_seed(m, "j_star") for m in ("train_loss", "cosine", "test_accuracy")}
    measured = {name: x for pair in tables.items() for name, x in summary(*pair).items()}

    def grade(loss: Array, cosine: Array) -> str:
        met = [loss.max() < 0.01, cosine.min() >= 0.99]
        return graded(all(met), any(met))

    return weighed(
        grade,
        tables["train_loss"],
        tables["cosine"],
        text=f"The training loss ends at {number(max(measured['train_loss']))} or less. "
        "Accuracy on new examples, which the paper does not report, is "
        f"{number(np.mean(measured['test_accuracy']))}.",
        measured=measured,
        gauges=[
            Gauge("loss", measured["train_loss"], "<", 0.01),
            Gauge("cosine", measured["cosine"], "≥", 0.99),
        ],
    )


def _leading_row(runs: Runs) -> Finding:
    if (D := runs.spec.D) <= 2:
        return not_tested("with two groups, uniform attention already meets the criterion")
    positions, shares = list(runs.by("j_star")), runs.by_seed("attention", "j_star")
    rows = runs.by_seed(lambda record: record.arrays["attention"].mean(1), "j_star")

    def grade(share: Array, row: Array) -> str:
        leads = list(row.argmax(1) + 1) == positions
        return graded(share.min() >= 0.5, leads and share.min() >= 2 / D)

    largest = rows.mean(0).argmax(1) + 1
    return weighed(
        grade,
        shares,
        rows,
        text=f"The right group gets {number(shares.mean())} of the attention, where uniform "
        f"attention gives {number(1 / D)}.",
        measured={**summary("attention", shares), "largest_row": largest, "uniform": 1 / D},
        gauges=[Gauge("attention", shares.mean(0), "≥", 0.5, 2 / D)],
    )


@claim("Figure 4", "sparse-figure-4", "Attention isolates group j* at d = D = 100.", LEADING_ROW)
def S7(runs: Runs) -> Finding:
    return _leading_row(runs)


@claim(
    "Figure 6",
    "sparse-figure-6",
    "The transformer generalises on CIFAR-10 images hidden among noise.",
    "its test accuracy is within 0.03 of logistic regression on the clean images "
    "(partly: within 0.10)",
)
def S8(runs: Runs) -> Finding:
    own, clean, noisy = (
        runs.where(model=model).by_seed("test_accuracy", "j_star")
        for model in ("transformer", "clean", "noisy")
    )
    return weighed(
        lambda gap: graded(round(gap.max(), 9) <= 0.03, round(gap.max(), 9) <= 0.10),
        clean - own,
        text=f"Test accuracy is {number(own.mean())}. Logistic regression reaches "
        f"{number(clean.mean())} on the clean images, and {number(noisy.mean())} on the grids.",
        measured={
            **summary("test_accuracy", own),
            "clean_logistic": clean.mean(),
            "noisy_logistic": noisy.mean(0),
            "largest_gap": round((clean - own).mean(0).max(), 9),
        },
        gauges=[Gauge("gap in accuracy", (clean - own).mean(0).round(9), "≤", 0.03, 0.1)],
    )


@claim("Figure 6", "sparse-figure-6", "Attention finds the image among the noise.", LEADING_ROW)
def S9(runs: Runs) -> Finding:
    return _leading_row(runs.where(model="transformer"))


@claim(
    "Figure 4",
    "sparse-figure-4",
    "The loss falls steadily at d = D = 100.",
    "each 10-epoch mean is at least 5% below the one before, until it is under 0.01 "
    "(partly: it is never above the one before)",
)
def S10(runs: Runs) -> Finding:
    spec = runs.spec
    if spec.epochs < 20:
        return not_tested("the criterion needs two blocks of 10 epochs")
    ends = np.arange(1, spec.epochs // 10 * 10 + 1) * spec.steps_per_epoch
    losses = runs.by_seed(
        lambda record: _losses(record)[np.searchsorted(record.curve("batch_loss")[0], ends)],
        "j_star",
    )
    blocks = losses.reshape(*losses.shape[:2], -1, 10).mean(-1)

    def counted(means: Array) -> Array:
        below = np.flatnonzero(means < 0.01)
        return means[: below[0] + 1] if len(below) else means

    def worst(means: Array) -> float:
        return max((own[1:] / own[:-1]).max(initial=0) for own in map(counted, means))

    measured, above = {}, (losses.mean(0) > np.log(2)).sum(1)
    for j_star, means, count in zip(runs.by("j_star"), blocks.mean(0), above, strict=True):
        measured[f"means_at_{j_star}"] = counted(means)[:40]
        measured[f"epochs_above_guessing_at_{j_star}"] = count
    ratio = worst(blocks.mean(0))
    found = weighed(
        lambda means: graded(worst(means) <= 0.95, worst(means) <= 1),
        blocks,
        text=f"Averaged over ten epochs, the loss is at most {number(ratio)} times that of the "
        "ten before.",
        measured={**measured, "largest_ratio": ratio},
        gauges=[Gauge("largest ratio", ratio, "≤", 0.95, 1)],
    )
    span = " to ".join(map(str, sorted({above.min(), above.max()})))
    return found.noting(f"{span} of {len(ends)} epochs are worse than guessing" * bool(above.any()))


@claim(
    "Figure 6",
    "sparse-figure-6",
    "The CIFAR-10 loss follows that of logistic regression on the clean images.",
    "it is within a factor 2 of it in every epoch (partly: both fall)",
)
def S11(runs: Runs) -> Finding:
    if runs.spec.epochs < 2:
        return not_tested("a curve needs two epochs")
    tables = [runs.where(model=m).by_seed(_losses, "j_star") for m in ("transformer", "clean")]

    def grade(a: Array, b: Array) -> str:
        both_fall = (a[:, -1] < a[:, 0]) & (b[:, -1] < b[:, 0])
        return graded(bool(((a <= 2 * b) & (b <= 2 * a)).all()), bool(both_fall.all()))

    own, clean = (table.mean(0) for table in tables)
    factor = np.maximum(own / clean, clean / own).max(1)
    return weighed(
        grade,
        *tables,
        text=f"The two losses are up to {number(factor.max())} times apart.",
        measured={
            "last_loss": own[:, -1],
            "clean_last_loss": clean[0, -1],
            "largest_factor": factor,
        },
        gauges=[Gauge("largest factor", factor, "≤", 2)],
    )
