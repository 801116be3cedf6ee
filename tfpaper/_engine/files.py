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


def replace(path: Path, content: str | bytes) -> None:
    """Write a file so that, if this fails, it is wholly the old one or wholly the new."""
    draft = (path := path.resolve()).with_name(f".{path.name}.new")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
