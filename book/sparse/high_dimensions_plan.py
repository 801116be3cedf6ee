"""Figure 4: its parameters, its runs, and claims S6, S7 and S10."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

import numpy as np

from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.controls import altered, stopped_at
from tfpaper.report.estimates import COSINE, SHARE, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .descent import Selection
from .settings import BY_LOSS, OnDrawnData, has_one_group

ONE_EPOCH = {"the model after one epoch": stopped_at(1)}


class HighDimensionsPlan(OnDrawnData):
    """Figure 4, and a control at a step size that is stable."""

    quick = {"n": 256, "n_test": 128, "epochs": 20, "seeds": [0]}
    compared = BY_LOSS | {"parameters": {"j_star": 30}, "labels": {"panel": "paper"}}

    n: Count
    d: Count
    D: Annotated[int, whole(2)]
    j_star: Several[Count]
    sigma: Positive
    eta: Positive
    batch_size: Count
    epochs: Count
    n_test: Count
    seeds: Seeds
    control: bool
    control_eta: Positive

    def check(self) -> None:
        self.at_most("j_star", self.D, "D")

    def runs(self) -> Iterator[Planned]:
        names = "n", "d", "D", "sigma", "batch_size", "epochs", "n_test"
        common = {name: getattr(self, name) for name in names} | self.own()
        for j_star, seed in product(self.j_star, self.seeds):
            spec = Selection(seed=seed, j_star=j_star, eta=self.eta, **common)
            yield Planned(self.started(spec), {"panel": "paper", "j_star": j_star})
        if self.control:
            j_star = self.j_star[0]
            spec = Selection(seed=self.seeds[0], j_star=j_star, eta=self.control_eta, **common)
            yield Planned(self.started(spec), {"panel": "control", "j_star": j_star})


def _positions(runs: Runs) -> list[str]:
    return [f"j* = {position}" for position in runs.by("j_star")]


@claim(
    "Figure 4",
    "sparse-figure-4",
    "Training also works at d = D = 100.",
    "the final training loss is below {most_loss} and the cosine is at least {least_cosine} "
    "(partly: one of the two)",
    success=True,
    controls=ONE_EPOCH,
)
def S6(runs: Runs, *, most_loss: float = 0.01, least_cosine: float = 0.99) -> Finding:
    tables = {m: runs.by_seed(m, "j_star") for m in ("train_loss", "cosine", "test_accuracy")}
    measured = {name: x for pair in tables.items() for name, x in summary(*pair).items()}
    names = _positions(runs)

    def grade(loss: Array, cosine: Array) -> str:
        met = [loss.max() < most_loss, cosine.min() >= least_cosine]
        return graded(all(met), any(met))

    return weighed(
        grade,
        tables["train_loss"],
        tables["cosine"],
        text=f"The training loss ends at {number(max(measured['train_loss']))} or less, and "
        "accuracy on new examples, which the paper does not report, is "
        f"{number(np.mean(measured['test_accuracy']))}.",
        measured=measured,
        rows=names,
        gauges=[
            estimate("final loss", tables["train_loss"], "<", most_loss, rows=names),
            estimate(
                "cosine of v₁ with v*",
                tables["cosine"],
                "≥",
                least_cosine,
                rows=names,
                within=COSINE,
            ),
        ],
    )


def _uniform(record: Record) -> dict[str, Any]:
    S = np.full_like(record.arrays["attention"], 1 / record.spec["D"])
    return {"metrics": {"attention": S.mean()}, "arrays": {"attention": S}}


@claim(
    "Figure 4",
    "sparse-figure-4",
    "Attention isolates group j* at d = D = 100.",
    "the row's mean is at least {enough} (partly: it is the largest row, and at least {times}/D)",
    success=True,
    controls={"the untrained model": altered(_uniform)},
)
def S7(runs: Runs, *, enough: float = 0.5, times: float = 2) -> Finding:
    if not has_one_group(runs.spec):
        return not_tested("no one group carries the label of these data")
    if (D := runs.spec.D) <= 2:
        return not_tested("with two groups, uniform attention already meets the criterion")
    positions, shares = list(runs.by("j_star")), runs.by_seed("attention", "j_star")
    rows = runs.by_seed(lambda record: record.arrays["attention"].mean(1), "j_star")

    def grade(share: Array, row: Array) -> str:
        leads = list(row.argmax(1) + 1) == positions
        return graded(share.min() >= enough, leads and share.min() >= times / D)

    largest, names = rows.mean(0).argmax(1) + 1, _positions(runs)
    return weighed(
        grade,
        shares,
        rows,
        text=f"The right group gets {number(shares.mean())} of the attention, where uniform "
        f"attention gives {number(1 / D)}.",
        measured={**summary("attention", shares), "largest_row": largest, "uniform": 1 / D},
        rows=names,
        gauges=[
            estimate(
                "right group's share of attention",
                shares,
                "≥",
                enough,
                times / D,
                rows=names,
                within=SHARE,
            )
        ],
    )


@claim(
    "Figure 4",
    "sparse-figure-4",
    "The loss falls steadily at d = D = 100.",
    "each 10-epoch mean is at least {fall:.0%} below the one before, until it is under {low} "
    "(partly: it is never above the one before)",
    success=True,
    controls=ONE_EPOCH,
)
def S10(runs: Runs, *, fall: float = 0.05, low: float = 0.01) -> Finding:
    spec = runs.spec
    if spec.epochs < 20:
        return not_tested("the criterion needs two blocks of 10 epochs")
    ends = np.arange(1, spec.epochs // 10 * 10 + 1) * spec.steps_per_epoch
    losses = runs.by_seed(lambda record: record.reading("batch_loss", ends), "j_star")
    blocks = losses.reshape(*losses.shape[:2], -1, 10).mean(-1)

    def counted(means: Array) -> Array:
        below = np.flatnonzero(means < low)
        return means[: below[0] + 1] if len(below) else means

    def worst(means: Array) -> float:
        return max((own[1:] / own[:-1]).max(initial=0) for own in map(counted, means))

    above, ratio = (losses.mean(0) > np.log(2)).sum(1), worst(blocks.mean(0))
    found = weighed(
        lambda means: graded(worst(means) <= 1 - fall, worst(means) <= 1),
        blocks,
        text=f"Averaged over ten epochs, the loss is at most {number(ratio)} times that of the "
        "ten before.",
        measured={
            "first_ten_epochs": blocks.mean(0)[:, 0],
            "last_ten_epochs": blocks.mean(0)[:, -1],
            "epochs_above_guessing": above,
            "largest_ratio": ratio,
        },
        rows=_positions(runs),
        gauges=[
            estimate(
                "largest ratio of a ten-epoch loss to the one before",
                np.array([*map(worst, blocks)]),
                "≤",
                1 - fall,
                1,
            )
        ],
    )
    if not above.any():
        return found
    span = " to ".join(map(str, sorted({above.min(), above.max()})))
    return found.noting(f"{span} of {len(ends)} epochs are worse than guessing")
