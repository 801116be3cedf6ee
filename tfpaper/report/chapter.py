"""A chapter's side of the book: it shows figures, tables and verdicts.

Each is an ordinary output, so a chapter writes no file and runs in any folder.
"""

import time
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from tfpaper import locations, markdown, plans
from tfpaper._engine import entries
from tfpaper.errors import ParameterError
from tfpaper.plans import choices, costs
from tfpaper.plans.parameters import as_typed
from tfpaper.report import (
    diagrams,
    exhibits,
    interactive,
    kernel,
    prose,
    stamps,
    style,
    verdicts,
)
from tfpaper.report.claims import Claim, Finding
from tfpaper.report.results import Runs
from tfpaper.runs import gpus, importing, sources
from tfpaper.runs.progress import duration
from tfpaper.runs.record import Record
from tfpaper.runs.stored import StoredRuns


def _changed(what: str) -> ParameterError:
    return ParameterError(
        f"{what} changed after the cells above were run. "
        "Run them again, from the one after the parameters."
    )


class Chapter:
    """Validates a notebook's parameters. `plan` holds them, in their proper types.

    `figures` holds each Matplotlib figure that has been shown, by its anchor, and `findings` what
    each claim found, by its id.
    """

    def __init__(self, name: str, namespace: MutableMapping[str, Any]) -> None:
        self.name, self.plan = name, kernel.read_plan(name, namespace)
        self._namespace, self.figures = namespace, dict[str, Figure]()
        self.findings: dict[str, Finding] = {}
        self._given: list[Record] = []  # the records behind the present parameters and code
        self._outdated: dict[int, Record] = {}  # and those behind earlier ones, by identity
        self._begin()

    def _values(self) -> dict[str, str]:
        """What the results depend on: the parameters, and the code behind the plan."""
        values = {name: repr(self._namespace.get(name)) for name in self.plan.rules()}
        return values | {"the code": sources.fingerprint(type(self.plan).__module__)}

    @property
    def module(self) -> ModuleType:
        """The file beside the notebook that holds its plan and its claims, as it is now."""
        return plans.module(self.name)

    @property
    def device(self) -> str:
        """Where a chapter's own short loops compute: on the CPU, unless another is asked for."""
        return gpus.devices("cpu" if self.plan.device == "auto" else self.plan.device)[0]

    def _begin(self) -> None:
        self._seen = self._values()
        if self.plan.device in ("cuda", "mps"):
            gpus.devices(self.plan.device)
        self._since = time.perf_counter()
        self._is_the_book = self.plan.as_published and self.plan.profile == "paper"
        style.use()
        kernel.show_figures_inline()
        if self.plan.changed:
            rows = [
                [markdown.code(text) for text in (key, *map(as_typed, values))]
                for key, values in self.plan.changed.items()
            ]
            changes = markdown.table(["Parameter", "In the book", "Here"], rows)
            self.note("This is a rerun with other parameters", changes, top=True)
        if self.plan.edited_files:
            files = markdown.listing(map(markdown.code, self.plan.edited_files))
            text = f"The code in {files} differs from the published book's."
            self.note("This copy has been edited", text, top=True)
        if self.plan.profile == "quick":
            text = "Steps and sizes are cut down, so its numbers say nothing about the paper."
            self.note("This is a quick build", text, top=True)
        if not self._is_the_book and prose.published(self.name):
            self.note("Read the prose with care", prose.RERUN, top=True)

    def runs(self) -> Runs:
        """The chapter's runs. Those that are not stored are trained now."""
        if self._values() != self._seen:
            earlier, self.plan = self.plan, kernel.read_plan(self.name, self._namespace)
            for name in [name for name, value in self._namespace.items() if value is earlier]:
                self._namespace[name] = self.plan  # as after `plan = chapter.plan`
            self._outdated |= {id(record): record for record in self._given}
            self._begin()
        notices: list[str] = []
        runs = kernel.gather(self.plan, notices.append)
        self._given += runs.records
        for notice in notices:
            self.note("A stored run was passed over", markdown.block(locations.unnamed(notice)))
        if runs.missing and self._is_the_book:
            self._is_the_book = False
            self.note("Read the prose with care", prose.RERUN, top=True)
        self._since = time.perf_counter()
        return runs

    def _check_current(self, *evidence: Any) -> None:
        """Refuse to show what was computed before the parameters or the code last changed."""
        changed = [name for name, value in self._values().items() if value != self._seen.get(name)]
        if changed or any(id(record) in self._outdated for record in Runs.among(evidence).records):
            raise _changed(markdown.listing(changed or ["a parameter or the code"]))

    def published(self) -> Runs:
        """The book's own runs, for a rerun to draw beside its own. In the book itself, none."""
        return kernel.as_published(self.name) if self.plan.changed else Runs([])

    def say(self, text: str) -> None:
        """Show a paragraph with computed numbers in it."""
        self._check_current()
        exhibits.show(text, "text")

    def suggest(self, question: str, **changes: Any) -> None:
        """Show a question, the `compare` command that answers it, and what that costs."""
        book = StoredRuns(print, cache=False)
        among = choices.choices(self.name, changes, {}, published=True)
        specs = [run.spec for choice in among for run in choice.runs]
        seconds = costs.seconds([x for x in specs if x.key not in book.published], book)
        command = markdown.block(costs.comparing(self.name, changes), "bash")
        cost = f"Its training takes about {duration(sum(seconds.values()))} on one core."
        cost = cost if seconds else "Its runs come with the book, so nothing has to be trained."
        exhibits.show(f"{question}\n\n{command}\n\n{cost}", "text")

    def prose(self, **verdicts: str) -> Callable[[Callable[[], str]], None]:
        """Decorate a function that returns a passage on the published runs, and show it.

        A plain build fails if an `assert` in it does, or if a claim that is named here has another
        verdict. Any other run shows the published text. A passage named `answer` opens the page.
        """

        def show(write: Callable[[], str]) -> None:
            name = write.__name__
            if self._is_the_book:
                exhibits.show(
                    prose.checked(write, verdicts, self.findings), "prose", name=name, checked=True
                )
            elif text := prose.published(self.name).get(name):
                exhibits.show(text, "prose", name=name, checked=False)

        return show

    def note(self, title: str, text: str, *, top: bool = False) -> None:
        """Show a box that the reader must not miss. With `top`, it opens the page."""
        exhibits.show(f"**{title}.**\n\n{text}", "note", title=title, text=text, top=top)

    def diagram(self, *steps: str, caption: str) -> None:
        """Show the steps of `report.diagrams` as a diagram."""
        exhibits.drawing(diagrams.STYLE + diagrams.flow(*steps))
        exhibits.show(caption, "diagram")

    def figure(
        self,
        anchor: str,
        runs: Runs | None = None,
        *,
        caption: str,
        alt: str,
        live: Callable[[], str] | None = None,
    ) -> Callable[[Callable[[], tuple[Figure, pd.DataFrame]]], None]:
        """Decorate a function that returns a figure and a table of all that it draws. Show both.

        On a screen, the HTML that `live` returns takes the figure's place.
        """

        def show(draw: Callable[[], tuple[Figure, pd.DataFrame]]) -> None:
            if self._ready(anchor, runs, caption):
                with self._computing(anchor):
                    self.figures[anchor], numbers = draw()
                    style.plain_logarithms(self.figures[anchor])
                    exhibits.picture(self.figures[anchor], alt, live() if live else None)
                still = "a still picture" if live else ""
                self._exhibit(anchor, runs, caption, numbers, alt=alt, still=still)

        return show

    def slider(
        self, anchor: str, runs: Runs | None = None, *, name: str, caption: str, alt: str
    ) -> Callable[[Callable[[], tuple[interactive.Frames, pd.DataFrame]]], None]:
        """Decorate a function that returns frames and their numbers, and show a slider."""

        def show(draw: Callable[[], tuple[interactive.Frames, pd.DataFrame]]) -> None:
            if self._ready(anchor, runs, caption):
                with self._computing(anchor):
                    frames, numbers = draw()
                    slider, self.figures[anchor] = interactive.slider(frames, name, alt)
                exhibits.picture(self.figures[anchor], alt, slider)
                self._exhibit(anchor, runs, caption, numbers, alt=alt, still="the last frame")

        return show

    def table(
        self, anchor: str, runs: Runs | None = None, *, caption: str
    ) -> Callable[[Callable[[], pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]]], None]:
        """Decorate a function that returns a table, and show it.

        If its cells are formatted text, return the plain numbers too, for the download.
        """

        def show(make: Callable[[], pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]]) -> None:
            if self._ready(anchor, runs, caption):
                with self._computing(anchor):
                    made = make()
                frame, numbers = made if isinstance(made, tuple) else (made, made)
                self._exhibit(anchor, runs, caption, numbers, **exhibits.table_forms(frame))

        return show

    @contextmanager
    def _computing(self, what: str) -> Iterator[None]:
        """In a rerun, extreme settings can leave only zeros or infinities to work with."""
        try:
            yield
        except (ArithmeticError, IndexError, ValueError) as error:
            if not self.plan.changed or isinstance(error, ParameterError):
                raise
            changes = (f"{k} = {as_typed(v)}" for k, (_, v) in self.plan.changed.items())
            raise ParameterError(
                f"{what} cannot be computed with {markdown.listing(changes)}. The results may "
                f"have overflowed or fallen to 0, so try milder values. ({error!r})"
            ) from error

    def _ready(self, anchor: str, runs: Runs | None, caption: str) -> bool:
        """Say which runs are missing or diverged, and whether any is left to draw."""
        self._check_current(runs)
        if runs is None:
            return True
        if runs.missing:
            total = len({run.spec.key for run, _ in runs.pairs})
            text = f"Runs not published yet: {runs.missing} of the {total} here. To train them:"
            command = markdown.block(f"tfpaper train {self.name}", "bash")
            self.note("Not yet run", f"{text}\n\n{command}")
        if runs.diverged:
            rows = [[f"`{r.key}`", str(r.spec["seed"]), f"{r.step:,}"] for r in runs.diverged]
            text = "The loss of these runs stopped being finite, so they have no final result."
            self.note("Diverged", f"{text}\n\n{markdown.table(['Run', 'Seed', 'Step'], rows)}")
        if not runs:
            absent = "It has not been run." if self.plan.as_published else "This rerun has none."
            why = "No finished run to show." if runs.pairs else absent
            exhibits.show(f"{caption} *{why}*", "empty", anchor=anchor)
        return bool(runs)

    def _exhibit(
        self, anchor: str, runs: Runs | None, caption: str, numbers: pd.DataFrame, **parts: str
    ) -> None:
        seconds, self._since = time.perf_counter() - self._since, time.perf_counter()
        recorded = runs is not None and any(not run.spec.live for run, _ in runs.pairs)
        stamp = stamps.stamp(self.plan, runs, seconds)
        command = stamps.rerun_command(self.name, self.plan, fresh=recorded)
        parts |= {"stamp": stamp, "stamp_line": stamps.line(self.plan, runs), "command": command}
        exhibits.exhibit(anchor, runs, numbers, caption=caption, **parts)

    def claim(
        self, claim: Claim, *evidence: Any, review: Callable[[Finding], Finding] | None = None
    ) -> None:
        """Judge a claim and show the verdict. A rerun shows the published one beside it.

        `review` amends the finding in the light of other evidence.
        """
        self._check_current(*evidence)
        if (home := claim.judge.__module__).startswith(sources.BOOK) and (
            claim.judge.__globals__ is not vars(importing.imported(home))
        ):
            raise _changed("the code")
        with self._computing(claim.id):
            found = claim(*evidence)
        if review and found.measured:
            found = review(found)
        if self.plan.profile == "quick":
            found = Finding("not tested", "A quick run gives no verdict.")
        self.findings[claim.id] = found
        runs, rerun = Runs.among(evidence), not self.plan.as_published
        scale = stamps.scale(self.plan, runs)
        entry = verdicts.entry(claim, found, self.name, scale, runs, rerun=rerun)
        body, basis = verdicts.told(entry, found.text, rerun=rerun)
        title = f"**{claim.id}: {entries.word(entry)}.** {markdown.prose(claim.statement)}"
        exhibits.show(
            "\n\n".join([title, body, basis]),
            "claim",
            entry=entry,
            anchor=claim.anchor,
            gauges=[vars(gauge) for gauge in found.gauges],
            body=body,
            basis=basis,
            checked=self._is_the_book,
        )
