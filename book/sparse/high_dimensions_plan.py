"""Figure 4: its parameters, its runs, and claims S6, S7 and S10."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

import numpy as np

from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import UNSURE, Finding, claim, graded, not_tested, summary, weighed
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
    "With 100 groups of 100 variables, the training loss still approaches 0, and the model finds "
    "the direction that decides the label.",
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

    loss, cosine = number(max(measured["train_loss"])), number(min(measured["cosine"]))
    accuracy = np.mean(measured["test_accuracy"])
    seen = f"The loss ends at {loss} at most, and the cosine with that direction at {cosine}."
    return weighed(
        grade,
        tables["train_loss"],
        tables["cosine"],
        answer={
            "reproduced": f"The same. The loss ends below {most_loss:g}. The learned direction "
            f"has a cosine of {cosine} with the true one, where 1 is perfect. On new examples, "
            f"which the paper does not test, the accuracy is {accuracy:.2f}.",
            UNSURE: f"{seen} The runs vary too much for us to be sure of both a loss below "
            f"{most_loss:g} and a cosine of {least_cosine:g}.",
            "partly": f"{seen} We asked for a loss below {most_loss:g} and a cosine of "
            f"{least_cosine:g}, and got only one of the two.",
            "not reproduced": f"{seen} We asked for a loss below {most_loss:g} and a cosine of "
            f"{least_cosine:g}, and did not get them.",
        },
        text=f"{seen} The accuracy on new examples is {accuracy:.2f}.",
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
    "Among 100 groups, attention focuses sharply on the one that decides the label, and "
    "isolates it.",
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
    worst = shares.mean(0).argmin()
    seen = (
        f"When group {positions[worst]} decides the label, it gets {shares.mean(0)[worst]:.0%} of "
        "the attention."
    )
    return weighed(
        grade,
        shares,
        rows,
        answer={
            "reproduced": f"The same. {seen} An even share would be {1 / D:.1%}, and we asked for "
            f"{enough:.0%}.",
            UNSURE: f"Attention favours the right group. {seen} The runs vary too much for us to "
            f"be sure of the {enough:.0%} that we asked for.",
            "partly": f"Attention favours the right group, but does not isolate it. {seen} That "
            f"is more than any other group gets, but our bar for isolating it is {enough:.0%}.",
            "not reproduced": f"The right group does not always stand out from the rest. {seen} "
            f"An even share would be {1 / D:.1%}.",
        },
        text=f"{seen} No position that we tried gets less. Uniform attention gives {1 / D:.1%}.",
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
    "With 100 groups of 100 variables, the training loss falls steadily.",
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
    worse = f"But it is worse than guessing in as many as {above.max()} of the {len(ends)} epochs."
    worse = worse if above.any() else "It is never worse than guessing."
    return weighed(
        lambda means: graded(worst(means) <= 1 - fall, worst(means) <= 1),
        blocks,
        answer={
            "reproduced": f"The loss falls by {fall:.0%} or more every ten epochs until it is near "
            f"0, which we count as steady. {worse}",
            UNSURE: "The loss never rises from ten epochs to the next. The runs vary too much for "
            f"us to be sure that it always falls by {fall:.0%}.",
            "partly": "The loss never rises from ten epochs to the next, but it stalls. At its "
            f"slowest it falls by {1 - ratio:.1%}, and we asked for {fall:.0%}.",
            "not reproduced": "The loss does not fall steadily. At worst, its mean over ten "
            f"epochs is {number(ratio)} times that over the ten before.",
        },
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
