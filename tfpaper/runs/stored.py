"""The runs that exist already: in the user's cache first, then among the published.

`objection` alone decides whether a record may be used. `find` gives a finished run that may, and
`checked_out` the right to train one.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from filelock import FileLock, Timeout

from tfpaper import locations
from tfpaper.errors import DamagedError, MissingDataError
from tfpaper.runs import acceptance, sources
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.spec import Spec
from tfpaper.runs.store import Store


@dataclass(frozen=True)
class Checkout:
    """A run in one command's hands: how far it has got, what it reads, and how to save it."""

    record: Record | None
    inputs: Inputs
    save: Callable[[Record], None]


class StoredRuns:
    """The stores that one command or call uses. `notify` hears of records that are passed over.

    With no `cache`, it shows the book as it was published, whatever data are at hand.
    """

    def __init__(
        self, notify: Callable[[str], None], *, cache: bool = True, published: bool = True
    ) -> None:
        self.notify, self.cache, self.uses_cache = notify, locations.cache(), cache
        self.runs, self.checkpoints = Store(self.cache / "runs"), Store(self.cache / "checkpoints")
        self.published = Store(locations.published())
        chosen = (self.runs, cache), (self.published, published)
        self.stores = [store for store, used in chosen if used]
        self.pairs = acceptance.read(locations.installed_records())
        self.pairs += acceptance.read(self.published.root)
        self.pairs += acceptance.read(self.cache) if cache else []
        self._data: dict[str, Inputs] = {}
        self._fingerprints: dict[tuple[str, ...], str] = {}
        self._said: set[str] = set()

    def fingerprint(self, spec: Spec) -> str:
        """That of the code which would make a run today."""
        if spec.modules not in self._fingerprints:
            self._fingerprints[spec.modules] = sources.fingerprint(*spec.modules)
        return self._fingerprints[spec.modules]

    def same_code(self, record: Record, spec: Spec) -> bool:
        """Whether today's code made a record, or code that has been accepted for today's."""
        accepted = acceptance.equivalents(record.provenance["source"], self.pairs)
        return self.fingerprint(spec) in accepted or acceptance.holds_from_0_1(
            record, spec, self.pairs
        )

    def accept(self, store: Store, old: str, new: str) -> None:
        """Note that two fingerprints give the same results: with the book, or in the cache."""
        folder = store.root if store is self.published else self.cache
        acceptance.note(folder, (old, new), self.cache / "locks")
        self.pairs.append((old, new))

    def objection(self, record: Record, spec: Spec) -> str | None:
        """Why a record or checkpoint may not be used, if there is a reason."""
        if not self.same_code(record, spec):
            return (
                f"other code made it ({record.provenance['source']}, and today's is "
                f"{self.fingerprint(spec)}). If the edit changes no result, `tfpaper accept` "
                "keeps such runs"
            )
        made_from = record.provenance["data"] or ""
        data, _, weights = made_from.partition("+")
        with suppress(MissingDataError):
            if self.uses_cache and spec.dataset and self.data(spec).fingerprint != data:
                return "it was made from other data than those at hand"
        if spec.needs and (source := self.find(spec.needs)) and source.weights:
            return None if _hash(source) == weights else "it was made from other weights"
        return None

    def usable(self, store: Store, spec: Spec) -> Record | None:
        """A store's record of a run, unless it is damaged or stale. It changes nothing."""
        try:
            record = store.get(spec.key)
        except DamagedError as error:
            self._say(f"Damaged: {error}. It is not used.", about=str(error))
            return None
        if record and (why := self.objection(record, spec)):
            where = "published" if store is self.published else "in the cache"
            self._say(f"Stale: {spec.key}, {where}, and any like it: {why}.", about=where + why)
            return None
        return record

    def _say(self, message: str, about: str) -> None:
        if about not in self._said:
            self._said.add(about)
            self.notify(message)

    def find(self, spec: Spec, *, wait: bool = True) -> Record | None:
        """A finished run that may be used. `wait` for a command that holds it.

        A run with no finished record is not waited for: it may be training for hours.
        """
        if not any(spec.key in store for store in self.stores):
            return None
        with suppress(Timeout), self.lock(spec, blocking=wait):
            return next(filter(None, (self.usable(store, spec) for store in self.stores)), None)
        return None

    @contextmanager
    def checked_out(self, spec: Spec, *, fresh: bool) -> Iterator[Checkout]:
        """Take a run in hand. Raises `Timeout` if another command has it."""
        with self.lock(spec, blocking=False):
            finished = None if fresh else self.usable(self.runs, spec)
            record = finished or self.usable(self.checkpoints, spec)
            if not record:
                self._set_aside(self.checkpoints, spec)
            yield Checkout(record, self.inputs(spec), lambda later: self._save(later, spec))

    @contextmanager
    def lock(self, spec: Spec, *, blocking: bool = True) -> Iterator[None]:
        """The right to read and write one run. The system frees it if its holder dies.

        A cache that cannot be written needs no lock, and can still be read.
        """
        with ExitStack() as held:
            try:
                if self.uses_cache:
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
            self._data[spec.key] = recipe_of(spec).read_inputs(spec)
        return self._data[spec.key]

    def inputs(self, spec: Spec) -> Inputs:
        """A run's data set, with the weights of the run that it needs."""
        return with_weights(self.data(spec), spec, self.find(spec.needs) if spec.needs else None)

    def _set_aside(self, store: Store, spec: Spec) -> None:
        """Move a damaged or stale record out of the way of a new one. Hold the run's lock."""
        if spec.key in store and not self.usable(store, spec):
            where = store.set_aside(spec.key, self.cache / "set-aside")
            self.notify(f"The earlier {spec.key} was set aside in {where}.")

    def _save(self, record: Record, spec: Spec) -> None:
        """Store a checkpoint, or a finished run in place of its checkpoint. Hold the lock."""
        if record.status == "running":
            self.checkpoints.put(record)
        else:
            self._set_aside(self.runs, spec)
            self.runs.put(record)
            self.checkpoints.remove(record.key)


def _hash(record: Record) -> str:
    content = b"".join(array.tobytes() for _, array in sorted(record.weights.items()))
    return hashlib.sha256(content).hexdigest()[:16]


def with_weights(data: Inputs, spec: Spec, source: Record | None) -> Inputs:
    """A run's data, with the weights in the record of the run that it needs, if any."""
    if spec.needs is None:
        return data
    if source is None or not source.weights:
        raise MissingDataError(
            f"{spec.key} needs the weights of {spec.needs.key}, which are not stored. "
            "Train both with --fresh."
        )
    both = f"{data.fingerprint}+{_hash(source)}"
    return Inputs(data.arrays, both, source.weights, source.provenance)
