"""A folder of records, in which a record is either whole or absent."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tfpaper.errors import DamagedError, TfpaperError
from tfpaper.runs import folders
from tfpaper.runs.record import Record, read, write


def size(folder: Path) -> int:
    """The bytes of all files under a folder."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class Store:
    """Records by name. Writers of one name must take turns: `StoredRuns` sees to that.

    A name is a run's key or, where its versions lie side by side, `KEY@VERSION`.
    """

    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self, key: str = "") -> list[str]:
        """The names of all records here, or of one run's."""
        try:
            with os.scandir(self.root) as listed:
                entries = [entry.name for entry in listed if key in entry.name and entry.is_dir()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        found = {name[1:-4] if name.endswith(".old") else name for name in entries}
        return sorted(x for x in found if x[:1] != "." and key in ("", x.partition("@")[0]))

    def keys(self) -> list[str]:
        """The keys of all runs here."""
        return sorted({name.partition("@")[0] for name in self.names()})

    def times(self, kind: str) -> Iterator[tuple[dict[str, Any], float]]:
        """The spec's fields and the seconds of each run that a CPU finished. It checks nothing."""
        for path in self.root.glob(f"{kind}-*/record.json"):
            with suppress(OSError, ValueError, KeyError):
                record = json.loads(path.read_bytes())
                fields, made = record["spec"], record["provenance"]
                ours = fields.pop("kind") == kind and fields.pop("recipe")
                if ours and (record["status"], made["device"]) == ("finished", "cpu"):
                    yield fields, made["seconds"]

    def __contains__(self, name: str) -> bool:
        _, old = folders.beside(path := self.root / name)
        return path.exists() or old.exists()

    def get(self, name: str) -> Record | None:
        """The record, or None. A damaged one raises `DamagedError`."""
        _, old = folders.beside(path := self.root / name)
        with suppress(DamagedError):  # a writer may be replacing it just now
            if path.exists():
                return read(path)
        # That writer may be between its two renames, or have died there.
        return next((read(folder) for folder in (path, old) if folder.exists()), None)

    def put(self, record: Record, name: str = "") -> None:
        """Store a record. If that fails, the one it would have replaced is still there."""
        path = self.root / (name or record.key)
        try:
            with folders.replacing(path) as new:
                write(record, new)
        except OSError as error:
            raise TfpaperError(
                f"cannot write {path}: {error.strerror}. What was stored before is intact, "
                "and the same command will continue from there. TFPAPER_CACHE moves the cache."
            ) from error

    def remove(self, name: str) -> None:
        """Delete a record, if there is one."""
        new, old = folders.beside(path := self.root / name)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        if path.exists():
            shutil.rmtree(path.rename(new))

    def set_aside(self, name: str, folder: Path) -> Path:
        """Move a record out of the store, and return where it went."""
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(self.root / name, folder / f"{name}.{time.time_ns()}"))
