"""A folder of records, in which a record is either whole or absent."""

import shutil
import time
from pathlib import Path

from tfpaper.errors import TfpaperError
from tfpaper.runs.record import Record, read, write


class Store:
    """Records by key. Writers of one key must take turns: `StoredRuns` sees to that."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def keys(self) -> list[str]:
        """The keys of all records here."""
        folders = self.root.glob("[!.]*")
        return sorted(folder.name for folder in folders if folder.is_dir())

    def _paths(self, key: str) -> tuple[Path, Path, Path]:
        return self.root / key, self.root / f".{key}.new", self.root / f".{key}.old"

    def __contains__(self, key: str) -> bool:
        path, _, old = self._paths(key)
        return path.exists() or old.exists()

    def get(self, key: str) -> Record | None:
        """The record, or None. A damaged one raises `DamagedError`."""
        path, _, old = self._paths(key)
        if not path.exists() and old.exists():  # a writer died between its two renames
            old.rename(path)
        return read(path) if path.exists() else None

    def put(self, record: Record) -> None:
        """Store a record. If that fails, the one it would have replaced is still there."""
        path, new, old = self._paths(record.key)
        shutil.rmtree(new, ignore_errors=True)
        try:
            new.mkdir(parents=True)
            write(record, new)
            if path.exists():
                shutil.rmtree(old, ignore_errors=True)
                path.rename(old)
            new.rename(path)
        except OSError as error:
            shutil.rmtree(new, ignore_errors=True)
            raise TfpaperError(
                f"cannot write {path}: {error.strerror}. What was stored before is intact, "
                "and the same command will continue from there. TFPAPER_CACHE moves the cache."
            ) from error
        shutil.rmtree(old, ignore_errors=True)

    def remove(self, key: str) -> None:
        """Delete a record, if there is one."""
        path, new, old = self._paths(key)
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        if path.exists():
            shutil.rmtree(path.rename(new))

    def set_aside(self, key: str, folder: Path) -> Path:
        """Move a record out of the store, and return where it went."""
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(self.root / key, folder / f"{key}.{time.time_ns()}"))
