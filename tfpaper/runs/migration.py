"""What earlier releases stored, brought up to date as it is read. Nothing else knows of them."""

import json
from pathlib import Path
from typing import Any

import numpy as np

UNKNOWN = "unknown"  # the hash of no list of files


def record(fields: dict[str, Any]) -> dict[str, Any]:
    """A record's fields, without the paths, variables and checks that it once held."""
    fields.pop("probe", None)
    provenance = fields["provenance"]
    provenance.pop("long_probe", None)
    patched, read = provenance.pop("patched", None), provenance.get("reads")
    if not isinstance(read, str):
        provenance["reads"] = UNKNOWN if read or patched else ""
    if fields["status"] == "running":
        _outline_moments(fields.get("weights", {}))
    return fields


def _outline_moments(weights: dict[str, Any]) -> None:
    """A checkpoint of 0.2 held Adam's moments alone, under names such as "adam/0/step"."""
    state: dict[int, list[Any]] = {}
    for name in [name for name in weights if name.startswith("adam/")]:
        _, index, moment = name.split("/")
        weights[f"kept/{name}"] = weights.pop(name)
        state.setdefault(int(index), []).append([moment, {"tensor": f"kept/{name}"}])
    if state:
        by_weight = [[index, {"items": moments}] for index, moments in state.items()]
        outline = json.dumps({"items": [["state", {"items": by_weight}]]})
        weights["kept/optimiser"] = np.frombuffer(outline.encode(), np.uint8)


def spec(fields: dict[str, Any]) -> dict[str, Any]:
    """A spec's fields. Until 0.2, `code` in those of the book was a hash of a reader's file."""
    hashed = any(":" in str(fields.get(x)) for x in ("model", "distribution", "loss", "optimiser"))
    return {
        name: spec(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if not (hashed and name == "code")
    }


def pairs(rows: list[list[str]], folder: Path) -> list[list[str]]:
    """The rows of a folder's accepted.json. One of 0.2 held for each kind of run beside it."""
    kindless = [row for row in rows if len(row) == 2]
    kinds = {path.name.rpartition("-")[0] for path in folder.glob("*-*/")} if kindless else ()
    each = [[*row, kind] for row in kindless for kind in sorted(kinds)]
    return each + [row for row in rows if len(row) != 2]


def folders_of_pairs(cache: Path) -> list[Path]:
    """A cache once had a list of pairs for each book."""
    return sorted(cache.glob("books/*/"))
