"""The small files that stand beside records and sites: claims, prose, fingerprints and ledgers."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from tfpaper.errors import DamagedError

T = TypeVar("T")


def read_json(path: Path, shape: Callable[[Any], T]) -> T:
    """A file's content, put into `shape`. A file that is absent holds nothing."""
    try:
        return shape(json.loads(path.read_bytes()) if path.exists() else [])
    except (ValueError, TypeError, KeyError) as error:
        raise DamagedError(
            f"{path} is damaged or cut short ({error}). Restore it, or delete it."
        ) from error


def replace(path: Path, text: str) -> None:
    """Write a file so that, if this is stopped, it is wholly the old one or wholly the new."""
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)
