"""The result of a run, and its form on disk: JSON beside plain arrays, under one checksum."""

import hashlib
import json
import math
import os
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from tfpaper.errors import DamagedError, TfpaperError
from tfpaper.runs import migration
from tfpaper.runs.spec import digest, key_of

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
Arrays = dict[str, NDArray[Any]]


@dataclass
class Record:
    """A run, finished or not. A checkpoint is a record whose status is "running"."""

    spec: dict[str, Any]
    status: str = "running"  # then "finished" or "diverged"
    step: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # "step", "value"
    first_losses: list[float] = field(default_factory=list)
    short: dict[str, float] = field(default_factory=dict)  # the outcome of its spec's short run
    provenance: dict[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict, repr=False)
    weights: Arrays = field(default_factory=dict, repr=False)
    optimiser: Arrays = field(default_factory=dict, repr=False)  # for a run that starts from it

    @property
    def key(self) -> str:
        """The record's name, from the hash of its spec."""
        return key_of(self.spec)

    def curve(self, name: str) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The steps at which a quantity was sampled, and its values there."""
        curve = self.curves.get(name, {"step": [], "value": []})
        return np.array(curve["step"], dtype=np.int64), np.array(curve["value"], dtype=np.float64)

    def reading(self, name: str, at: Any) -> Any:
        """A curve at one step or several, or else at the next step where it was measured."""
        steps, values = self.curve(name)
        return values[np.searchsorted(steps, at)]

    def table(self, *names: str) -> "pd.DataFrame":
        """Some curves as columns, with a row for each `step` at which any was sampled.

        The steps of a run with a `start` count on from that run's.
        """
        import pandas as pd

        series = {name: pd.Series(*self.curve(name)[::-1]) for name in names}
        table = pd.DataFrame(series).sort_index().rename_axis("step").reset_index()
        return table.assign(step=table.step + self.provenance.get("earlier_steps", 0))

    def shared(self) -> "Record":
        """A copy for others, without the marks that mean something only in its own cache."""
        kept = {k: x for k, x in self.provenance.items() if k not in ("command", "project")}
        return replace(self, provenance=kept)

    def as_json(self) -> dict[str, Any]:
        """All but the arrays, with null for NaN and infinity."""
        body = {name: value for name, value in vars(self).items() if name not in _ARRAY_FIELDS}
        return dict(strict_json(body))


def by_rank(metrics: dict[str, float], name: str) -> list[float]:
    """The metrics that are numbered from 1, as in "error_1" and "error_2"."""
    names = takewhile(metrics.__contains__, (f"{name}_{rank}" for rank in count(1)))
    return [metrics[numbered] for numbered in names]


_ARRAY_FIELDS = ("arrays", "weights", "optimiser")


def strict_json(value: Any) -> Any:
    """A copy that any JSON reader accepts: NumPy's types made plain, and null for NaN."""
    return json.loads(to_json(value, inf_nan_mode="null", fallback=methodcaller("tolist")))


def _with_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_nan(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_nan(item) for item in value]
    return math.nan if value is None else value


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def as_bytes(arrays: Arrays) -> bytes:
    """Arrays as a safetensors file."""
    try:
        return safetensors.save({name: np.asarray(x, order="C") for name, x in arrays.items()})
    except (SafetensorError, ValueError) as error:
        raise TfpaperError(f"a run can store only arrays of plain numbers: {error}") from error


def write(record: Record, folder: Path) -> None:
    """Fill an empty folder with the record's files."""
    files = {}
    for name in _ARRAY_FIELDS:
        if arrays := getattr(record, name):
            content = as_bytes(arrays)
            files[name] = hashlib.sha256(content).hexdigest()
            _write_durably(folder / f"{name}.safetensors", content)
    body = {"format": FORMAT, **record.as_json(), "files": files}
    body["checksum"] = digest(body)
    # The two long fields come last, each on one line.
    short, curves = (json.dumps(body.pop(x), separators=(",", ":")) for x in ("short", "curves"))
    text = json.dumps(body, indent=1).removesuffix("\n}")
    text += f',\n "short": {short},\n "curves": {curves}\n}}\n'
    _write_durably(folder / "record.json", text.encode())


def read(folder: Path) -> Record:
    """Read a record, and check it against its checksum and its folder's name."""
    try:
        body = json.loads((folder / "record.json").read_bytes())
        if body.pop("checksum") != digest(body):
            raise DamagedError(f"{folder}: record.json does not match its checksum")
        if (version := body.pop("format")) != FORMAT:
            raise TfpaperError(f"{folder} has record format {version}: upgrade tfpaper to read it")
        for name, expected in body.pop("files").items():
            content = (folder / f"{name}.safetensors").read_bytes()
            if hashlib.sha256(content).hexdigest() != expected:
                raise DamagedError(f"{folder}: {name}.safetensors does not match its checksum")
            body[name] = safetensors.load(content)
        for name in body.keys() & {"metrics", "curves", "first_losses", "short"}:
            body[name] = _with_nan(body[name])
        record = Record(**migration.record(body))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise DamagedError(f"{folder}: {Path(error.filename).name} is missing") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedError(f"{folder}: record.json is not a record ({error})") from error
    if record.key != folder.name.strip(".").removesuffix(".old").partition("@")[0]:
        raise DamagedError(f"{folder} holds another run, {record.key}")
    return record
