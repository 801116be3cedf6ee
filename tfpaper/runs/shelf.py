"""Finding a run that can be trusted: in the user's cache first, then among the published."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tfpaper.errors import DamagedError, MissingDataError
from tfpaper.runs.recipe import Inputs, Recipes
from tfpaper.runs.record import Record
from tfpaper.runs.replay import replay
from tfpaper.runs.spec import Spec, digest
from tfpaper.runs.store import Store


class Shelf:
    """The stores that a command may use. `notify` hears of each record that is passed over."""

    def __init__(
        self, cache: Path, published: Path | None, recipes: Recipes, notify: Callable[[str], None]
    ) -> None:
        self.cache, self.recipes, self.notify = cache, recipes, notify
        self.runs, self.checkpoints = Store(cache / "runs"), Store(cache / "checkpoints")
        self.published = Store(published) if published else None
        self._data: dict[str, Inputs] = {}

    @contextmanager
    def lock(self, spec: Spec, *, blocking: bool = True) -> Iterator[None]:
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
        with self.lock(spec.needs):
            source = self.finished(spec.needs)
        if source is None or not source.weights:
            raise MissingDataError(
                f"{spec.key} needs the weights of {spec.needs.key}, which are not stored. "
                "Train both with --fresh."
            )
        content = b"".join(array.tobytes() for _, array in sorted(source.weights.items()))
        both = f"{data.fingerprint}+{hashlib.sha256(content).hexdigest()[:16]}"
        return Inputs(data.arrays, both, source.weights, source.provenance.get("lapack"))

    def finished(self, spec: Spec) -> Record | None:
        """A whole record that today's code agrees with. Hold the run's lock."""
        return self.trusted(self.runs, spec) or self.trusted(self.published, spec)

    def trusted(self, store: Store | None, spec: Spec) -> Record | None:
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
        if (self.recipes.source, data) == (record.provenance["source"], record.provenance["data"]):
            return []
        pair = [record.as_json(), self.recipes.source, data, inputs is None]
        passed = self.cache / "replayed" / digest(pair)
        if passed.exists():
            return []
        if not (found := replay(record, spec, self.recipes, inputs)):
            with suppress(OSError):  # the note only saves a second replay
                passed.parent.mkdir(parents=True, exist_ok=True)
                passed.touch()
        return found

    def keep(self, record: Record) -> None:
        """Store a checkpoint, or a finished run in place of its checkpoint. Hold the lock."""
        if record.status == "running":
            self.checkpoints.put(record)
        else:
            self.runs.put(record)
            self.checkpoints.remove(record.key)
