"""Deeper models on group-sparse data: their parameters, their runs, and claims B7 to B9."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

import numpy as np

from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import Finding, Gauge, claim, graded, summary, weighed
from tfpaper.report.results import Runs

from .ladder import Rung

PAPERS = "one layer"
NO_TRAINING = {"the untrained models": lambda trained, untrained: (untrained, untrained)}


class DeeperPlan(Plan):
    """Each rung by Adam at each size and rate, by plain descent at one size, and untrained."""

    quick = {
        "ns": [500],
        "rates": [0.01],
        "etas": [0.01],
        "steps": 20,
        "new_samples": 5,
        "seeds": [0],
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
    new_samples: Count
    n_test: Count
    seeds: Seeds

    def rungs(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each model's name and parts. It keeps those of the one before."""
        parts: dict[str, Any] = {"layers": 1, "mlp": False, "residual": False, "norm": False}
        yield PAPERS, parts
        additions: dict[str, dict[str, Any]] = {
            f"{self.layers} layers": {"layers": self.layers},
            "+ MLP": {"mlp": True},
            "+ residual": {"residual": True},
            "+ layer norm": {"norm": True},
        }
        for name, added in additions.items():
            parts = parts | added
            yield name, parts

    def runs(self) -> Iterator[Planned]:
        common = {name: getattr(self, name) for name in ("d", "D", "sigma", "batch_size", "n_test")}
        settings = [
            *product(["Adam"], sorted({*self.ns, self.n}), self.rates),
            *product(["plain descent"], [self.n], self.etas),
            ("none", self.n, 0.0),
        ]
        for (rung, parts), (training, n, rate), seed in product(self.rungs(), settings, self.seeds):
            spec = Rung(
                seed=seed,
                n=n,
                rate=rate,
                optimiser="descent" if training == "plain descent" else "adam",
                steps=self.steps if rate else 1,
                new_samples=self.new_samples if n == self.n else 0,
                **common | parts,
            )
            yield Planned(spec, {"rung": rung, "n": n, "training": training})


def tuned(runs: Runs) -> Runs:
    """For each setting and seed, the run whose rate did best on the validation data."""
    best: dict[tuple[str, int], Any] = {}
    for run, record in runs.finished():
        setting, score = (repr(run.labels), run.spec.seed), record.metrics["validation_accuracy"]
        if setting not in best or score > best[setting][1].metrics["validation_accuracy"]:
            best[setting] = run, record
    return Runs([*best.values(), *(pair for pair in runs.pairs if pair[1] is None)])


def _on_every_rung(
    metric: str, label: str, trained: Runs, untrained: Runs, enough: float, partly: float
) -> Finding:
    own, control = (runs.by_seed(metric, "rung") for runs in (trained, untrained))
    lowest = list(trained.by("rung"))[own.mean(0).argmin()]
    found = weighed(
        lambda values: graded(values.min() >= enough, values.min() >= partly),
        own,
        text=f"The {label} is lowest for the model “{lowest}”, at {number(own.mean(0).min())}. "
        f"With no training before, it is {number(control.mean(0).max())} at best.",
        measured=summary(metric, own) | {"untrained": control.mean(0)},
        rows=trained.named("rung"),
        gauges=[Gauge(label, own.mean(0), "≥", enough, partly)],
    )
    if own.mean(0)[0] < enough:
        found = found.noting("one layer misses it too")
    if passing := (control.mean(0) >= enough).sum():
        found = found.noting(f"{passing} of the {control.shape[1]} models pass with no pretraining")
    return found


@claim(
    "Beyond the paper",
    "sparse-deeper-maps",
    "Attention still selects the group in deeper models.",
    "in each model trained by Adam, some layer gives group j* a mean attention of at least "
    "{enough} (partly: at least {times}/D)",
    controls=NO_TRAINING,
)
def B7(trained: Runs, untrained: Runs, *, enough: float = 0.5, times: float = 2) -> Finding:
    partly = times / trained.spec.D
    return _on_every_rung("attention", "attention on j*", trained, untrained, enough, partly)


@claim(
    "Beyond the paper",
    "sparse-deeper-examples",
    "Deeper models need no more examples than one layer does.",
    "at every n, each model's test accuracy is within {within} of one layer's "
    "(partly: at the largest n)",
    controls=NO_TRAINING,
)
def B8(trained: Runs, untrained: Runs, *, within: float = 0.02) -> Finding:
    accuracy = trained.by_seed("test_accuracy", "rung", "n")
    lag = accuracy[:, :1] - accuracy[:, 1:]  # (seeds, deeper rungs, n)

    def grade(behind: Array) -> str:
        return graded(behind.max() <= within, behind[:, -1].max() <= within)

    rung, size = np.unravel_index(lag.mean(0).argmax(), lag.shape[1:])
    return weighed(
        grade,
        lag,
        text=f"At worst, a deeper model's accuracy differs from one layer's by "
        f"{-lag.mean(0).max():+.3f}: that of “{list(trained.by('rung'))[rung + 1]}” at "
        f"n = {list(trained.by('n'))[size]:,}.",
        measured={
            "one_layer": accuracy.mean(0)[0],
            "largest_lag": lag.mean(0).max(0),
            "untrained": untrained.mean("test_accuracy"),
        },
        rows=trained.named("n"),
        gauges=[Gauge("largest lag at each n", lag.mean(0).max(0), "≤", within)],
    )


@claim(
    "Beyond the paper",
    "sparse-deeper-transfer",
    "Transfer to a new task survives in deeper models.",
    "after Adam, each model's test accuracy on the new task is at least {enough} "
    "(partly: at least {partly})",
    controls=NO_TRAINING,
)
def B9(trained: Runs, untrained: Runs, *, enough: float = 0.99, partly: float = 0.95) -> Finding:
    label = "accuracy on the new task"
    return _on_every_rung("new_accuracy", label, trained, untrained, enough, partly)
