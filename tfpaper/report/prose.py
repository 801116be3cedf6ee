"""Prose that is written by hand around computed numbers, and is checked in each plain build."""

import inspect
import traceback
from collections.abc import Callable, Mapping

from tfpaper import locations
from tfpaper._engine import files
from tfpaper.errors import TfpaperError
from tfpaper.report.claims import Finding

RERUN = (
    "The prose on this page describes the published runs. Its figures, tables and verdicts are "
    "computed afresh, and may differ."
)


def published(chapter: str) -> dict[str, str]:
    """A chapter's passages as they were last published, by name."""
    passages: dict[str, dict[str, str]] = {}
    for folder in (locations.installed_records(), locations.published()):
        passages |= files.read_json(folder / "prose.json", dict)
    return passages.get(chapter, {})


def checked(
    write: Callable[[], str], verdicts: Mapping[str, str], findings: Mapping[str, Finding]
) -> str:
    """The text of a passage, if the verdicts that it tells of, and its assertions, still hold."""
    stale = f"the passage `{write.__name__}` no longer holds, and must be rewritten"
    for name, verdict in verdicts.items():
        if (found := findings[name].verdict) != verdict:
            raise TfpaperError(f"{stale}: it takes {name} for {verdict!r}, and that is {found!r}")
    try:
        return inspect.cleandoc(write())
    except AssertionError as error:
        line = traceback.extract_tb(error.__traceback__)[-1].line
        raise TfpaperError(f"{stale}: `{line}` is false") from None
    except (LookupError, ValueError) as error:  # as when it tells of runs that are now left out
        line = traceback.extract_tb(error.__traceback__)[1].line
        raise TfpaperError(f"{stale}: `{line}` raises {error!r}") from None
