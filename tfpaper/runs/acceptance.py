"""A book's history: the code that it has had, and the edits that are said to change no result."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from tfpaper import locations
from tfpaper._engine import files
from tfpaper.runs import sources
from tfpaper.runs.spec import Spec, digest

FILE, HAD = "accepted.json", "had.json"


class Pair(NamedTuple):
    """Runs of one kind that the `old` code made are good for the `new`, and not the reverse."""

    old: str
    new: str
    kind: str = ""  # in a file of version 0.2, a pair holds for every kind


def read(folder: Path) -> list[Pair]:
    """The pairs that are noted in a folder."""
    return files.read_json(folder / FILE, lambda rows: [Pair(*map(str, row)) for row in rows])


def _append(path: Path, row: Iterable[str]) -> None:
    """Add a row to a file that has one on each line."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(locations.cache() / "locks" / path.name):
        rows = dict.fromkeys(map(json.dumps, [*files.read_json(path, list), list(row)]))
        files.replace(path, "[\n" + ",\n".join(rows) + "\n]\n")


class History:
    """What is known of the code behind a book's runs. Its own part of the cache is no other's."""

    def __init__(self, *, cache: bool) -> None:
        self.uses_cache = cache
        self._published = read(locations.installed_records()) + read(locations.published())
        self._pairs: dict[tuple[str, ...], list[Pair]] = {}

    def _folder(self, plugins: Iterable[str]) -> Path:
        """Two projects may each have a mine.py, and use the same book."""
        places = [locations.book(), *sorted(set(sources.homes(*plugins).values()))]
        return locations.cache() / "books" / digest([str(x.resolve()) for x in places])[:16]

    def pairs(self, spec: Spec) -> list[Pair]:
        """Those that hold for a run."""
        if (group := (spec.kind, *spec.plugins)) not in self._pairs:
            own = {self._folder(()), self._folder(spec.plugins)} if self.uses_cache else set()
            every = self._published + [pair for folder in own for pair in read(folder)]
            self._pairs[group] = [pair for pair in every if pair.kind in ("", spec.kind)]
        return self._pairs[group]

    def heirs(self, spec: Spec, fingerprint: str) -> set[str]:
        """All code for which a run is good. A pair with no reader's part holds beside any."""
        pairs, found, waiting = self.pairs(spec), set(), [fingerprint]
        while waiting:
            if (current := waiting.pop()) not in found:
                found.add(current)
                ours, plus, theirs = current.partition("+")
                waiting += [pair.new for pair in pairs if pair.old == current]
                waiting += [pair.new + plus + theirs for pair in pairs if pair.old == ours]
        return found

    def accept(self, spec: Spec, old: str, new: str, *, published: bool) -> None:
        """Note a pair: with the book, or in its part of the cache."""
        folder = locations.published() if published else self._folder(spec.plugins)
        _append(folder / FILE, pair := Pair(old, new, spec.kind))
        self._published += [pair] if published else []
        self._pairs.clear()

    def had(self, spec: Spec) -> list[str]:
        """The code with which this book has trained runs of a kind, the oldest first."""
        rows = files.read_json(self._folder(spec.plugins) / HAD, list)
        return [fingerprint for kind, fingerprint in rows if kind == spec.kind]

    def has(self, spec: Spec, fingerprint: str) -> None:
        """Note that this is the book's code now. A cache that is read-only goes without."""
        if fingerprint not in self.had(spec):
            with suppress(OSError):
                _append(self._folder(spec.plugins) / HAD, (spec.kind, fingerprint))
