"""Figures 1 and 2: their parameters, their runs, and claims S1 to S4.

Each criterion is applied to the mean over seeds, and must hold in every setting.
"""

from collections.abc import Iterator
from itertools import product
from typing import Annotated

import numpy as np

from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Each, Positive, Seeds, whole
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.controls import stopped_at
from tfpaper.report.estimates import COSINE, SHARE, estimate
from tfpaper.report.results import Runs

from .descent import Selection
from .settings import BY_LOSS, OnDrawnData, has_one_group

ONE_STEP = {"the model after one step": stopped_at(1)}


class SelectionPlan(OnDrawnData):
    """Figures 1 and 2. The lists n, d and D are read side by side, one setting per position."""

    quick = {"steps": 60, "seeds": [0, 1]}
    compared = BY_LOSS | {"parameters": {"n": 500, "d": 4, "D": 6}}

    n: Each[Count]
    d: Each[Count]
    D: Each[Annotated[int, whole(2)]]
    j_star: Count
    sigma: Positive
    eta: Positive
    steps: Count
    n_test: Count
    seeds: Seeds

    def check(self) -> None:
        self.settings = self.side_by_side("n", "d", "D")
        self.at_most("j_star", min(self.D), "the smallest D")

    def runs(self) -> Iterator[Planned]:
        for (n, d, D), seed in product(self.settings, self.seeds):
            spec = Selection(
                seed=seed,
                n=n,
                d=d,
                D=D,
                j_star=self.j_star,
                sigma=self.sigma,
                eta=self.eta,
                batch_size=n,
                epochs=self.steps,
                n_test=self.n_test,
                **self.own(),
            )
            yield Planned(self.started(spec), {"setting": f"n = {n}, d = {d}, D = {D}"})


def _at_step(runs: Runs, curve: str, step: int) -> Array:
    own = step - runs.spec.earlier_steps
    return runs.by_seed(lambda record: np.interp(own, *record.curve(curve)), "setting")


def _covers(runs: Runs, first: int, last: int) -> bool:
    return bool(runs.spec.earlier_steps <= first and last <= runs.spec.training_steps)


@claim(
    "Figure 1",
    "sparse-figure-1",
    "The training loss goes to 0.",
    "at step 400 it is below {limit} and below its value at step 300, in both settings "
    "(partly: in one)",
    success=True,
    controls=ONE_STEP,
)
def S1(runs: Runs, *, limit: float = 0.15) -> Finding:
    if not _covers(runs, 300, 400):
        return not_tested("the criterion reads the loss at steps 300 and 400")
    early, late = _at_step(runs, "train_loss", 300), _at_step(runs, "train_loss", 400)

    def grade(before: Array, after: Array) -> str:
        met = (after < limit) & (after < before)
        return graded(bool(met.all()), bool(met.any()))

    return weighed(
        grade,
        early,
        late,
        text=f"At step 400 the loss is at most {number(late.mean(0).max())}.",
        measured={
            "loss_at_300": early.mean(0),
            "loss_at_400": late.mean(0),
            **summary("train_loss", runs.by_seed("train_loss", "setting")),
        },
        rows=runs.named("setting"),
        gauges=[
            estimate("loss at step 400", late, "<", limit, rows=runs.named("setting")),
            estimate(
                "change in the loss since step 300",
                late - early,
                "<",
                0,
                rows=runs.named("setting"),
            ),
        ],
    )


@claim(
    "Figure 1",
    "sparse-figure-1",
    "The value vector v₁ lines up with v* early in training.",
    "the cosine is at least {at_first} by step 40 and at least {at_last} at the end "
    "(partly: the latter)",
    success=True,
    controls=ONE_STEP,
)
def S2(runs: Runs, *, at_first: float = 0.95, at_last: float = 0.99) -> Finding:
    if not _covers(runs, 40, 40):
        return not_tested("the criterion reads the cosine at step 40")
    early, late = _at_step(runs, "cosine", 40), runs.by_seed("cosine", "setting")
    return weighed(
        lambda a, b: graded(b.min() >= at_last and a.min() >= at_first, b.min() >= at_last),
        early,
        late,
        text=f"The cosine is at least {number(early.mean(0).min())} by step 40, and ends at "
        f"{number(late.mean(0).min())} or more.",
        measured={"cosine_at_40": early.mean(0), **summary("cosine", late)},
        rows=runs.named("setting"),
        gauges=[
            estimate(
                "cosine at step 40", early, "≥", at_first, rows=runs.named("setting"), within=COSINE
            ),
            estimate("final cosine", late, "≥", at_last, rows=runs.named("setting"), within=COSINE),
        ],
    )


@claim(
    "Figure 1",
    "sparse-figure-1",
    "The positional part v₂ stays small beside v₁.",
    "‖v₁‖/‖v₂‖ is at least {enough} at the end (partly: at least {partly})",
    success=True,
    controls=ONE_STEP,
)
def S3(runs: Runs, *, enough: float = 10, partly: float = 3) -> Finding:
    ratios = runs.by_seed("norm_ratio", "setting")
    return weighed(
        lambda ratio: graded(ratio.min() >= enough, ratio.min() >= partly),
        ratios,
        text=f"At the end v₁ is at least {number(ratios.mean(0).min())} times as long as v₂.",
        measured={**summary("norm_ratio", ratios), "lowest_run": ratios.min()},
        rows=runs.named("setting"),
        gauges=[
            estimate(
                "length of v₁ over that of v₂",
                ratios,
                "≥",
                enough,
                partly,
                rows=runs.named("setting"),
            )
        ],
    )


@claim(
    "Figure 2",
    "sparse-figure-2",
    "Attention selects the group that carries the label.",
    "the mean of that group's row is at least {enough} (partly: at least {partly})",
    success=True,
    controls=ONE_STEP,
)
def S4(runs: Runs, *, enough: float = 0.9, partly: float = 0.5) -> Finding:
    if not has_one_group(runs.spec):
        return not_tested("no one group carries the label of these data")
    shares = runs.by_seed("attention", "setting")
    uniform = [1 / group.spec.D for group in runs.by("setting").values()]
    return weighed(
        lambda share: graded(share.min() >= enough, share.min() >= partly),
        shares,
        text=f"The label's group {runs.spec.j_star} gets {number(shares.mean(0).min())} or more of "
        f"the attention, where an even share is at most {number(max(uniform))}.",
        measured={**summary("attention", shares), "uniform": uniform},
        rows=runs.named("setting"),
        gauges=[
            estimate(
                "right group's share of attention",
                shares,
                "≥",
                enough,
                partly,
                rows=runs.named("setting"),
                within=SHARE,
            )
        ],
    )
