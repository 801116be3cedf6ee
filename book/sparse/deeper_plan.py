"""The paper's model with more parts: their parameters, their runs, and claims B7 to B9."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

import numpy as np

from tfpaper.arrays import Array
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned, labelled
from tfpaper.report.claims import UNSURE, Control, Finding, claim, graded, summary, weighed
from tfpaper.report.controls import altered, scores_of, swapped
from tfpaper.report.estimates import SHARE, estimate
from tfpaper.report.results import Runs

from .ladder import Rung

DESCENT, ADAM, UNTRAINED = "plain descent", "Adam", "none"
EACH_RATE = "Adam, untuned"
USUAL_RATES = (0.003, 0.01)  # of Adam
PAPERS, RESIDUAL, POSITIONS = "the paper's", "+ residual", "only W₂₂ and v"
# The seeds that judge B7 and B9. With a residual, a rare seed fails badly, so it needs many.
FRESH_SEEDS, RESIDUAL_SEEDS = range(200, 220), range(200, 350)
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
            RESIDUAL: {"residual": True},
            "+ layer norm": {"norm": True},
            f"{self.layers} full blocks": {"layers": self.layers, **block},
        }

    def _spec(self, seed: int, rung: str, training: str, n: int) -> Rung:
        common = {name: getattr(self, name) for name in ("d", "D", "sigma", "batch_size", "n_test")}
        parts = self.rungs() | {name: {"held": held} for name, held in HELD.items()}
        return Rung(
            seed=seed,
            n=n,
            rate={DESCENT: self.etas, ADAM: self.rates, UNTRAINED: (0,)}[training],
            optimiser="descent" if training == DESCENT else "adam",
            steps=1 if training == UNTRAINED else self.steps,
            few=self.few if n == self.n else 0,
            new_samples=self.new_samples if (rung, n) == (PAPERS, self.n) else 0,
            **common | BARE | parts[rung],
        )

    def _untuned(self, seed: int, rung: str, rate: float) -> Planned:
        changes = {"rate": rate, "new_samples": 0, "few": self.few * (rung in HELD)}
        spec = self._spec(seed, rung, ADAM, self.n).model_copy(update=changes)
        return Planned(spec, {"rung": rung, "training": EACH_RATE, "rate": rate})

    def _tuned(self, seed: int, rung: str, training: str, n: int) -> Planned:
        labels = {"rung": rung, "n": n, "training": training}
        return Planned(self._spec(seed, rung, training, n), labels)

    def _shown(self) -> Iterator[Planned]:
        settings = [
            *product(self.rungs(), [UNTRAINED], [self.n]),
            *product(HELD, [ADAM], [self.n]),
            *product(self.rungs(), [DESCENT, ADAM], sorted({*self.ns, self.n})),
        ]
        yield from (self._untuned(seed, PAPERS, x) for seed, x in product(self.seeds, self.rates))
        yield from (self._tuned(seed, *x) for seed, x in product(self.seeds, settings))

    def runs(self) -> Iterator[Planned]:
        """A rerun judges B7 and B9 on its own seeds."""
        yield from labelled(self._shown(), panel="shown")
        rerun = self.scale != "paper"
        fresh, many = (self.seeds,) * 2 if rerun else (FRESH_SEEDS, RESIDUAL_SEEDS)
        for rung in self.rungs():
            seeds = many if rung == RESIDUAL else fresh
            runs = (self._tuned(seed, rung, DESCENT, self.n) for seed in seeds)
            yield from labelled(runs, panel="judged")
        settings = product(fresh, (PAPERS, POSITIONS), USUAL_RATES)
        yield from labelled((self._untuned(*setting) for setting in settings), panel="judged")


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


def apart(runs: Runs) -> tuple[Runs, Runs]:
    """The evidence of B7: the other models, and the one with a residual, which has more seeds."""
    others = [rung for rung in runs.by("rung") if rung != RESIDUAL]
    return runs.where(rung=others) if runs else runs, runs.where(rung=RESIDUAL)


@claim(
    "Beyond the paper",
    "sparse-deeper-transfer",
    "A model that is trained by plain gradient descent still transfers to a new task when we add "
    "the other parts of a transformer, such as an MLP or a layer norm.",
    "with its body frozen, each model learns new tasks from a few examples to a mean accuracy of "
    "at least {enough} (partly: each but the full blocks)",
    controls={"new tasks on a wrong group": scored_as("wrong")},
)
def B7(others: Runs, residual: Runs, *, enough: float = 0.95) -> Finding:
    tables = [runs.by_seed("few_accuracy", "rung") for runs in (residual, others)]
    means, rows = np.hstack([x.mean(0) for x in tables]), [RESIDUAL, *others.named("rung")]
    gauges = [
        estimate("accuracy on new tasks", tables[1], "≥", enough, rows=rows[1:], within=SHARE),
        estimate("accuracy on new tasks with a residual", tables[0], "≥", enough, within=SHARE),
    ]

    def grade(first: Array, rest: Array) -> str:
        single = min(*first, *rest[:-1]) >= enough
        return graded(single and rest[-1] >= enough, single)

    worst, blocks = means[:-1].min(), means[-1]
    said = (
        f"We ask for an accuracy of {enough:g} on the new task, and the worst of the one-layer "
        f"models reaches {worst:.2f}."
    )
    whole = f"{said} The deeper model, which has all the parts, reaches {blocks:.2f}."
    return weighed(
        grade,
        *tables,
        text=f"On new tasks, a model with one added part scores at least {worst:.3f}, "
        f"and the model of full blocks scores {blocks:.3f}.",
        answer={
            "reproduced": whole,
            UNSURE: f"{whole} Its runs differ too much for us to say on which side of "
            f"{enough:g} it really lies.",
            "partly": f"{said} But the deeper model, which has all the parts, falls short at "
            f"{blocks:.2f}.",
            "not reproduced": whole,
        },
        measured={"few_accuracy": means, "seeds_with_a_residual": len(residual.seeds)},
        rows=rows,
        gauges=sorted(gauges, key=lambda gauge: gauge.value),
    )


@claim(
    "Beyond the paper",
    "sparse-deeper-transfer",
    "A model transfers to a new task less well if it was trained by the Adam optimiser than if it "
    "was trained by plain gradient descent.",
    "on the same new tasks, plain descent is ahead in every model (partly: on average); a mean "
    "lead below {margin} counts as none",
    controls=DULL,
)
def B8(runs: Runs, *, margin: float = 0.02) -> Finding:
    descent, adam, rows = scores(runs, DESCENT), scores(runs, ADAM), models(runs).named("rung")
    leads = descent - adam
    lead = estimate("mean lead of plain descent", leads.mean(1), ">", 0, margin=margin)
    closest = rows[leads.mean(0).argmin()]
    said = (
        f"Averaged over our models, the accuracy on the new task is "
        f"{descent.mean():.2f} after plain descent and {adam.mean():.2f} after Adam."
    )
    return weighed(
        lambda found: graded(found.min() > 0 and found.mean() >= margin, found.mean() >= margin),
        leads,
        text=f"On new tasks, the models average {descent.mean():.3f} after plain descent and "
        f"{adam.mean():.3f} after Adam, a lead of {lead}.",
        answer={
            "reproduced": f"{said} Plain descent is ahead in every one of them.",
            UNSURE: f"{said} We cannot be sure that plain descent is ahead in every one of them, "
            f"for in the model “{closest}” the two differ by {abs(leads.mean(0).min()):.3f}.",
            "partly": f"{said} But plain descent is not ahead in the model “{closest}”.",
            "not reproduced": f"{said} The claim needs plain descent to lead by {margin:g}.",
        },
        measured={
            **summary("lead", leads),
            "after_adam": adam.mean(0),
            "after_descent": descent.mean(0),
        },
        rows=rows,
        gauges=[lead, estimate("lead of plain descent", leads, ">", 0, rows=rows)],
    )


@claim(
    "Beyond the paper",
    "sparse-deeper-mechanism",
    "At its usual learning rates, the Adam optimiser stores the direction that decides the label "
    "in the attention weights, whereas the paper's proof has it in the value vector.",
    "at rates of 0.003 and 0.01, the paper's model has an accuracy of at least {blind} with v₁ set "
    "to 0, at least {along} of W₂₁'s squared length lies along v*, and with only W₂₂ and v trained "
    "it scores at least {enough} on new tasks (partly: the first of these)",
    controls={"plain descent": lambda adam, held, descent: (descent, held, descent)},
)
def B9(
    adam: Runs,
    held: Runs,
    descent: Runs,
    *,
    blind: float = 0.9,
    along: float = 0.75,
    enough: float = 0.95,
) -> Finding:
    without_v1, share = (_by_rate(adam, name) for name in ("accuracy_without_v1", "W21_along"))
    if_held, by_descent = _by_rate(held, "few_accuracy"), descent.mean("accuracy_without_v1")
    gauges = [
        estimate("accuracy with v₁ set to 0", without_v1, "≥", blind, within=SHARE),
        estimate("share of W₂₁ along v*", share, "≥", along, within=SHARE),
        estimate("accuracy on new tasks with only W₂₂ and v", if_held, "≥", enough, within=SHARE),
    ]
    erased = (
        "When we erase the part of the value vector that normally holds the direction, the "
        f"model's accuracy is {without_v1.mean(0).min():.2f}, and the claim needs {blind:g}."
    )
    further = (
        "Two further checks ask whether one block of the attention weights holds the direction, "
        "and whether the model transfers well without such blocks."
    )
    answer = {
        "reproduced": f"{erased} {further} Both pass.",
        UNSURE: f"{erased} {further} We cannot be sure that both pass.",
        "partly": f"{erased} {further} At least one of them fails.",
        "not reproduced": erased,
        "inconclusive": f"We cannot tell yet. The model should keep an accuracy of {blind:g} when "
        "we erase the part of the value vector that normally holds the direction, and "
        f"{(without_v1 >= blind).sum()} of our {without_v1.size} runs do. But the test that we "
        f"planned uses their mean, and the worst run scores only {without_v1.min():.2f}. So we "
        f"cannot be sure that the mean reaches {blind:g}.",
    }
    return weighed(
        lambda first, second, third: graded(
            first.min() >= blind and second.min() >= along and third.min() >= enough,
            first.min() >= blind,
        ),
        without_v1,
        share,
        if_held,
        text=f"With v₁ set to 0, the accuracy is {gauges[0]} at the worse of Adam's two "
        f"rates, and {by_descent:.2f} after plain descent. Guessing scores 0.5. Of the squared "
        f"length of W₂₁, {share.mean():.0%} lies along v*. With only W₂₂ and v trained, new tasks "
        f"score {if_held.mean():.3f}.",
        answer=answer,
        measured={
            **summary("accuracy_without_v1", without_v1),
            **summary("share_along", share),
            **summary("few_accuracy_if_held", if_held),
        },
        rows=held.named("rate"),
        gauges=gauges,
    )


def _by_rate(runs: Runs, metric: str) -> Array:
    """(seeds, rates), with one column for runs whose rate was tuned."""
    return runs.by_seed(metric).reshape(len(runs.seeds), -1)
