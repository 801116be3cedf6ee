"""Finding a chapter's plan: its parameters' types and ranges, and the runs that they ask for."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from tfpaper import locations
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.plans import notebooks
from tfpaper.plans.plan import Plan
from tfpaper.runs import importing, machine, migration, sources
from tfpaper.runs.record import Record
from tfpaper.runs.spec import KINDS, Spec, restored
from tfpaper.runs.store import Store


def _module_name(chapter: str) -> str:
    """The plan of `pca/real-data.ipynb` is beside it, in `pca/real_data_plan.py`."""
    *folders, name = chapter.split("/")
    return sources.BOOK + ".".join([*folders, f"{name.replace('-', '_')}_plan"])


def has_plan(chapter: str) -> bool:
    """Whether a chapter has parameters and runs. A plain notebook has neither."""
    return sources.locate(_module_name(chapter)) is not None


def module(chapter: str) -> ModuleType:
    """The module that holds a chapter's plan and claims, as its file is now."""
    name = _module_name(chapter)
    if (path := sources.locate(name)) is None:
        raise ParameterError(
            f"there is no plan for {chapter!r}: a chapter in {locations.book() / 'book'} needs "
            f"{name.rpartition('.')[2]}.py beside it. TFPAPER_BOOK names another book."
        )
    if str(path.parent) not in sys.path:  # as its notebook can, it may import a file beside it
        sys.path.append(str(path.parent))
    return importing.imported(name)


def plan_type(chapter: str) -> type[Plan]:
    """A chapter's plan class."""
    found = module(chapter)
    classes = (x for x in vars(found).values() if isinstance(x, type) and issubclass(x, Plan))
    if len(own := [x for x in classes if x.__module__ == found.__name__]) != 1:
        raise ParameterError(f"{found.__file__} must define one subclass of Plan, not {len(own)}")
    return own[0]


def stored_spec(described: Mapping[str, Any]) -> Spec:
    """The spec that a record describes. Each kind is known once a plan has imported it."""
    fields = migration.spec(dict(described))
    kind, recipe = fields.pop("kind"), fields.pop("recipe")
    chapters = filter(has_plan, _all_chapters())
    while not (kind in KINDS and sources.locate(KINDS[kind][0])):
        if (chapter := next(chapters, None)) is None:
            raise sources.MissingCodeError(f"no chapter of this book has runs of the kind {kind}")
        module(chapter)
    try:
        spec = restored(*KINDS[kind], fields)
    except (KeyError, AttributeError, ValueError) as error:
        raise TfpaperError(f"this version cannot read its spec: {error}") from error
    if recipe != spec.recipe:
        raise TfpaperError(f"it was made by recipe {recipe}, and today's is {spec.recipe}")
    return spec


def newest(key: str) -> Record | None:
    """A run's latest record in the cache, or else its published one. It needs no code."""
    for store in (Store(locations.cache() / "runs"), Store(locations.published())):
        if records := list(filter(None, map(store.get, store.names(key) if key else []))):
            return max(records, key=lambda record: record.provenance["date"])
    return None


def spec_of(key: str) -> Spec:
    """The run that a key names: a stored one, or one that a chapter computes live."""
    if record := newest(key):
        return stored_spec(record.spec)
    for chapter in filter(has_plan, notebooks.chapters(locations.book())):
        for run in make_plan(chapter, {}, {}).runs():
            if run.spec.live and run.spec.key == key:
                return run.spec
    raise ParameterError(f"no stored run has the key {key!r}. `tfpaper.results` lists keys.")


def _all_chapters() -> Iterator[str]:
    for root in (locations.book(), locations.installed_book()):
        yield from notebooks.chapters(root)


def _cell(root: Path, chapter: str) -> dict[str, Any]:
    path = root / "book" / f"{chapter}.ipynb"
    lines = notebooks.defaults(path) if path.is_file() else {}
    return {name: line.value for name, line in lines.items()}


def edited_files(chapter: str) -> list[str]:
    """The modules behind a chapter whose code differs from that of the installed book."""
    edited = []
    for name, source in sources.closure(_module_name(chapter)).items():
        if name.startswith(sources.BOOK):
            file = f"book/{name.removeprefix(sources.BOOK).replace('.', '/')}.py"
            installed = locations.installed_book() / file
            if installed.is_file() and sources.read(name, installed).digest != source.digest:
                edited.append(file)
    return sorted(edited)


def make_plan(
    chapter: str, given: Mapping[str, Any], cell: Mapping[str, Any], *, published: bool = False
) -> Plan:
    """A chapter's plan, from the values `given` outright and those in its parameters `cell`.

    The cell may belong to an edited copy. Where it differs from the installed chapter, the
    value counts as given, so that an edited default is never stamped as the paper's.
    """
    kind = plan_type(chapter)
    defaults = _cell(locations.book(), chapter) | _cell(locations.installed_book(), chapter)
    usual = kind.read({name: value for name, value in defaults.items() if name in kind.rules()})
    edited = {name: value for name, value in kind.read(cell).items() if value != usual.get(name)}
    files = edited_files(chapter)
    return kind(usual, {**edited, **given}, chapter=chapter, edited=files, published=published)


def check_memory(specs: Iterable[Spec]) -> None:
    """Refuse a run that cannot fit on this machine."""
    needed = max((spec.memory for spec in specs), default=0)
    if needed > (available := machine.memory()):
        raise ParameterError(
            f"a run of this size needs about {needed / 1e9:,.1f} GB of memory, and this machine "
            f"allows {available / 1e9:,.1f} GB. Choose smaller sizes."
        )
