"""Some choices of parameters beside one another, on one setting and the same seeds."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tfpaper import locations, markdown
from tfpaper.errors import ParameterError
from tfpaper.plans import choices, notebooks
from tfpaper.plans.choices import Choice
from tfpaper.plans.parameters import as_options, as_typed
from tfpaper.plans.plan import Planned
from tfpaper.report import exhibits, kernel, stamps, style
from tfpaper.report.estimates import Gauge, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.pins import pinned
from tfpaper.runs.progress import duration
from tfpaper.runs.recipe import recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.stored import StoredRuns

TOO_CLOSE = "too close to tell"


def _notify(message: str) -> None:
    print(locations.unnamed(message))


def _weights(run: Planned, record: Record) -> int | None:
    """How many a model has. Most published records lack them, so it is then made anew."""
    if not (weights := record.weights):
        with pinned(run.spec):
            weights = recipe_of(run.spec)(
                run.spec, StoredRuns(print).data(run.spec), "cpu"
            ).weights()
    return sum(array.size for array in weights.values()) or None


def _clear(difference: Gauge) -> bool:
    return difference.interval is not None and not difference.spans_threshold


class Comparison:
    """What `tfpaper.compare` found. As the last line of a cell, it shows itself whole.

    `answer` is the result in words, `scores` has a row for each choice and seed, `differences`
    one for each choice after the first, and `runs` are the runs, with the label `choice`.
    """

    def __init__(self, chapter: str, among: Sequence[Choice], command: str) -> None:
        self._choices, self._command, self._how = among, command, choices.compared(chapter)
        self._score, self._control = self._how["score"], self._how.get("control")
        self._words = self._how.get("name", self._score.replace("_", " "))
        self.runs = sum((kernel.gather(x.plan, _notify, x.runs) for x in among), Runs([]))
        self.scores = pd.DataFrame(row for choice in among for row in self._rows(choice))
        self._by_seed = self.scores.pivot(index="seed", columns="choice", values=self._score)
        first, *others = (choice.name for choice in among)
        paired = {name: (self._by_seed[name] - self._by_seed[first]).to_numpy() for name in others}
        self._gauges = {
            name: estimate(name, x, ">", 0) for name, x in paired.items() if np.isfinite(x).all()
        }
        entries = [gauge.entry() for gauge in self._gauges.values()]
        self.differences = pd.DataFrame(entries).rename(columns={"label": "choice"})
        self.answer = " ".join([*map(partial(self._sentence, first), others), *self._caveats()])

    def _rows(self, choice: Choice) -> Iterable[dict[str, Any]]:
        for run, record in self.runs.where(choice=choice.name).pairs:
            assert record is not None
            row = {"choice": choice.name, "seed": run.spec.seed, "run": record.key}
            steps = choice.last_step or run.spec.training_steps or record.step
            share = 1 if choice.last_step is None else steps / (run.spec.training_steps or steps)
            row |= {"steps": steps, "seconds": share * record.provenance["seconds"]}
            row[self._score] = self._read(record, self._score, choice.last_step)
            if self._control:
                row["control"] = self._read(record, self._control[1], None)
            yield row

    @staticmethod
    def _read(record: Record, what: str | float, step: int | None) -> float:
        if not isinstance(what, str):
            return what
        if record.status != "finished":
            return np.nan
        if what not in record.metrics:
            raise ParameterError(f"{what!r} is not among the metrics: {', '.join(record.metrics)}")
        earlier = record.provenance.get("earlier_steps", 0)
        return float(record.metrics[what] if step is None else record.reading(what, step - earlier))

    def _sentence(self, first: str, other: str) -> str:
        for name in (other, first):
            if failed := self._by_seed[name].isna().sum():
                return f"With {name}, {failed} of the {len(self._by_seed)} runs diverged."
        gauge, (before, after) = self._gauges[other], self._by_seed[[first, other]].mean()
        said = (
            f"With {other}, the {self._words} is {markdown.number(after)}, against "
            f"{markdown.number(before)} with {first}: a difference of {gauge}"
        )
        return f"{said}." if _clear(gauge) else f"{said}, which is {TOO_CLOSE}."

    def _caveats(self) -> Iterable[str]:
        if step := self._choices[0].last_step:
            yield f"A whole run takes too long, so this compares the first {step:,} steps alone."
        if self._choices[0].plan.profile == "quick":
            yield "These runs were cut down for speed, so their numbers mean nothing."

    def __str__(self) -> str:
        return self.answer

    def _curves(self, name: str) -> pd.DataFrame:
        curves = self.runs.curves(name).dropna()
        last = curves.choice.map({x.name: x.last_step or np.inf for x in self._choices})
        return curves[curves.step <= last]

    def figure(self) -> tuple[Figure, pd.DataFrame]:
        """The training curves and each seed's score, with all that they draw."""
        style.use()
        curve = self._how.get("curve", "batch_loss") if self.runs else ""
        figure, ((*left, right),) = style.panels(1, 1 + bool(curve), height=2.9)
        curves = self._curves(curve) if curve else pd.DataFrame({"choice": []})
        for place, (name, own) in enumerate(self.scores.groupby("choice", sort=False)):
            colour = style.COLOURS[place]
            right.plot([place] * len(own), own[self._score], "o", color=colour, label=name)
            if len(drawn := curves[curves.choice == name]):
                style.band(left[0], drawn, "step", curve, color=colour)
        if self._control:
            level = self.scores.groupby("choice", sort=False).control.mean()
            places = np.arange(len(level))
            right.hlines(
                level, places - 0.4, places + 0.4, label=self._control[0], **style.REFERENCE
            )
        right.set(xticks=[], ylabel=self._words, title="each seed, on held-out data")
        for ax in left:
            ax.set(xlabel="step", ylabel="training loss", title="training")
            ax.set_yscale("log" if (curves[curve] > 0).all() else "linear")
        style.legend(figure, columns=3)
        return figure, pd.concat([self.scores, curves])

    def table(self) -> pd.DataFrame:
        """A row for each choice: its mean score, its difference from the first, and its cost."""
        rows = []
        for name, own in self.scores.groupby("choice", sort=False):
            gauge, (run, record) = self._gauges.get(name), self.runs.where(choice=name).pairs[0]
            assert record is not None
            row = {"Choice": name, self._words.capitalize(): own[self._score].mean(skipna=False)}
            row["Difference"] = f"{gauge}{f', {TOO_CLOSE}' * (not _clear(gauge))}" if gauge else ""
            row |= {"Weights": _weights(run, record), "Steps": own.steps.max()}
            rows.append(row | {"Time of a run": duration(own.seconds.mean())})
        return pd.DataFrame(rows).dropna(axis="columns", how="all")

    def _ipython_display_(self) -> None:
        exhibits.show(
            markdown.prose(self.answer), "prose", name="answer", checked=False, plain=self.answer
        )
        plan = self._choices[-1].plan
        stamp, line = stamps.stamp(plan, self.runs, 0), stamps.line(plan, self.runs)
        show = partial(exhibits.exhibit, stamp=stamp, stamp_line=line, command=self._command)
        (figure, numbers), alt = self.figure(), "The training curves and the scores of each choice."
        style.plain_logarithms(figure)
        exhibits.picture(figure, alt)
        caption = (
            "**Each choice on the same seeds.** Bands run from the lowest seed to the highest. "
            + markdown.prose(choices.setting(self._choices[0].plan.chapter))
        )
        show("compared", self.runs, numbers, caption=caption, alt=alt, still="")
        caption = (
            "**Scores and costs.** A difference is from the first row, seed by seed, with its 95% "
            "interval in brackets. A published run was timed on another machine."
        )
        numbers = pd.concat([self.scores, self.differences])
        show("costs", self.runs, numbers, caption=caption, **exhibits.table_forms(self.table()))


def _as_alternative(value: Any) -> str:
    return (
        f"[{as_typed(value)}]" if isinstance(value, tuple) and len(value) > 1 else as_typed(value)
    )


def compare(
    chapter: str, /, vary: Mapping[str, Iterable[Any]] | None = None, **parameters: Any
) -> Comparison:
    """Train a chapter's representative setting on three seeds, under each of some choices.

    With `vary={"rate": [1e-3, 2e-3]}` those are the choices, and `parameters` hold for all. With
    `parameters` alone, the change is set beside the book's own runs.
    """
    chapter = notebooks.chapter_name(chapter, locations.book())
    among = choices.choices(chapter, parameters, vary or {})
    words = as_options({name: among[-1].plan.given[name] for name in parameters})
    for name in vary or {}:
        values = dict.fromkeys(x.plan.given[name] for x in among if x.name != choices.PUBLISHED)
        words += ["--vary", name, ",".join(map(_as_alternative, values))]
    return Comparison(chapter, among, shlex.join(["tfpaper", "compare", chapter, *words]))
