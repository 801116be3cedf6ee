"""The runs of a comparison: a chapter's representative setting, under each of some choices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tfpaper import plans
from tfpaper.errors import ParameterError
from tfpaper.markdown import listing
from tfpaper.plans import grids
from tfpaper.plans.parameters import as_typed
from tfpaper.plans.plan import Compared, Plan, Planned
from tfpaper.runs.stored import StoredRuns

SEEDS, MOST_CHOICES = 3, 8
COMMON = ("seeds", "profile", "device")  # these are the same for every choice
PUBLISHED = "the book's setting"


@dataclass(frozen=True)
class Choice:
    """One run for each seed. If they are cut short, they are read at `last_step`."""

    name: str
    plan: Plan
    runs: list[Planned]
    last_step: int | None


def compared(chapter: str) -> Compared:
    """What a chapter's plan says of comparisons."""
    found = plans.plan_type(chapter).compared
    if not found:
        raise ParameterError(
            f"the plan of {chapter} names no setting to compare. Add a line to it, such as "
            '`compared = {"score": "error", "parameters": {"rates": 0.2}}`.'
        )
    if isinstance(found, str):
        raise ParameterError(f"{chapter} trains no model of its own. Compare in {found}.")
    if "score" not in found or found.keys() - Compared.__annotations__.keys():
        names = listing(Compared.__annotations__)
        raise ParameterError(f"`compared` in {chapter}'s plan needs a score, and takes {names}")
    return found


def setting(chapter: str) -> str:
    """A sentence on the setting that a chapter's comparisons start from, if it names one."""
    named = [f"{k} = {as_typed(v)}" for k, v in compared(chapter).get("parameters", {}).items()]
    return f"A comparison in {chapter} starts from {listing(named)}." if named else ""


def _one_for_each_seed(plan: Plan, labels: Mapping[str, Any], name: str) -> list[Planned]:
    asked = (x for x in plan.runs() if not x.optional and labels.items() <= x.labels.items())
    runs = list({run.spec.key: run for run in asked}.values())
    seeds = vars(plan)["seeds"]
    if sorted(run.spec.seed for run in runs) != sorted(seeds):
        settings = "; ".join(dict.fromkeys(run.setting for run in runs)) or "none"
        raise ParameterError(
            f"a comparison trains one setting, and {name} gives these: {settings}. Give each "
            "parameter one value, or vary it."
        )
    return [Planned(run.spec, {"choice": name}) for run in runs]


def _choice(
    chapter: str, shared: Mapping[str, Any], point: Mapping[str, Any], *, published: bool
) -> Choice:
    how = compared(chapter)
    labels, cuts = how.get("labels", {}), how.get("shortened", {})
    given = {**how.get("parameters", {}), **shared, **point}
    plan = plans.make_plan(chapter, given, {}, published=published)
    name = ", ".join(f"{x} = {as_typed(plan.given[x])}" for x in point) or PUBLISHED
    whole = _one_for_each_seed(plan, labels, name)
    if not cuts or cuts.keys() & plan.given.keys() or plan.profile == "quick":
        return Choice(name, plan, whole, None)
    shorter = plans.make_plan(chapter, given | cuts, {}, published=published)
    short = _one_for_each_seed(shorter, labels, name)
    stored = StoredRuns(lambda _: None, cache=not published)
    runs = [x if stored.where(x.spec) else cut for x, cut in zip(whole, short, strict=True)]
    return Choice(name, plan, runs, short[0].spec.training_steps)


def choices(
    chapter: str,
    given: Mapping[str, Any],
    vary: Mapping[str, Iterable[Any]],
    *,
    published: bool = False,
) -> list[Choice]:
    """A choice for each point of `vary`. With one point or none, the first is the book's own.

    If `published`, they are those of a new reader, whatever runs and data are at hand.
    """
    compared(chapter)
    if common := [name for name in COMMON if name in vary]:
        raise ParameterError(f"all choices share the same {common[0]}, so it cannot be varied")
    points, shared = grids.points(vary, given), dict(given)
    if not vary:
        points = [{name: shared.pop(name) for name in given if name not in COMMON}]
    if points == [{}]:
        raise ParameterError("there is nothing to compare: change a parameter, or vary one")
    if len(points) > MOST_CHOICES:
        raise ParameterError(f"a comparison has at most {MOST_CHOICES} choices: use a sweep")
    usual = vars(plans.make_plan(chapter, {}, {}))["seeds"]
    shared.setdefault("seeds", [*usual, *range(max(usual) + 1, max(usual) + SEEDS)][:SEEDS])
    if len(points) == 1:
        points.insert(0, {})
    found = [_choice(chapter, shared, point, published=published) for point in points]
    first: dict[str, Choice] = {}
    for choice in found:
        if (same := first.setdefault(choice.runs[0].spec.key, choice)) is not choice:
            raise ParameterError(
                f"{choice.name} gives the same runs as {same.name}. {setting(chapter)}".strip()
            )
    return found
