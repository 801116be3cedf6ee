"""The runs that exist already: in the user's cache first, then among the published.

`objection` alone decides whether a record may be used. `find` gives a finished run that may, and
`checked_out` the right to train one. In the cache, a run's versions lie side by side.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from filelock import FileLock, Timeout

from tfpaper import locations
from tfpaper.errors import DamagedError, MissingDataError
from tfpaper.runs import reads, short_runs
from tfpaper.runs.acceptance import History
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.replay import TinyChecks, replay
from tfpaper.runs.spec import Spec, digest
from tfpaper.runs.store import Store

LONG_REPLAY_SECONDS = 1  # beyond this, the checks on tiny models stand in, if they cover the run


@dataclass(frozen=True)
class Checkout:
    """A run in one command's hands: how far it has got, what it reads, and how to save it."""

    record: Record | None
    inputs: Inputs
    save: Callable[[Record], None]


class _Found(NamedTuple):
    store: Store | None
    name: str
    record: Record | None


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
        self.history, self.tiny = History(cache=cache), TinyChecks()
        self._data: dict[str, Inputs] = {}
        self._fingerprints: dict[tuple[str, ...], str] = {}
        self._patched: dict[tuple[str, ...], dict[str, str]] = {}
        self._replays: dict[str, str | None] = {}  # by the name of a version
        self._made: dict[str, str] = {}  # the version of each run that this command has trained
        self._said: set[str] = set()

    def fingerprint(self, spec: Spec) -> str:
        """That of the code which would make a run today. Raises if that code is absent."""
        if spec.modules not in self._fingerprints:
            self._fingerprints[spec.modules] = reads.fingerprint(spec)
        return self._fingerprints[spec.modules]

    def same_code(self, record: Record, spec: Spec) -> bool:
        """Whether today's code made a record, or code that has been accepted for today's."""
        return self.fingerprint(spec) in self.history.heirs(spec, record.provenance["source"])

    def objection(self, record: Record, spec: Spec, *, published: bool = True) -> str | None:
        """Why a record or checkpoint may not be used, if there is a reason.

        One that is not `published` must also replay in this process.
        """
        if not self.same_code(record, spec):
            return (
                f"other code made it ({record.provenance['source']}, and today's is "
                f"{self.fingerprint(spec)}). If the edit changes no result, `tfpaper accept` "
                "keeps such runs"
            )
        read = record.provenance.get("reads", {})
        if change := next(reads.changed(spec, read, allow_absent=published), None):
            return change
        data, _, weights = (record.provenance["data"] or "").partition("+")
        with suppress(MissingDataError):
            if self.uses_cache and spec.dataset and self.data(spec).fingerprint != data:
                return "it was made from other data than those at hand"
        if spec.needs:
            if not (source := self._first_usable(self.stores, spec.needs).record):
                return "the run that it starts from is stale or absent"
            if source.weights and weights_hash(source, spec) != weights:
                return "it was made from other weights"
        if published:
            return None
        if (version := _version(record)) not in self._replays:
            self._replays[version] = self._replayed(record, spec)
        return self._replays[version]

    def _replayed(self, record: Record, spec: Spec) -> str | None:
        if spec.modules not in self._patched:
            self._patched[spec.modules] = reads.patched(spec)
        then, now = record.provenance.get("patched", {}), self._patched[spec.modules]
        if other := sorted(then.items() ^ now.items()):
            return f"it was made with another value of {other[0][0]}"
        inputs, cost = None, record.provenance["seconds"] / record.step * spec.replayed
        covered = (record.probe or record.provenance.get("long_probe")) and not spec.plugins
        if not (covered and cost > LONG_REPLAY_SECONDS):
            with suppress(MissingDataError):
                inputs = self.inputs(spec)
        if found := replay(record, spec, inputs, self.tiny, final_metrics=False):
            return f"its first steps do not repeat here: {found[0]}"
        return None

    def versions(self, store: Store, key: str) -> dict[str, Record]:
        """A store's records of a run by their names, the newest first. None is damaged."""
        found = {}
        for name in [key] if store is self.published else store.names(key):
            try:
                if record := store.get(name):
                    found[name] = record
            except DamagedError as error:
                self._say(f"Damaged: {error}. It is not used.", about=str(error))
        return dict(sorted(found.items(), key=lambda x: x[1].provenance["date"], reverse=True))

    def usable(self, store: Store, spec: Spec) -> Record | None:
        """A store's record of a run, unless each of its versions is damaged or stale."""
        return self._first_usable([store], spec).record

    def where(self, spec: Spec) -> Store | None:
        """The store from which a finished run would be taken. It waits for no other command."""
        return self._first_usable(self.stores, spec).store

    def _first_usable(self, stores: list[Store], spec: Spec) -> _Found:
        today, objections = self.fingerprint(spec), []
        if self.runs in stores and (made := self._made.get(spec.key)):
            return _Found(self.runs, made, self.runs.get(made))
        for store in stores:
            versions = self.versions(store, spec.key)
            for name in sorted(versions, key=lambda x: versions[x].provenance["source"] != today):
                published = store is self.published
                if not (why := self.objection(versions[name], spec, published=published)):
                    return _Found(store, name, versions[name])
                objections.append(("published" if published else "in the cache", why))
        for where, why in objections[:1]:
            about = where + why.partition(":")[0]
            self._say(f"Stale: {spec.key}, {where}, and any like it: {why}.", about=about)
        return _Found(None, "", None)

    def _say(self, message: str, about: str) -> None:
        if about not in self._said:
            self._said.add(about)
            self.notify(message)

    def _holds(self, store: Store, key: str) -> bool:
        return key in store or (store is not self.published and bool(store.names(key)))

    def find(self, spec: Spec, *, wait: bool = True) -> Record | None:
        """A finished run that may be used. `wait` for a command that holds it.

        A run with no finished record is not waited for: it may be training for hours.
        """
        if not any(self._holds(store, spec.key) for store in self.stores):
            return None
        with suppress(Timeout), self.lock(spec, blocking=wait):
            return self._first_usable(self.stores, spec).record
        return None

    def lacks_weights(self, spec: Spec) -> bool:
        """Whether a finished run is stored with no model, as most published ones are."""
        record = self._first_usable(self.stores, spec).record
        return record is not None and not record.weights

    def find_optional(self, spec: Spec) -> Record | None:
        """A run that nobody asked for. It counts only if published, whatever the cache holds."""
        is_published = self.published in self.stores and spec.key in self.published
        return self.find(spec) if is_published else None

    @contextmanager
    def checked_out(self, spec: Spec, *, fresh: bool) -> Iterator[Checkout]:
        """Take a run in hand. Raises `Timeout` if another command has it."""
        with self.lock(spec, blocking=False):
            name, record = "", None if fresh else self.usable(self.runs, spec)
            if not record:
                _, name, record = self._first_usable([self.checkpoints], spec)

            def save(later: Record) -> None:
                nonlocal name
                earlier, name = name, self._save(later, spec)
                if earlier and (earlier != name or later.status != "running"):
                    self.checkpoints.remove(earlier)

            self._set_aside_damaged(spec)
            yield Checkout(record, self.inputs(spec), save)

    @contextmanager
    def lock(self, spec: Spec, *, blocking: bool = True) -> Iterator[None]:
        """The right to read and write one run of today's code. It is freed if its holder dies.

        A cache that cannot be written needs no lock, and can still be read.
        """
        with ExitStack() as held:
            try:
                if self.uses_cache:
                    path = self.cache / "locks" / f"{spec.key}@{self.fingerprint(spec)}"
                    held.enter_context(FileLock(path, blocking=blocking))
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

    def _set_aside_damaged(self, spec: Spec) -> None:
        for store in (self.runs, self.checkpoints):
            for name in store.names(spec.key):
                try:
                    store.get(name)
                except DamagedError:
                    where = store.set_aside(name, self.cache / "set-aside")
                    self.notify(f"The damaged {spec.key} was set aside in {where}.")

    def _save(self, record: Record, spec: Spec) -> str:
        """Store a checkpoint or a finished run, and return its name. Hold the lock."""
        name, today = _version(record), self.fingerprint(spec)
        (self.checkpoints if record.status == "running" else self.runs).put(record, name)
        self.history.has(spec, today)
        if record.status != "running":
            self._made[spec.key] = name
            short, usual = spec.short, not (spec.plugins or record.provenance.get("patched"))
            if short and usual and not short_runs.noted(short.key, [today]):
                short_runs.note(short.key, today, short_runs.tiny(short), published=False)
        return name


def _version(record: Record) -> str:
    """A name that tells a record from those of the same run under other code, files or settings."""
    made_from = [record.provenance.get(x) for x in ("source", "data", "reads", "patched")]
    began = repr([record.first_losses, record.probe, record.provenance.get("long_probe")])
    return f"{record.key}@{digest([*made_from, began])[:8]}"


def weights_hash(source: Record, spec: Spec) -> str:
    """Of what a run takes from the one that it needs."""
    arrays = source.weights | (source.optimiser if spec.trains else {})
    content = b"".join(array.tobytes() for _, array in sorted(arrays.items()))
    return hashlib.sha256(content).hexdigest()[:16]


def with_weights(data: Inputs, spec: Spec, source: Record | None) -> Inputs:
    """A run's data, with the weights in the record of the run that it needs, if any."""
    if spec.needs is None:
        return data
    if source is None or not source.weights:
        raise MissingDataError(
            f"{spec.key} needs the weights of {spec.needs.key}, which are not stored"
        )
    both = f"{data.fingerprint}+{weights_hash(source, spec)}"
    optimiser = source.optimiser if spec.trains else {}
    return Inputs(data.arrays, both, source.weights, source.provenance, optimiser)
