"""Figures 1 and 2: their parameters, their runs, and claims S1 to S4.

Each criterion is applied to the mean over seeds, and must hold in every setting.
"""

from collections.abc import Iterator
from itertools import product
from typing import Annotated

import numpy as np

from tfpaper.arrays import Array
from tfpaper.markdown import number, rounded
from tfpaper.plans.parameters import Count, Each, Positive, Seeds, whole
from tfpaper.plans.plan import Planned
from tfpaper.report.claims import UNSURE, Finding, claim, graded, not_tested, summary, weighed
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
    "The training loss of one layer of attention converges to 0.",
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

    highest = f"{late.mean(0).max():.2g}"
    return weighed(
        grade,
        early,
        late,
        answer={
            "reproduced": f"The same, as far as 400 steps can show. In the worst setting, the mean "
            f"loss ends at {highest} and is still falling. We count anything below {limit:g} as "
            "close to 0.",
            UNSURE: f"After 400 steps the loss is {highest} at most. The runs vary too much for "
            f"us to be sure that it is below {limit:g} and still falling in every setting.",
            "partly": f"After 400 steps the loss is below {limit:g} and still falling in some "
            f"settings, but not in all. The highest loss is {highest}.",
            "not reproduced": f"After 400 steps, no setting has a loss that is below {limit:g} "
            f"and still falling. The highest loss is {highest}.",
        },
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
    "Early in training, the value vector lines up with the direction that decides the label.",
    "the cosine is at least {at_first} by step 40 and at least {at_last} at the end "
    "(partly: the latter)",
    success=True,
    controls=ONE_STEP,
)
def S2(runs: Runs, *, at_first: float = 0.95, at_last: float = 0.99) -> Finding:
    if not _covers(runs, 40, 40):
        return not_tested("the criterion reads the cosine at step 40")
    early, late = _at_step(runs, "cosine", 40), runs.by_seed("cosine", "setting")
    first, last = (number(cosine.mean(0).min()) for cosine in (early, late))
    return weighed(
        lambda a, b: graded(b.min() >= at_last and a.min() >= at_first, b.min() >= at_last),
        early,
        late,
        answer={
            "reproduced": f"The same. In the worst setting, the mean cosine between the two is "
            f"{first} at step 40, where 1 is perfect. We asked for {at_first:g}.",
            UNSURE: f"The cosine between the two ends at {last} or more, where 1 is perfect. The "
            f"runs vary too much for us to be sure that it reaches {at_first:g} by step 40.",
            "partly": "It lines up, but late. At step 40 the cosine between the two is as low as "
            f"{first}, and we asked for {at_first:g}.",
            "not reproduced": f"The cosine between the two ends as low as {last}, where 1 is "
            f"perfect. We asked for {at_last:g}.",
        },
        text=f"The cosine is at least {first} by step 40, and ends at {last} or more.",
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
    "The value vector ends up reading a group's numbers, and almost ignores its position.",
    "‖v₁‖/‖v₂‖ is at least {enough} at the end (partly: at least {partly})",
    success=True,
    controls=ONE_STEP,
)
def S3(runs: Runs, *, enough: float = 10, partly: float = 3) -> Finding:
    ratios = runs.by_seed("norm_ratio", "setting")
    times = rounded(ratios.mean(0).min())
    seen = (
        f"In the worst setting, the part that reads the numbers ends {times} times as long as the "
        "part that reads the position, on average."
    )
    return weighed(
        lambda ratio: graded(ratio.min() >= enough, ratio.min() >= partly),
        ratios,
        answer={
            "reproduced": f"The same. {seen} We asked for {enough:g} times.",
            UNSURE: f"{seen} The runs vary too much for us to be sure of {enough:g} times.",
            "partly": f"{seen} That is a clear gap, but we asked for {enough:g} times.",
            "not reproduced": f"{seen} That is far from the {enough:g} times that we asked for.",
        },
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
    "Attention focuses on the one group that decides the label.",
    "the mean of that group's row is at least {enough} (partly: at least {partly})",
    success=True,
    controls=ONE_STEP,
)
def S4(runs: Runs, *, enough: float = 0.9, partly: float = 0.5) -> Finding:
    if not has_one_group(runs.spec):
        return not_tested("no one group carries the label of these data")
    shares = runs.by_seed("attention", "setting")
    uniform = [1 / group.spec.D for group in runs.by("setting").values()]
    worst = shares.mean(0).argmin()
    seen = (
        f"Among {1 / uniform[worst]:.0f} groups, the right one ends with "
        f"{shares.mean(0)[worst]:.0%} of the attention."
    )
    return weighed(
        lambda share: graded(share.min() >= enough, share.min() >= partly),
        shares,
        answer={
            "reproduced": f"The same. {seen} An even share would be {uniform[worst]:.0%}, and we "
            f"asked for {enough:.0%}.",
            UNSURE: f"{seen} The runs vary too much for us to be sure of the {enough:.0%} that we "
            "asked for.",
            "partly": f"{seen} That is a large share, but we asked for {enough:.0%}.",
            "not reproduced": f"{seen} That is far from the {enough:.0%} that we asked for.",
        },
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
