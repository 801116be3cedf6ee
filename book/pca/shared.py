"""What the chapters on the PCA paper's experiments share.

That is their settings, tuning and controls, and the claims on dimension, which three of them judge.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.stats import rankdata, spearmanr

from tfpaper import plans, plugins
from tfpaper.arrays import Array
from tfpaper.errors import ParameterError
from tfpaper.markdown import number
from tfpaper.plans.parameters import Count, ImportPath, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned, labelled
from tfpaper.report import style
from tfpaper.report.claims import (
    Claim,
    Control,
    Finding,
    Gauge,
    claim,
    graded,
    not_tested,
    summary,
    weighed,
)
from tfpaper.report.controls import altered, scores_of
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .supervised import RATE_FOR_RANKS, Distribution, Supervised

# The paper's Table 2, by N: the learning rate, and the steps for eigenvalues and eigenvectors.
TABLE_2 = {5: (1e-3, 20_000, 20_000), 10: (5e-3, 20_000, 20_000), 20: (5e-3, 20_000, 60_000)}
ELSEWHERE = (1e-3, 20_000, 20_000)  # any other N, and the rate for several eigenvectors
READINGS: dict[str, dict[str, Any]] = {
    "ours": {},
    "literal": {"centre": False, "attention": "relu-mean"},
}
ALL_READINGS: dict[str, dict[str, Any]] = READINGS | {
    "lower-rate": {"rate": ELSEWHERE[0]},
    "unscaled": {"rate": ELSEWHERE[0], "distribution": "unscaled"},
}
RATES = (1e-4, 3e-4, 1e-3, 5e-3)  # among which a rate is tuned
LARGE = {"layers": 12, "heads": 8, "width": 256}
LARGE_RATE = 1e-4

TREND = 0.8  # the rank correlation that makes a trend
RISING = f"Spearman's coefficient is at least {TREND} (partly: the last value is above the first)"
FALLING = f"Spearman's coefficient is at most −{TREND} (partly: the last value is below the first)"

Samples = Annotated[int, whole(2)]
Attention = Literal["relu", "relu-mean", "softmax"]

MODEL = {"label": "transformer", "color": style.BLUE, "marker": "o"}
PUBLISHED: dict[str, Any] = {"label": "published", "color": "0.6", "marker": "x"}
TUNED: dict[str, Any] = {"label": "at a tuned rate", "color": "0.1", "marker": "*", "ms": 8}
ERROR_LINES: dict[str, dict[str, Any]] = {
    "error": MODEL,
    "constant/error": {"label": "best constant", "color": style.GREY, "linestyle": ":"},
    "trace/error": {"label": "best multiple of the trace", "color": style.ORANGE, "ls": "--"},
}
COSINE_LINES: dict[str, dict[str, Any]] = {
    "cosine": {**MODEL, "label": "transformer, signed"},
    "abs_cosine": {"label": "transformer, |cos|", "color": style.SKY, "marker": "s"},
    "constant/cosine": {"label": "best constant, signed", "color": style.GREY, "linestyle": ":"},
    "longest/abs_cosine": {"label": "longest sample, |cos|", "color": style.ORANGE, "ls": "--"},
    "power4/abs_cosine": {"label": "4 power steps, |cos|", "color": style.GREEN, "ls": "-."},
}


class Training(Plan):
    """What the experiments share: the model, the data and the optimiser."""

    quick = {"steps": 30, "n_test": 128, "seeds": [0]}

    panels: tuple[str, ...]
    layers: Count
    heads: Count
    width: Count
    layer_norm: bool
    model: Literal["gpt2"] | ImportPath
    distribution: Distribution
    loss: Literal["paper"] | ImportPath
    optimiser: Literal["adam"] | ImportPath
    start: str
    centre: bool
    steps: Count | None
    rate: Positive | None
    batch_size: Count
    n_test: Count
    seeds: Seeds

    def check(self) -> None:
        self.first_weights = None
        if self.start != "random":
            if (stored := plans.spec_of(self.start)).kind != Supervised.kind:
                raise ParameterError(f"start must be random, or a key like {Supervised.kind}-…")
            self.first_weights = stored.model_dump()
        list(self.runs())

    def spec(self, target: str, N: int, D: int, k: int, seed: int, **changes: Any) -> Supervised:
        """One run. `changes` take the place of the chapter's own settings."""
        rate, value_steps, vector_steps = TABLE_2.get(N, ELSEWHERE)
        vectors = target == "eigenvectors"
        shared = "layers", "heads", "width", "layer_norm", "centre", "batch_size", "n_test"
        paths = "model", "distribution", "loss", "optimiser"
        own = {name: changes.get(name, getattr(self, name)) for name in paths}
        settings = {
            **{name: getattr(self, name) for name in shared},
            **own,
            "labels_over_D": own["distribution"] == "unscaled" and not vectors,
            "start": self.first_weights,
            "attention": getattr(self, "attention", "relu"),
            "code": plugins.fingerprint(*own.values()),
            "steps": self.steps or (vector_steps if vectors else value_steps),
            "rate": self.rate or (ELSEWHERE[0] if vectors and k > 1 else rate),
            **changes,
        }
        spec = Supervised.model_validate(
            {"target": target, "N": N, "D": D, "k": k, "seed": seed, **settings}
        )
        return spec.checked()

    def by_rank(self, N: int, D: int, k: int, seed: int) -> Supervised:
        """The model of many eigenvalues, which Figure 2 scores by rank and Figure 4 on images."""
        rate = self.rate or (TABLE_2[N][0] if N in TABLE_2 else RATE_FOR_RANKS)
        return self.spec("eigenvalues", N, D, k, seed, rate=rate)

    def over(
        self, panel: str, label: str, values: Iterable[Any], make: Callable[[Any, int], Supervised]
    ) -> Iterator[Planned]:
        """A panel's runs, one for each value and seed, if the panel was asked for."""
        if panel in self.panels:
            for value, (seed, optional) in product(values, self.each_seed().items()):
                yield Planned(make(value, seed), {"panel": panel, label: value}, optional)

    def by_dimension(
        self, panel: str, target: str, N: int, dims: Several[Count], **changes: Any
    ) -> Iterator[Planned]:
        """The top eigenvalue or eigenvector, as D grows."""
        return self.over(
            panel, "D", dims, lambda D, seed: self.spec(target, N, D, 1, seed, **changes)
        )

    def by_depth(
        self,
        panel: str,
        target: str,
        shape: tuple[int, int, int],
        depths: Several[Count],
        **changes: Any,
    ) -> Iterator[Planned]:
        """One task (N, D, k), as layers are added."""
        return self.over(
            panel,
            "layers",
            depths,
            lambda layers, seed: self.spec(target, *shape, seed, layers=layers, **changes),
        )

    def by_count(
        self, panel: str, N: int, D: int, ks: Several[Count], **changes: Any
    ) -> Iterator[Planned]:
        """More and more eigenvectors, all at one rate so that they can be compared."""
        changes = {"rate": self.rate or ELSEWHERE[0], **changes}
        return self.over(
            panel, "k", ks, lambda k, seed: self.spec("eigenvectors", N, D, k, seed, **changes)
        )

    def large_model(self) -> dict[str, Any]:
        """The changes that make the paper's 12-layer model."""
        precision = getattr(self, "large_precision", "bfloat16")
        tuned = {"precision": precision} if self.model == "gpt2" else {}
        return {**LARGE, "rate": self.rate or LARGE_RATE, **tuned}

    def sizes(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """The small model and the 12-layer one: the changes that make each, and its labels.

        Stored runs of the large one must not hide a model whose size the reader has set.
        """
        asked = getattr(self, "large", False)
        if not asked:
            yield {}, {"reduced": True, "optional": False}
        if asked or not {*LARGE, "start"} & self.changed.keys():
            yield self.large_model(), {"reduced": False, "optional": not asked}

    def at_each_rate(self, runs: Iterable[Planned], panel: str) -> Iterator[Planned]:
        """The same runs at each rate that tuning may try, so far as those are stored."""
        for run, rate in product(runs, () if self.rate else RATES):
            spec = run.spec.model_copy(update={"rate": rate})
            labels = run.labels | {"panel": panel, "rate": rate}
            yield Planned(spec, labels, optional=True, spare=True)

    def other_readings(self, target: str, N: int, dims: Several[Count]) -> Iterator[Planned]:
        """The dimension panel under the other readings, so far as those runs are stored."""
        for reading, changes in ALL_READINGS.items():
            if changes and not self.first_weights:
                runs = self.by_dimension("dimension", target, N, dims, **changes)
                yield from labelled(runs, optional=True, panel="readings", reading=reading)


def at_one_size(runs: Runs) -> Runs:
    """The large model's runs once it has every setting, and until then the small model's."""
    small, large = runs.where(reduced=True), runs.where(reduced=False)
    wanted = [run.labels | {"reduced": False} for run, _ in small.pairs]
    return large if all(large.where(**labels).pairs for labels in wanted) else small


def small_beside_large(runs: Runs) -> Runs:
    """The small model's runs, if the large one is shown. They then stand in for nothing."""
    small = [] if at_one_size(runs).reduced else runs.where(reduced=True).pairs
    return Runs([(replace(run, labels=run.labels | {"reduced": False}), r) for run, r in small])


def late_loss(record: Record) -> float:
    """The mean training loss of the last 1,000 steps, by which a rate is judged."""
    steps, losses = record.curve("batch_loss")
    return losses[steps > steps[-1] - 1000].mean() if record.status == "finished" else np.inf


def _setting(run: Planned) -> str:
    return ", ".join(f"{k} = {v}" for k, v in run.labels.items() if k not in ("panel", "rate"))


def rates_tried(tried: Runs) -> pd.DataFrame:
    """The first seed's late loss at each rate, and the best rate once its neighbours are in."""
    rows: dict[str, dict[Any, float]] = defaultdict(dict)
    for run, record in tried.where(seed=0).pairs:
        rows[_setting(run)][run.labels["rate"]] = late_loss(record) if record else np.nan
    for losses in rows.values():
        best = RATES.index(min(losses, key=losses.__getitem__))
        if set(RATES[max(best - 1, 0) : best + 2]) <= losses.keys():
            losses["Chosen"] = RATES[best]
    return pd.DataFrame(rows, index=[*RATES, "Chosen"]).T.rename_axis("Setting")


def tuned(tried: Runs) -> Runs:
    """The runs at the chosen rate, in each setting that has one."""
    chosen = rates_tried(tried).Chosen
    return Runs([(p, r) for p, r in tried.pairs if chosen.get(_setting(p)) == p.labels["rate"]])


def scored_by(*controls: str) -> Control:
    """A control's scores in place of the model's. One that has no sign is excused from it."""

    def changes(record: Record) -> dict[str, Any]:
        metrics = dict(record.metrics)
        for metric, value in scores_of(record, *controls):  # a signed cosine comes last
            metrics[metric] = metrics[metric.removeprefix("abs_")] = value
        loss = metrics["error"] if "error" in metrics else 1 - metrics["cosine"]
        return {"metrics": metrics | {"test_loss": loss}}

    return altered(changes)


def _on_the_first_batch(record: Record) -> dict[str, Any]:
    loss = record.first_losses[0]
    return {"metrics": record.metrics | {"test_loss": loss, "error": loss, "cosine": 1 - loss}}


CONSTANT = {"the best constant": scored_by("constant")}
FOR_VALUES = CONSTANT | {"the trace": scored_by("trace")}
FOR_VECTORS = CONSTANT | {"the unsigned longest sample": scored_by("longest")}
UNTRAINED = {"the models before any step": altered(_on_the_first_batch)}


@cache
def _against_order(ranks: tuple[float, ...]) -> float:
    return round(float(spearmanr(ranks, range(len(ranks))).statistic), 6)


def spearman(values: Array) -> float:
    """The rank correlation of values with their order, or 0 if all are equal."""
    return _against_order(tuple(rankdata(values))) if np.ptp(values) else 0.0


def trend(runs: Runs, label: str, metric: str, direction: int) -> Finding:
    """Whether a metric rises with a label (direction 1) or falls (direction -1)."""
    sizes, table = sorted(runs.by(label)), runs.rising(label).by_seed(metric, label)
    if len(sizes) < 3:
        return not_tested(f"a trend needs three values of {label}")
    rho = spearman(table.mean(0))
    return weighed(
        lambda x: graded(direction * spearman(x) >= TREND, direction * (x[-1] - x[0]) > 0),
        table,
        text=f"The {metric} is {number(table.mean(0)[0])} at {label} = {sizes[0]} and "
        f"{number(table.mean(0)[-1])} at {sizes[-1]}, with a rank correlation of {number(rho)}.",
        measured={**summary(metric, table), "spearman": rho},
        rows=runs.rising(label).named(label),
        gauges=[Gauge("rank correlation", rho, "≥" if direction > 0 else "≤", TREND * direction)],
    )


@claim(
    "Figure 2", "pca-figure-2", "The eigenvalue error grows with D.", RISING, controls=FOR_VALUES
)
def P3(runs: Runs) -> Finding:
    return trend(runs, "D", "error", 1)


@claim(
    "Figure 3",
    "pca-figure-3",
    "The signed cosine of the top eigenvector falls as D grows.",
    FALLING,
    controls=FOR_VECTORS,
)
def P5(runs: Runs) -> Finding:
    return trend(runs, "D", "cosine", -1)


@claim(
    "Figure 3",
    "pca-figure-3",
    "The signed cosine is near 1 when D is small.",
    "it is at least {enough} at D = 5 (partly: at least {partly})",
    success=True,
    controls=FOR_VECTORS,
)
def P6(at_five: Runs, *, enough: float = 0.95, partly: float = 0.9) -> Finding:
    signed = at_five.by_seed("cosine")
    unsigned, longest = at_five.mean("abs_cosine"), at_five.mean("longest/abs_cosine")
    found = weighed(
        lambda cosine: graded(cosine >= enough, cosine >= partly),
        signed,
        text=f"At D = 5 the signed cosine is {number(signed.mean())}, and {number(unsigned)} if "
        "the sign is ignored.",
        measured={**summary("cosine", signed), "abs_cosine": unsigned, "longest_sample": longest},
        gauges=[Gauge("signed cosine", signed.mean(), "≥", enough, partly)],
    )
    if signed.mean() < partly <= unsigned:
        return found.noting(f"without the sign, the cosine is {unsigned:.2f}")
    return found


def _spans(runs: Runs, sizes: Iterable[int]) -> bool:
    """Whether runs have the smallest and the largest of these D, and if there is one, a third."""
    wanted, own = set(sizes), set(runs.complete().by("D"))
    return {min(wanted), max(wanted)} <= own and len(own) >= min(3, len(wanted))


def under_readings(judged: Claim, sizes: Iterable[int], others: Runs) -> dict[str, Finding]:
    """A claim's finding under each reading of the paper that has been run across these D."""
    return {
        name: judged(runs) for name, runs in others.by("reading").items() if _spans(runs, sizes)
    }


def outcome(found: Finding) -> str:
    """A verdict, and the way that it leans if it is inconclusive."""
    leanings = [note for note in found.notes if note.startswith("leans")]
    return " and ".join([found.verdict, *leanings])


def in_words(found: Finding) -> str:
    """The `outcome`, with a warning if it rests on a single seed."""
    return outcome(found) + (", on one seed" if found.measured.get("seeds") == 1 else "")


def dissent(
    judged: Claim, runs: Runs, others: Runs, best: Runs
) -> Callable[[Finding], Iterator[str]]:
    """The notes for a finding, where other readings or the `best` rates give another outcome."""

    def notes(ours: Finding) -> Iterator[str]:
        readings = under_readings(judged, runs.by("D"), others)
        findings = {f"the {name} reading gives": found for name, found in readings.items()}
        if not findings:
            yield "tested under our reading alone"
        if best.by("D").keys() == runs.by("D").keys():
            findings["tuned rates give"] = judged(best)
        for source, found in findings.items():
            if outcome(found) != outcome(ours):
                yield f"{source}: {in_words(found)}"

    return notes


def cosine_axis(ax: Axes) -> None:
    """Let the vertical axis cover 0 to 1, and any cosine below 0."""
    ax.update_datalim([(0, 0), (0, 1)], updatex=False)
    ax.autoscale(axis="y")
    ax.set_ylabel("cosine")


def with_controls(
    ax: Axes, table: pd.DataFrame, x: str, published: pd.DataFrame, best: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Draw a model and its controls against x, and return all that is drawn.

    Beside them go the book's own model if this is a rerun, and the model at its `best` rates.
    """
    if table.empty:
        style.blank(ax)
        return table
    lines = ERROR_LINES if "error" in table else COSINE_LINES
    parts = [table.assign(model="this page")]
    for other, line in ((published, PUBLISHED), (best, TUNED)):
        if other is not None and not other.empty:
            style.band(ax, other, x, next(iter(lines)), **line)
            parts.append(other.assign(model=line["label"]))
    for metric, line in lines.items():
        style.band(ax, table, x, metric, **line)
    style.ticks_at(ax, table[x])
    if lines is ERROR_LINES:
        ax.set(yscale="log", ylabel="relative squared error")
    else:
        cosine_axis(ax)
    return pd.concat(parts).filter(["run", "model", "panel", "data", "rate", "seed", x, *lines])
