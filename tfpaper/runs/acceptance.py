"""The edits that are said to change no result, as pairs of fingerprints."""

import json
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from tfpaper import locations
from tfpaper._engine import files
from tfpaper.runs import migration

FILE = "accepted.json"


class Pair(NamedTuple):
    """Runs of one kind that the `old` code made are good for the `new`, and not the reverse."""

    old: str
    new: str
    kind: str


def read(folder: Path) -> list[Pair]:
    """The pairs that are noted in a folder."""
    return files.read_json(
        folder / FILE, lambda rows: [Pair(*map(str, row)) for row in migration.pairs(rows, folder)]
    )


class History:
    """The pairs that came with the package and the book, and with `cache` the user's own."""

    def __init__(self, *, cache: bool) -> None:
        own = [*migration.folders_of_pairs(locations.cache()), locations.cache()] if cache else []
        folders = dict.fromkeys([locations.installed_records(), locations.published(), *own])
        self.pairs = [pair for folder in folders for pair in read(folder)]

    def heirs(self, kind: str, fingerprint: str) -> set[str]:
        """All code for which a run is good. A pair with no reader's part holds beside any."""
        pairs, found, waiting = [x for x in self.pairs if x.kind == kind], set(), [fingerprint]
        while waiting:
            if (current := waiting.pop()) not in found:
                found.add(current)
                ours, plus, theirs = current.partition("+")
                waiting += [pair.new for pair in pairs if pair.old == current]
                waiting += [pair.new + plus + theirs for pair in pairs if pair.old == ours]
        return found

    def accept(self, pair: Pair, *, published: bool) -> None:
        """Note a pair, with the book or in the cache. The file has one on each line."""
        folder = locations.published() if published else locations.cache()
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(locations.cache() / "locks" / FILE):
            rows = dict.fromkeys(map(json.dumps, [*read(folder), pair]))
            files.replace(folder / FILE, "[\n" + ",\n".join(rows) + "\n]\n")
        self.pairs.append(pair)
