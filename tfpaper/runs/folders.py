"""Replacing a folder so that, whenever that is stopped, it is wholly the old one or the new."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _beside(folder: Path, age: str) -> Path:
    return folder.with_name(f".{folder.name}.tfpaper-{age}")


def restore(folder: Path) -> None:
    """Put back a folder whose writer was killed between its two renames."""
    if not folder.exists() and (old := _beside(folder, "old")).exists():
        old.rename(folder)


def _tidy(folder: Path) -> None:
    restore(folder)
    for age in ("new", "old"):
        shutil.rmtree(_beside(folder, age), ignore_errors=True)


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder to fill, which then takes this one's place. Writers must take turns."""
    _tidy(folder)
    try:
        (new := _beside(folder, "new")).mkdir(parents=True)
        yield new
        if folder.exists():
            folder.rename(_beside(folder, "old"))
        new.rename(folder)
    finally:
        _tidy(folder)
