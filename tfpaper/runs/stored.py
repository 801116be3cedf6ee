"""The runs that exist already: in the user's cache first, then among the published.

`find` gives a finished run that can be trusted, and `checked_out` the right to train one.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tfpaper.errors import DamagedError, MissingDataError
from tfpaper.runs.recipe import Inputs, Recipes
from tfpaper.runs.record import Record
from tfpaper.runs.replay import replay
from tfpaper.runs.spec import Spec, digest
from tfpaper.runs.store import Store


@dataclass(frozen=True)
class Checkout:
    """A run in one command's hands: how far it has got, what it reads, and how to save it."""

    record: Record | None
    inputs: Inputs
    save: Callable[[Record], None]


class StoredRuns:
    """The stores that a command may use. `notify` hears of each record that is passed over."""

    def __init__(
        self, cache: Path, published: Path | None, recipes: Recipes, notify: Callable[[str], None]
    ) -> None:
        self.cache, self.recipes, self.notify = cache, recipes, notify
        self.runs, self.checkpoints = Store(cache / "runs"), Store(cache / "checkpoints")
        self.published = Store(published) if published else None
        self._data: dict[str, Inputs] = {}

    def find(self, spec: Spec, *, wait: bool = True) -> Record | None:
        """A whole record that today's code agrees with. `wait` for a command that holds it.

        A run with no finished record is not waited for: it may be training for hours.
        """
        if not any(store and spec.key in store for store in (self.runs, self.published)):
            return None
        with suppress(Timeout), self._lock(spec, blocking=wait):
            return self._trusted(self.runs, spec) or self._trusted(self.published, spec)
        return None

    @contextmanager
    def checked_out(self, spec: Spec, *, fresh: bool) -> Iterator[Checkout]:
        """Take a run in hand. Raises `Timeout` if another command has it."""
        with self._lock(spec, blocking=False):
            finished = None if fresh else self._trusted(self.runs, spec)
            record = finished or self._trusted(self.checkpoints, spec)
            yield Checkout(record, self.inputs(spec), self._save)

    def unpublished(self, spec: Spec) -> Record | None:
        """The cache's record of a run, unless the book has one that still holds."""
        if not (self.runs.root / spec.key).exists():
            return None
        with self._lock(spec):
            return None if self._trusted(self.published, spec) else self._trusted(self.runs, spec)

    @contextmanager
    def _lock(self, spec: Spec, *, blocking: bool = True) -> Iterator[None]:
        """The right to read and write one run. The system frees it if its holder dies.

        A cache that cannot be written needs no lock, and can still be read.
        """
        with ExitStack() as held:
            try:
                held.enter_context(FileLock(self.cache / "locks" / spec.key, blocking=blocking))
            except Timeout:
                raise
            except OSError:
                pass
            yield

    def data(self, spec: Spec) -> Inputs:
        """The data set that a run reads. Raises `DataError` if it is missing or damaged."""
        if spec.dataset is None:
            return Inputs()
        if spec.key not in self._data:
            self._data[spec.key] = self.recipes.of(spec).read_inputs(spec)
        return self._data[spec.key]

    def inputs(self, spec: Spec) -> Inputs:
        """A run's data set, with the weights of the run that it needs."""
        data = self.data(spec)
        if spec.needs is None:
            return data
        source = self.find(spec.needs)
        if source is None or not source.weights:
            raise MissingDataError(
                f"{spec.key} needs the weights of {spec.needs.key}, which are not stored. "
                "Train both with --fresh."
            )
        content = b"".join(array.tobytes() for _, array in sorted(source.weights.items()))
        both = f"{data.fingerprint}+{hashlib.sha256(content).hexdigest()[:16]}"
        return Inputs(data.arrays, both, source.weights, source.provenance.get("lapack"))

    def _trusted(self, store: Store | None, spec: Spec) -> Record | None:
        """The store's record of a run, unless it is damaged or stale. Hold the run's lock."""
        if store is None:
            return None
        try:
            record = store.get(spec.key)
        except DamagedError as error:
            problem = f"Damaged: {error}."
        else:
            if record is None or not (found := self._disagreements(record, spec)):
                return record
            problem = f"Stale: {store.root / spec.key}: {found[0]}."
        outcome = "It is not used."
        if store is not self.published:
            with suppress(OSError):
                where = store.set_aside(spec.key, self.cache / "set-aside")
                outcome = f"It was set aside in {where}."
        self.notify(f"{problem} {outcome}")
        return None

    def _disagreements(self, record: Record, spec: Spec) -> list[str]:
        inputs = None
        with suppress(MissingDataError):
            inputs = self.inputs(spec)
        data = inputs.fingerprint if inputs else record.provenance["data"]
        source = self.recipes.source_of(spec)
        if (source, data) == (record.provenance["source"], record.provenance["data"]):
            return []
        pair = [record.as_json(), source, data, inputs is None]
        passed = self.cache / "replayed" / digest(pair)
        if passed.exists():
            return []
        if not (found := replay(record, spec, self.recipes, inputs)):
            with suppress(OSError):  # the note only saves a second replay
                passed.parent.mkdir(parents=True, exist_ok=True)
                passed.touch()
        return found

    def _save(self, record: Record) -> None:
        """Store a checkpoint, or a finished run in place of its checkpoint. Hold the lock."""
        if record.status == "running":
            self.checkpoints.put(record)
        else:
            self.runs.put(record)
            self.checkpoints.remove(record.key)
