"""How many examples selection needs: its parameters, its runs, and claims B15 to B17."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Literal

import numpy as np
import pandas as pd

from tfpaper import plans
from tfpaper.arrays import Array
from tfpaper.plans.parameters import Count, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned, labelled
from tfpaper.report.claims import (
    UNSURE,
    Control,
    Finding,
    checked,
    claim,
    graded,
    not_tested,
    summary,
    weighed,
)
from tfpaper.report.controls import altered
from tfpaper.report.estimates import SHARE, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .contest import ORACLE
from .examples_runs import ContestBySign, Search
from .finders import FINDERS, ONE_START

ENOUGH = 0.9  # the share of trials from which we say that a method finds the group
RIVALS = ("attention", "lasso", "adaptive lasso", ORACLE)
Groups = Annotated[int, whole(2, 4096)]


class ExamplesPlan(Plan):
    """Success over n, as D or d is varied. The full model stops where it gets costly."""

    quick = {
        "Ds": [8, 16],
        "ds": [2],
        "ns": [8, 16, 64],
        "trials": 3,
        "steps": 16,
        "contest_trials": 2,
        "seeds": [0],
    }
    compared = {
        "score": "full/found",
        "name": "share of trials that find the group",
        "control": ("the group lasso", "lasso/found"),
        "parameters": {"panels": "D", "Ds": 32, "ns": 64},
        "curve": "",
    }

    panels: Several[Literal["D", "start", "d", "contest", "hundred"]]
    D: Groups
    d: Count
    Ds: Several[Groups]
    ds: Several[Count]
    ns: Several[Annotated[int, whole(2)]]
    full_up_to: Groups
    plain_up_to: Groups
    steps: Annotated[int, whole(4)]
    trials: Count
    contest_n: Annotated[int, whole(8)]
    contest_trials: Count
    seeds: Seeds

    def _search(self, panel: str, seed: int, D: int, d: int) -> Search:
        limits = {"full": self.full_up_to, "plain descent": self.plain_up_to}
        usual = (name for name in FINDERS if limits.get(name, D) >= D and name not in ONE_START)
        methods = ONE_START if panel == "start" else tuple(usual)
        ns, trials = tuple(sorted(self.ns)), self.trials
        return Search(seed=seed, D=D, d=d, ns=ns, trials=trials, steps=self.steps, methods=methods)

    def _contest(self, seed: int) -> ContestBySign:
        sizes = {"n": self.contest_n, "D": 8, "d": 4, "correlation": 0, "n_test": 2000}
        trials = self.contest_trials
        return ContestBySign(seed=seed, data="gaussian", trials=trials, methods=RIVALS, **sizes)

    def runs(self) -> Iterator[Planned]:
        sizes = {
            "D": [(D, self.d) for D in sorted(self.Ds)],
            "start": [(D, self.d) for D in sorted(self.Ds)],
            "d": [(self.D, d) for d in sorted(self.ds)],
        }
        for panel, seed in product(self.panels, self.seeds):
            if panel == "contest":
                yield Planned(self._contest(seed), {"panel": panel})
            for D, d in sizes.get(panel, ()):
                yield Planned(self._search(panel, seed, D, d), {"panel": panel, "D": D, "d": d})
        if "hundred" in self.panels and self.profile == "paper":
            borrowed = plans.make_plan("sparse/high-dimensions", {"control": False}, {}).runs()
            yield from labelled(borrowed, optional=True, panel="hundred")


def trials(runs: Runs) -> pd.DataFrame:
    """A row for each method, sample size and trial: was the first step right, and the method?"""
    frames = []
    for run, record in runs.finished():
        spec, first = record.spec, record.arrays["first_step"].ravel()
        for method in spec["methods"]:
            columns = {
                "n": np.repeat(spec["ns"], spec["trials"]),
                "first_step": first.astype(bool),
                "found": record.arrays[f"{method}/found"].ravel().astype(float),
            }
            labels = {"method": method, "D": spec["D"], "d": spec["d"], "seed": run.spec.seed}
            frames.append(pd.DataFrame(labels | columns))
    return pd.concat(frames, ignore_index=True)


def examples_needed(shares: pd.Series) -> float:
    """The n from which the share, indexed by n, stays at `ENOUGH`. It is linear in log n between.

    >>> round(examples_needed(pd.Series([0.5, 0.8, 1.0], [4, 16, 64])))
    32
    """
    short = np.flatnonzero(shares.to_numpy() < ENOUGH)
    if not len(short):
        return float(shares.index[0])
    pair = shares.iloc[short[-1] : short[-1] + 2]
    return float(np.exp(np.interp(ENOUGH, pair, np.log(pair.index)))) if len(pair) > 1 else np.inf


def in_its_place(method: str) -> Control:
    """Another method's trials in the place of the full model's."""

    def changes(record: Record) -> dict[str, object]:
        return {"arrays": record.arrays | {"full/found": record.arrays[f"{method}/found"]}}

    return altered(changes)


CONTROLS = {"the lasso": in_its_place("lasso"), "untied values": in_its_place("untied")}
OUR_OPTIMISER = "The model is trained with an optimiser of our own, not the paper's plain descent."


@claim(
    "Beyond the paper",
    "sparse-examples-steps",
    "With n examples and D groups, the first step of training points the value vector the right "
    "way with a probability of about Φ(√(2n/(πD))), where Φ is the Gaussian distribution function.",
    "the model's first two steps are those of our formulas, to within {exact}; and in simulation "
    "the first is right as often as we say, and no bound is passed, to within {errors} standard "
    "errors",
    caveat="Our formula for the second step holds only when the learning rate is small.",
)
def B15(
    off_the_formulas: float, simulated: pd.DataFrame, *, exact: float = 1e-6, errors: float = 4
) -> Finding:
    error = 0.5 / np.sqrt(simulated.trials)  # the largest that a share can have
    off = (simulated.right - simulated.formula).abs()
    excess = pd.concat(
        [
            off,
            simulated.right - simulated.first_bound,
            simulated.raised - simulated.second_bound,
            simulated.longest_bound - simulated.longest,
        ],
        axis=1,
    ).max(axis=1)
    verdict = checked(off_the_formulas < exact and bool((excess < errors * error).all()))
    answers = {
        "holds": f"Our simulations agree with this formula to within {off.max():.3f}, a gap that "
        "sampling error can explain. So the first step needs about 2.6 examples for each group to "
        "be right nine times in ten.",
        "fails as printed": f"Our simulations differ from this formula by up to {off.max():.3f}. "
        "Either it or another of our results on the first two steps fails its check.",
    }
    return Finding(
        verdict,
        f"The model's first two steps differ from our formulas by a share of "
        f"{off_the_formulas:.0e}. Over {len(simulated)} simulated sizes, the share of right first "
        f"steps is within {off.max():.3f} of the formula.",
        {"off_the_formulas": off_the_formulas, "largest_error_of_the_share": off.max()},
        answer=answers[verdict],
    )


@claim(
    "Beyond the paper",
    "sparse-examples-success",
    "To find the one group that matters nine times in ten, the paper's model needs more examples "
    "than there are groups.",
    "with n = D, it ranks the right group first in under {enough:.0%} of trials, at every D "
    "(partly: at the largest)",
    caveat=OUR_OPTIMISER,
    controls=CONTROLS,
)
def B16(runs: Runs, *, enough: float = ENOUGH) -> Finding:
    every = trials(runs).query("n == D")
    if (own := every[every.method == "full"]).empty:
        return not_tested("the full model has no sample with as many examples as groups")
    shares = own.pivot_table("found", "seed", "D")
    rows, largest = [f"n = D = {D}" for D in shares], shares.columns[-1]
    others = every[every["D"] == largest].groupby("method").found.mean()
    share = estimate(
        "share of trials that find it", shares.to_numpy()[:, -1], "<", enough, within=SHARE
    )
    said = (
        f"With {largest} groups and {largest} examples, the model finds the right group in "
        f"{share.value:.0%} of trials. We call it reliable only from {enough:.0%} on. The group "
        f"lasso, a standard linear method, finds it in {others['lasso']:.0%} of the same trials."
    )
    return weighed(
        lambda found: graded(found.max() < enough, found[-1] < enough),
        shares.to_numpy(),
        text=f"With {largest} examples of {largest} groups, the model finds the right one in "
        f"{share:.0%} of trials.",
        answer={
            "reproduced": f"{said} We trained the model with an optimiser of our own.",
            UNSURE: f"{said} With fewer groups, we cannot be sure that the model falls short.",
            "partly": f"{said} With fewer groups, one example for each can be enough.",
            "not reproduced": said,
        },
        measured=summary("found", shares.to_numpy())
        | {f"by_{name}": others[name] for name in ("lasso", "untied", "restarted")},
        rows=rows,
        gauges=[
            share,
            estimate("share that find it", shares.to_numpy(), "<", enough, rows=rows, within=SHARE),
        ],
    )


def by_first_step(runs: Runs, fewest: int, method: str = "full") -> Array:
    """Each seed's share of successes after a wrong first step and after a right one, (seeds, 2).

    Wrong steps come at the hard sizes, so both shares weigh each size by its wrong steps.
    """
    table = trials(runs)
    own = table[(table.method == method) & (table.n >= fewest)]
    sizes = ["seed", "D", "n"]
    right = own[own.first_step].groupby(sizes, as_index=False).agg(if_right=("found", "mean"))
    wrong = own[~own.first_step].merge(right, on=sizes)
    return wrong.groupby("seed")[["found", "if_right"]].mean().reindex(runs.seeds).to_numpy()


@claim(
    "Beyond the paper",
    "sparse-examples-sign",
    "If the first step of training points the value vector the wrong way, the paper's model "
    "seldom goes on to find the group that matters.",
    "at the same D and n, from {fewest} examples up, its share of successes is higher by {enough} "
    "after a right first step than after a wrong one (partly: by {partly})",
    caveat=OUR_OPTIMISER,
    controls=CONTROLS,
)
def B17(runs: Runs, *, fewest: int = 32, enough: float = 0.5, partly: float = 0.2) -> Finding:
    if np.isnan(shares := by_first_step(runs, fewest)).any():
        return not_tested(f"the full model needs right and wrong first steps, with n ≥ {fewest}")
    wrong, right = shares.T
    gain = estimate("difference in the share of successes", right - wrong, "≥", enough, partly)
    return weighed(
        lambda found: graded(found >= enough, found >= partly),
        right - wrong,
        text=f"Among trials with the same numbers of groups and examples, a right first step "
        f"raises the share of successes by {gain}.",
        answer=f"After a wrong first step the model finds the group in {wrong.mean():.0%} of "
        f"trials, and after a right one in {right.mean():.0%}. The claim needs a gap of at least "
        f"{100 * enough:.0f} percentage points. We trained the model with an optimiser of our own.",
        measured={"after_a_right_step": right.mean(), "after_a_wrong_step": wrong.mean()},
        gauges=[gain],
    )
