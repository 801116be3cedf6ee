"""Replacing a folder so that, whenever that is stopped, it is wholly the old one or the new."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def beside(folder: Path, mark: str = "") -> tuple[Path, Path]:
    """Where its next and last versions lie. Among a user's own files, give their names a `mark`."""
    new, old = (folder.with_name(f".{folder.name}.{mark}{age}") for age in ("new", "old"))
    return new, old


def restore(folder: Path, mark: str = "") -> None:
    """Put back a folder whose writer was killed between its two renames."""
    _, old = beside(folder, mark)
    if not folder.exists() and old.exists():
        old.rename(folder)


def _tidy(folder: Path, mark: str) -> None:
    restore(folder, mark)
    for leftover in beside(folder, mark):
        shutil.rmtree(leftover, ignore_errors=True)


@contextmanager
def replacing(folder: Path, mark: str = "") -> Iterator[Path]:
    """An empty folder to fill, which then takes this one's place. Writers must take turns."""
    new, old = beside(folder, mark)
    _tidy(folder, mark)
    try:
        new.mkdir(parents=True)
        yield new
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        _tidy(folder, mark)
