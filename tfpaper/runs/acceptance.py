"""Pairs of fingerprints that are said to give the same results, and what follows from them."""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from tfpaper import locations
from tfpaper._engine import files
from tfpaper.runs import sources
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec

FILE = "accepted.json"
Pair = tuple[str, str]


def read(folder: Path) -> list[Pair]:
    """The pairs that are noted in a folder."""
    return files.read_json(folder / FILE, lambda rows: [(str(old), str(new)) for old, new in rows])


def note(folder: Path, pair: Pair, locks: Path) -> None:
    """Add a pair to a folder's file, which has one on each line."""
    with FileLock(locks / FILE):
        lines = ",\n".join(map(json.dumps, dict.fromkeys([*read(folder), pair])))
        files.replace(folder / FILE, f"[\n{lines}\n]\n")


def equivalents(fingerprint: str, pairs: Iterable[Pair]) -> set[str]:
    """All that a chain of pairs leads to. A pair with no reader's part holds beside any."""
    links = [link for old, new in pairs for link in ((old, new), (new, old))]
    found, waiting = set(), [fingerprint]
    while waiting:
        if (current := waiting.pop()) not in found:
            found.add(current)
            ours, plus, theirs = current.partition("+")
            waiting += [end for start, end in links if start == current]
            waiting += [end + plus + theirs for start, end in links if start == ours]
    return found


def whole_library() -> str:
    """A fingerprint of all of the library that a reader's recipe might import."""
    paths = (file for part in ("pca", "sparse") for file in (locations.PACKAGE / part).glob("*.py"))
    names = [f"tfpaper.{file.parent.name}.{file.stem}" for file in paths if file.stem[0] != "_"]
    return sources.fingerprint(*names, "tfpaper.images")


def holds_from_0_1(record: Record, spec: Spec, pairs: list[Pair]) -> bool:
    """Whether a run of a reader's code, in a record of version 0.1, is still today's.

    Such a record has one fingerprint for the whole package, and a hash of the recipe's file if
    that is the reader's. It has none for other files, so those must be older than the record.
    """
    if record.provenance.get("versions", {}).get("tfpaper") != "0.1.0":
        return False
    package, _, recipe_hash = record.provenance["source"].partition("+")
    closure = sources.closure(*spec.modules)
    if recipe_hash:
        hashed = {spec.recipe_name[0]}
        content = closure[spec.recipe_name[0]].path.read_bytes()
        if hashlib.sha256(content).hexdigest()[:16] != recipe_hash:
            return False
        ours, unhashed = whole_library(), [name for name in closure if not sources.in_library(name)]
    else:
        hashed = set(spec.plugins)  # their hash is in the key
        ours = sources.fingerprint(spec.recipe_name[0])
        unhashed = [name for name in closure if not name.startswith("tfpaper.")]
    made = datetime.fromisoformat(record.provenance["date"]).timestamp() + 1
    older = all(closure[name].path.stat().st_mtime < made for name in set(unhashed) - hashed)
    return older and ours in equivalents(package, pairs)
