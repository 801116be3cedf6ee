"""A plan: one chapter's validated parameters, and the runs that they ask for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Literal, Required, TypedDict, get_origin, get_type_hints

from tfpaper.errors import ParameterError
from tfpaper.markdown import listing
from tfpaper.plans.notebooks import check_names
from tfpaper.plans.parameters import Rule
from tfpaper.runs.spec import Spec


@dataclass(frozen=True)
class Planned:
    """A run, with the labels by which its chapter picks it out.

    An optional run is shown if published, but is never trained unasked or missed. The labels
    of a `spare` one name it in a table of results only if the plan gives it no others.
    """

    spec: Spec
    labels: dict[str, Any] = field(default_factory=dict)
    optional: bool = False
    spare: bool = False

    @property
    def setting(self) -> str:
        """Its labels in words, such as "D = 5, heads = 2"."""
        shown = {k: v for k, v in self.labels.items() if k not in ("panel", "reduced", "curve")}
        return ", ".join(
            str(v) if k in ("setting", "choice") else f"{k} = {v}" for k, v in shown.items()
        )


def labelled(
    runs: Iterable[Planned], *, optional: bool = False, **labels: Any
) -> Iterator[Planned]:
    """The same runs with further labels, and perhaps made optional."""
    return (Planned(run.spec, run.labels | labels, run.optional or optional) for run in runs)


class Compared(TypedDict, total=False):
    """The one setting that `tfpaper compare` trains, and how it is scored."""

    score: Required[str]  # a final metric, on held-out data
    name: str  # that score in words
    control: tuple[str, str | float]  # a dull guess: its name, and its metric or its value
    parameters: dict[str, Any]  # those that cut the chapter down to the setting
    labels: dict[str, Any]  # of its runs, if others are left
    curve: str  # in place of "batch_loss", or empty for none
    shortened: dict[str, Any]  # parameters that end a long run early. The score is then a curve.


class Plan:
    """Subclasses declare each parameter's pydantic type. The defaults are in the notebook alone."""

    quick: ClassVar[dict[str, Any]] = {}  # what the quick profile puts in place of the defaults
    more_seeds: ClassVar[tuple[int, ...]] = ()  # shown too if published, unless `seeds` is set
    compared: ClassVar[Compared | str] = ""  # or the chapter in which to compare instead

    profile: Literal["paper", "quick"]
    device: Literal["auto", "cpu", "cuda", "mps"]

    @classmethod
    @cache
    def rules(cls) -> dict[str, Rule]:
        """Each parameter's type."""
        hints = get_type_hints(cls, include_extras=True)
        return {
            name: Rule(hint) for name, hint in hints.items() if get_origin(hint) is not ClassVar
        }

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values as typed, in their parameters' types. Any fault raises `ParameterError`."""
        rules, typed = cls.rules(), {}
        check_names(values, rules)
        for name, value in values.items():
            try:
                typed[name] = rules[name].read(value)
            except ValueError as error:
                why = f": {error}" if str(error) else ""
                raise ParameterError(
                    f"{name} must be {rules[name].allowed}, not {value!r}{why}"
                ) from None
        return typed

    def __init__(
        self,
        defaults: Mapping[str, Any],
        given: Mapping[str, Any],
        *,
        chapter: str = "",
        edited: Sequence[str] = (),
        published: bool = False,
    ) -> None:
        self.chapter = chapter
        self.edited_files = edited  # in a copy, those that differ from the installed book's
        self.as_published = published  # if so, the data at hand must not affect the runs
        self.given, usual = self.read(given), self.read(defaults)
        if unset := [name for name in self.rules() if name not in usual]:
            raise ParameterError(f"the parameters cell must set {listing(unset)}")
        if (usual | self.given)["profile"] == "quick":
            usual |= self.read(self.quick)
        vars(self).update(usual | self.given)
        #: Each parameter that changes a result, with its usual value and its value here.
        self.changed = {
            name: (usual[name], value)
            for name, value in self.given.items()
            if value != usual[name] and name not in ("profile", "device")
        }
        self.check()

    @property
    def scale(self) -> str:
        """What the results may be taken for: "paper", "quick" or "custom"."""
        if self.profile == "quick":
            return "quick"
        return "custom" if self.changed or self.edited_files else "paper"

    def each_seed(self) -> dict[int, bool]:
        """The seeds to plan runs for, each with whether those runs are optional."""
        more = self.more_seeds if self.profile == "paper" and "seeds" not in self.given else ()
        own = vars(self)["seeds"]
        return {seed: seed not in own for seed in (*own, *more)}

    def check(self) -> None:
        """Refuse values that are impossible together."""

    def at_most(self, name: str, limit: int, what: str) -> None:
        """Refuse a parameter, or an item of a list, that is above a limit set by others."""
        value = getattr(self, name)
        if (largest := max(value) if isinstance(value, tuple) else value) > limit:
            raise ParameterError(f"{name} must be from 1 to {limit} ({what}), not {largest}")

    def side_by_side(self, *names: str) -> list[tuple[Any, ...]]:
        """The distinct settings in lists that are read position by position."""
        lists = [getattr(self, name) for name in names]
        count = max(map(len, lists))
        if any(len(values) not in (1, count) for values in lists):
            raise ParameterError(
                f"{listing(names)} give one value per setting, or one value for all settings, "
                f"but they have {listing(map(len, lists))} values"
            )
        columns = [values * (count // len(values)) for values in lists]
        return list(dict.fromkeys(zip(*columns, strict=True)))

    def runs(self) -> Iterator[Planned]:
        """The chapter's runs."""
        yield from ()
