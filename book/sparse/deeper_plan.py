"""The paper's model with more parts: their parameters, their runs, and claims B7 to B9."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

import numpy as np

from tfpaper.arrays import Array
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import Control, Finding, claim, graded, summary, weighed
from tfpaper.report.controls import altered, scores_of, swapped
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs

from .ladder import Rung

DESCENT, ADAM, UNTRAINED = "plain descent", "Adam", "none"
EACH_RATE = "Adam, untuned"  # the paper's model alone, which no claim rests on
PAPERS, POSITIONS = "the paper's", "only W₂₂ and v"
BARE: dict[str, Any] = {"layers": 1, "value": False, "mlp": False, "residual": False, "norm": False}
HELD = {"no W₁₂ or W₂₁": ("12", "21"), POSITIONS: ("11", "12", "21")}  # the blocks that stay at 0


class DeeperPlan(Plan):
    """Each model by each optimiser at each size, and untrained. Transfer is tested at n alone."""

    quick = {
        "rates": [0.01, 0.03],
        "etas": [0.01, 0.03],
        "steps": 20,
        "new_samples": 5,
        "n_test": 100,
        "seeds": [0],
    }
    compared = {
        "score": "few_accuracy",
        "name": "accuracy on the new task",
        "control": ("a coin", 0.5),
        "labels": {"rung": PAPERS, "training": ADAM},
    }

    d: Count
    D: Annotated[int, whole(3)]
    sigma: Positive
    layers: Annotated[int, whole(2)]
    n: Count
    ns: Several[Count]
    rates: Several[Positive]
    etas: Several[Positive]
    steps: Count
    batch_size: Count
    few: Annotated[int, whole(2)]
    new_samples: Count
    n_test: Count
    seeds: Seeds

    def rungs(self) -> dict[str, dict[str, Any]]:
        """Each model's name, and what it adds to the paper's."""
        block = {"value": True, "mlp": True, "residual": True, "norm": True}
        return {
            PAPERS: {},
            "+ value matrix": {"value": True},
            "+ MLP": {"mlp": True, "skip": True},
            "+ residual": {"residual": True},
            "+ layer norm": {"norm": True},
            f"{self.layers} full blocks": {"layers": self.layers, **block},
        }

    def runs(self) -> Iterator[Planned]:
        common = {name: getattr(self, name) for name in ("d", "D", "sigma", "batch_size", "n_test")}
        models = self.rungs() | {name: {"held": held} for name, held in HELD.items()}
        settings = [
            *product(self.rungs(), [UNTRAINED], [self.n]),
            *product(HELD, [ADAM], [self.n]),
            *product(self.rungs(), [DESCENT, ADAM], sorted({*self.ns, self.n})),
        ]
        for seed, rate in product(self.seeds, self.rates):
            spec = Rung(seed=seed, n=self.n, rate=rate, steps=self.steps, **common | BARE)
            yield Planned(spec, {"rung": PAPERS, "training": EACH_RATE, "rate": rate})
        for seed, (rung, training, n) in product(self.seeds, settings):
            spec = Rung(
                seed=seed,
                n=n,
                rate={DESCENT: self.etas, ADAM: self.rates, UNTRAINED: (0,)}[training],
                optimiser="descent" if training == DESCENT else "adam",
                steps=1 if training == UNTRAINED else self.steps,
                few=self.few if n == self.n else 0,
                new_samples=self.new_samples if (rung, n) == (PAPERS, self.n) else 0,
                **common | BARE | models[rung],
            )
            yield Planned(spec, {"rung": rung, "n": n, "training": training})


def models(runs: Runs) -> Runs:
    """The runs in which all weights are free."""
    return runs.where(rung=[rung for rung in runs.by("rung") if rung not in HELD])


def scores(runs: Runs, training: str, metric: str = "few_accuracy") -> Array:
    """A metric after one kind of training, (seeds, models)."""
    return models(runs).where(training=training).by_seed(metric, "rung")


def scored_as(control: str) -> Control:
    """The runs with a control's accuracy on the new tasks in place of their own."""
    return altered(lambda record: {"metrics": record.metrics | dict(scores_of(record, control))})


DULL = {
    "the untrained models": swapped("training", DESCENT, UNTRAINED),
    "new tasks on a wrong group": scored_as("wrong"),
}


@claim(
    "Beyond the paper",
    "sparse-deeper-transfer",
    "Under plain descent, transfer survives the other parts of a transformer.",
    "with its body frozen, each model learns new tasks from a few examples to an accuracy of at "
    "least {enough} (partly: each but the full blocks)",
    controls=DULL,
)
def B7(runs: Runs, *, enough: float = 0.95) -> Finding:
    own, untrained, rows = (
        scores(runs, DESCENT),
        scores(runs, UNTRAINED),
        models(runs).named("rung"),
    )
    single, blocks = own.mean(0)[:-1].min(), own.mean(0)[-1]
    return weighed(
        lambda found: graded(found.min() >= enough, found[:-1].min() >= enough),
        own,
        text=f"On new tasks, a model with one added part scores at least {single:.3f}, full blocks "
        f"{blocks:.3f}, and an untrained model at most {untrained.mean(0).max():.3f}.",
        measured=summary("few_accuracy", own) | {"untrained": untrained.mean(0)},
        rows=rows,
        gauges=[estimate("accuracy on new tasks", own, "≥", enough, rows=rows)],
    )


@claim(
    "Beyond the paper",
    "sparse-deeper-transfer",
    "What Adam learns transfers less well than what plain descent learns.",
    "on the same new tasks, plain descent is ahead in every model (partly: on average); a mean "
    "lead below {margin} counts as none",
    controls=DULL,
)
def B8(runs: Runs, *, margin: float = 0.02) -> Finding:
    descent, adam, rows = scores(runs, DESCENT), scores(runs, ADAM), models(runs).named("rung")
    leads = descent - adam
    lead = estimate("mean lead of plain descent", leads.mean(1), ">", 0, margin=margin)
    return weighed(
        lambda found: graded(found.min() > 0 and found.mean() >= margin, found.mean() >= margin),
        leads,
        text=f"On new tasks, the models average {descent.mean():.3f} after plain descent and "
        f"{adam.mean():.3f} after Adam, a lead of {lead}.",
        measured={
            **summary("lead", leads),
            "after_adam": adam.mean(0),
            "mean_after_descent": descent.mean(),
            "mean_after_adam": adam.mean(),
        },
        rows=rows,
        gauges=[lead, estimate("lead of plain descent", leads, ">", 0, rows=rows)],
    )


@claim(
    "Beyond the paper",
    "sparse-deeper-mechanism",
    "Adam stores the old direction in attention, in a block that the proof holds at zero.",
    "after Adam, the paper's model has an accuracy of at least {blind} with v₁ set to 0, at least "
    "{along} of W₂₁'s squared length lies along v*, and with only W₂₂ and v trained it scores at "
    "least {enough} on new tasks (partly: the first of these)",
    controls={
        "plain descent": swapped("training", ADAM, DESCENT),
        "the untrained model": swapped("training", ADAM, UNTRAINED),
    },
)
def B9(runs: Runs, *, blind: float = 0.9, along: float = 0.75, enough: float = 0.95) -> Finding:
    adam = runs.where(rung=PAPERS, training=ADAM)
    without_v1, share = map(adam.by_seed, ("accuracy_without_v1", "W21_along"))
    held = runs.where(rung=POSITIONS).by_seed("few_accuracy")
    gauges = [
        estimate("accuracy with v₁ set to 0", without_v1, "≥", blind),
        estimate("share of W₂₁ along v*", share, "≥", along),
        estimate("accuracy on new tasks with only W₂₂ and v trained", held, "≥", enough),
    ]
    answer = (
        "With the weights that should read the label's direction erased, Adam's model scores "
        f"{gauges[0]}, where guessing scores 0.5."
    )
    return weighed(
        lambda found: graded((found >= [blind, along, enough]).all(), found[0] >= blind),
        np.stack([without_v1, share, held], 1),
        text=f"{answer} Of W₂₁, {share.mean():.0%} lies along v*. With only W₂₂ and v trained, "
        f"new tasks score {held.mean():.3f}.",
        answer=answer,
        measured={
            **summary("accuracy_without_v1", without_v1),
            **summary("share_along", share),
            **summary("few_accuracy_if_held", held),
        },
        gauges=gauges,
    )


def at_each_rate(runs: Runs, untuned: Runs) -> dict[float, str]:
    """B9's verdict with each one of Adam's rates in place of the tuned one."""
    in_its_place = swapped("training", ADAM, EACH_RATE)
    return {
        rate: B9.judge(*in_its_place(runs + own)).verdict
        for rate, own in untuned.by("rate").items()
    }
