"""Claims S1 to S11: what the group-sparse paper says of its experiments.

Each criterion is applied to the mean over seeds, and must hold in every setting.
"""

import numpy as np

from tfpaper.markdown import listing, number
from tfpaper.report.claims import Finding, claim, final, graded, not_tested
from tfpaper.report.results import Runs

LEADING_ROW = "the row's mean is at least 0.5 (partly: it is the largest row, and at least 2/D)"


def _at_step(runs: Runs, curve: str, step: int) -> list[float]:
    return [float(group.mean_curve(curve)[step]) for group in runs.by("setting").values()]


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
    met = [b < 0.15 and b < a for a, b in zip(early, late, strict=True)]
    return Finding(
        graded(all(met), any(met)),
        f"The loss is {listing(late)} at step 400, after {listing(early)} at step 300.",
        {"loss_at_300": early, "loss_at_400": late, **final(runs, "setting", "train_loss")},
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
    early, measured = _at_step(runs, "cosine", 40), final(runs, "setting", "cosine")
    at_end = min(measured["cosine"]) >= 0.99
    return Finding(
        graded(at_end and min(early) >= 0.95, at_end),
        f"The cosine is {listing(early)} at step 40, and ends at {listing(measured['cosine'])}.",
        {"cosine_at_40": early, **measured},
    )


@claim(
    "Figure 1",
    "sparse-figure-1",
    "The positional part v₂ stays small beside v₁.",
    "‖v₁‖/‖v₂‖ is at least 10 at the end (partly: at least 3)",
)
def S3(runs: Runs) -> Finding:
    measured = final(runs, "setting", "norm_ratio")
    ratios, least = measured["norm_ratio"], float(runs.metrics().norm_ratio.min())
    return Finding(
        graded(min(ratios) >= 10, min(ratios) >= 3),
        f"‖v₁‖/‖v₂‖ ends at {listing(ratios)}. The lowest single run has {number(least)}.",
        {**measured, "lowest_run": least},
    )


@claim(
    "Figure 2",
    "sparse-figure-2",
    "Attention selects the group that carries the label.",
    "the mean of that group's row is at least 0.9 (partly: at least 0.5)",
)
def S4(runs: Runs) -> Finding:
    measured = final(runs, "setting", "attention")
    shares, uniform = measured["attention"], [1 / g.spec.D for g in runs.by("setting").values()]
    return Finding(
        graded(min(shares) >= 0.9, min(shares) >= 0.5),
        f"Group {runs.spec.j_star} gets {listing(shares)} of the attention, "
        f"where uniform attention gives {listing(uniform)}.",
        {**measured, "uniform": uniform},
    )


@claim(
    "Figure 3",
    "sparse-figure-3",
    "After pretraining, test accuracy on a new task reaches 1.",
    "the final test accuracy is at least 0.99 (partly: at least 0.95)",
)
def S5(runs: Runs) -> Finding:
    measured = final(runs.where(start="pretrained W"), "setting", "test_accuracy")
    control = final(runs.where(start="W = 0"), "setting", "test_accuracy")["test_accuracy"]
    accuracy = measured["test_accuracy"]
    return Finding(
        graded(min(accuracy) >= 0.99, min(accuracy) >= 0.95),
        f"After {runs.spec.n:,} samples the test accuracy is {listing(accuracy)}. "
        f"From W = 0 it is {listing(control)}.",
        {**measured, "from_zero": control},
    )


@claim(
    "Figure 4",
    "sparse-figure-4",
    "Training also works at d = D = 100.",
    "the final training loss is below 0.01 and the cosine is at least 0.99 "
    "(partly: one of the two)",
)
def S6(runs: Runs) -> Finding:
    measured: dict[str, list[float]] = {}
    for metric in ("train_loss", "cosine", "test_accuracy"):
        measured |= final(runs, "j_star", metric)
    met = [max(measured["train_loss"]) < 0.01, min(measured["cosine"]) >= 0.99]
    return Finding(
        graded(all(met), any(met)),
        f"The training loss ends at {listing(measured['train_loss'])} and the cosine at "
        f"{listing(measured['cosine'])}. Accuracy on new examples, which the paper does not "
        f"report, is {listing(measured['test_accuracy'])}.",
        measured,
    )


def _leading_row(runs: Runs) -> Finding:
    measured, D = final(runs, "j_star", "attention"), runs.spec.D
    shares, groups = measured["attention"], runs.by("j_star")
    largest = [int(g.array("attention").mean((0, 2)).argmax()) + 1 for g in groups.values()]
    return Finding(
        graded(min(shares) >= 0.5, largest == list(groups) and min(shares) >= 2 / D),
        f"With j* = {listing(groups)}, the largest row is {listing(largest)}. Row j* holds "
        f"{listing(shares)} of the attention, where uniform attention gives {number(1 / D)}.",
        {**measured, "largest_row": largest, "uniform": 1 / D},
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
    measured = final(runs.where(model="transformer"), "j_star", "test_accuracy")
    clean, noisy = (
        final(runs.where(model=model), "j_star", "test_accuracy")["test_accuracy"]
        for model in ("clean", "noisy")
    )
    gap = round(float(np.subtract(clean, measured["test_accuracy"]).max()), 9)
    return Finding(
        graded(gap <= 0.03, gap <= 0.10),
        f"Test accuracy is {listing(measured['test_accuracy'])}. Logistic regression reaches "
        f"{number(clean[0])} on the clean images, and {listing(noisy)} on the same noisy grids.",
        {**measured, "clean_logistic": clean[0], "noisy_logistic": noisy, "largest_gap": gap},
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
    measured, worst, texts = {}, 0.0, []
    for j_star, group in runs.by("j_star").items():
        curve = group.mean_curve("batch_loss")
        epochs = np.arange(1, spec.epochs // 10 * 10 + 1)
        losses = curve.to_numpy()[np.searchsorted(curve.index, epochs * spec.steps_per_epoch)]
        means = losses.reshape(-1, 10).mean(1)
        below = np.flatnonzero(means < 0.01)
        counted = means[: below[0] + 1] if len(below) else means
        worst = max([worst, *(counted[1:] / counted[:-1])])
        measured[f"means_at_{j_star}"] = counted[:40].tolist()
        measured[f"epochs_above_guessing_at_{j_star}"] = above = int((losses > np.log(2)).sum())
        texts.append(
            f"At j* = {j_star} the 10-epoch means begin {number(counted[:8])}, and {above} epochs "
            "are worse than guessing."
        )
    return Finding(
        graded(worst <= 0.95, worst <= 1),
        f"{' '.join(texts)} The largest ratio of a mean to the one before is {number(worst)}.",
        {**measured, "largest_ratio": worst},
    )


@claim(
    "Figure 6",
    "sparse-figure-6",
    "The CIFAR-10 loss follows that of logistic regression on the clean images.",
    "it is within a factor 2 of it in every epoch (partly: both fall)",
)
def S11(runs: Runs) -> Finding:
    if runs.spec.epochs < 2:
        return not_tested("a curve needs two epochs")
    clean = runs.where(model="clean").mean_curve("batch_loss").to_numpy()
    groups = runs.where(model="transformer").by("j_star").values()
    losses = np.array([group.mean_curve("batch_loss") for group in groups])
    factor = np.maximum(losses / clean, clean / losses).max(1)
    both_fall = bool(clean[-1] < clean[0] and (losses[:, -1] < losses[:, 0]).all())
    return Finding(
        graded(factor.max() <= 2, both_fall),
        f"In the last epoch the transformer's loss is {listing(losses[:, -1])}, and logistic "
        f"regression's is {number(clean[-1])}. They are up to {listing(factor)} times apart.",
        {"last_loss": losses[:, -1], "clean_last_loss": clean[-1], "largest_factor": factor},
    )
