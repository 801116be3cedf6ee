"""The runs that exist already: in the user's cache first, then among the published.

`objection` alone decides whether a record may be used. `find` gives a finished run that may, and
`checked_out` the right to train one. In the cache, a run's versions lie side by side.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple
from uuid import uuid4

from filelock import FileLock, Timeout

from tfpaper import locations
from tfpaper.errors import DamagedError, MissingDataError
from tfpaper.runs import importing, origins, reads
from tfpaper.runs.acceptance import History
from tfpaper.runs.origins import Origin
from tfpaper.runs.recipe import Inputs, recipe_of
from tfpaper.runs.record import Record
from tfpaper.runs.replay import ShortRuns, replay
from tfpaper.runs.spec import Spec, digest
from tfpaper.runs.store import Store

LONG_REPLAY_SECONDS = 1
SILENT = "its code does not say what it reads"
_Objection = tuple[Record, bool, str]  # a record, whether it is published, and why it is not used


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

    With no `cache`, it shows the book as it was published, whatever data are at hand. `command`
    marks the runs that it trains, and a kernel takes those of its `parent` for its own.
    """

    def __init__(
        self,
        notify: Callable[[str], None],
        *,
        cache: bool = True,
        published: bool = True,
        command: str = "",
        parent: str = "",
    ) -> None:
        self.notify, self.cache, self.uses_cache = notify, locations.cache(), cache
        self.command, self._parent = command or uuid4().hex, parent
        self.runs, self.checkpoints = Store(self.cache / "runs"), Store(self.cache / "checkpoints")
        self.published = Store(locations.published())
        chosen = (self.runs, cache), (self.published, published)
        self.stores = [store for store, used in chosen if used]
        self.history, self.short_runs = History(cache=cache), ShortRuns()
        self._data: dict[str, Inputs] = {}
        self._origins: dict[tuple[str, ...], Origin] = {}
        self._replays: dict[str, list[str]] = {}  # by the name of a version
        self._said: set[str] = set()

    def origin(self, spec: Spec) -> Origin:
        """The code and the files that would make a run today. Raises if that code is absent."""
        if spec.modules not in self._origins:
            self._origins[spec.modules] = origins.origin(spec)
        return self._origins[spec.modules]

    def same_code(self, record: Record, spec: Spec) -> bool:
        """Whether today's code made a record, or code that has been accepted for today's."""
        return self.origin(spec).source in self.history.heirs(
            spec.kind, record.provenance["source"]
        )

    def same_files(self, record: Record, spec: Spec, *, published: bool) -> bool:
        """Whether no file in `READS` is known to have changed. A book builds without its data."""
        today = self.origin(spec)
        unknown = today.silent or (published and today.reads == reads.ABSENT)
        return bool(unknown) or today.reads == record.provenance["reads"]

    def change(self, record: Record, spec: Spec, *, published: bool) -> str | None:
        """What has changed of all that a record is known to depend on, if anything has."""
        if not self.same_files(record, spec, published=published):
            return "a file in READS has changed or is absent"
        if not self.same_code(record, spec):
            return (
                "other code made it. If the edit changes no result, "
                f"`tfpaper accept {record.provenance['source']}` keeps such runs"
            )
        data, _, weights = (record.provenance["data"] or "").partition("+")
        with suppress(MissingDataError):
            if self.uses_cache and spec.dataset and self.data(spec).fingerprint != data:
                return "it was made from other data than those at hand"
        if spec.needs:
            if not (source := self._first_usable(self.stores, spec.needs, by_key=True).record):
                return "the run that it starts from is stale or absent"
            if source.weights and weights_hash(source, spec) != weights:
                return "it was made from other weights"
        return None

    def objection(
        self, record: Record, spec: Spec, *, published: bool = True, by_key: bool = False
    ) -> str | None:
        """Why a record or checkpoint may not be used, if there is a reason.

        One that is not `published` must also replay in this process. A finished run of silent code
        serves only the command that trained it, a build, and whoever asks for it `by_key`.
        """
        if why := self.change(record, spec, published=published):
            return why
        if record.provenance.get("command") in (self.command, self._parent):
            return None
        if self.origin(spec).silent and record.status != "running":
            return None if by_key or not self.uses_cache else SILENT
        if not published and (version := _version(record)) not in self._replays:
            self._replays[version] = self._replayed(record, spec)
        found = [] if published else self._replays[version]
        return f"it does not repeat here: {found[0]}" if found else None

    def _replayed(self, record: Record, spec: Spec) -> list[str]:
        """The short run stands in for the book's costly steps, but has none of a reader's code."""
        readers = bool(spec.plugins) or not record.short
        cost = record.provenance["seconds"] / record.step * spec.replayed
        found = self.short_runs.differences(record, spec)
        if not found and (readers or cost < LONG_REPLAY_SECONDS):
            with suppress(MissingDataError):
                return replay(record, spec, self.inputs(spec), final_metrics=readers)
        return found

    def prepare(self, spec: Spec) -> None:
        """Read all that a run needs in order to train, and say if it will not be reused."""
        for name in self.origin(spec).silent:
            importing.refresh(name, self.command)
            self._say(origins.advice(name), about=name)
        if self.origin(spec).reads == reads.ABSENT:
            origins.check_files(spec)
        self.data(spec)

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

    def where(self, spec: Spec, *, by_key: bool = False) -> Store | None:
        """The store from which a finished run would be taken. It waits for no other command."""
        return self._first_usable(self.stores, spec, by_key=by_key).store

    def by_key(self, key: str, spec: Spec) -> Record | str:
        """The run for a caller who names its key, or else why none will do. It takes no lock.

        The key under which an earlier release stored a run may not be its spec's of today.
        """
        found, objections = self._search(self.stores, key, spec, by_key=True)
        return found.record or (self._nearest(objections, spec)[2] if objections else "absent")

    def _search(
        self, stores: list[Store], key: str, spec: Spec, *, by_key: bool
    ) -> tuple[_Found, list[_Objection]]:
        objections: list[_Objection] = []
        for store in stores:
            published = store is self.published
            for name, record in self.versions(store, key).items():
                if not (why := self.objection(record, spec, published=published, by_key=by_key)):
                    return _Found(store, name, record), []
                objections.append((record, published, why))
        return _Found(None, "", None), objections

    def _first_usable(self, stores: list[Store], spec: Spec, *, by_key: bool = False) -> _Found:
        found, objections = self._search(stores, spec.key, spec, by_key=by_key)
        if objections and not (self.origin(spec).silent and self.uses_cache and not by_key):
            _, published, why = self._nearest(objections, spec)
            where = "published" if published else "in the cache"
            about = where + why.partition(":")[0]
            self._say(f"Stale: {spec.key}, {where}, and any like it: {why}.", about=about)
        return found

    def _nearest(self, objections: list[_Objection], spec: Spec) -> _Objection:
        """That to the version which the user would keep, if an edit was undone in between."""
        alike = [x for x in objections if self.same_files(x[0], spec, published=x[1])]
        repeating = (x for x in alike if len(alike) > 1 and not self._replayed(x[0], spec))
        return next(repeating, (alike or objections)[0])

    def _say(self, message: str, about: str) -> None:
        if about not in self._said:
            self._said.add(about)
            self.notify(message)

    def _holds(self, store: Store, key: str) -> bool:
        return key in store or (store is not self.published and bool(store.names(key)))

    def find(self, spec: Spec, *, wait: bool = True, by_key: bool = False) -> Record | None:
        """A finished run that may be used. `wait` for a command that holds it.

        A run with no finished record is not waited for: it may be training for hours.
        """
        if not any(self._holds(store, spec.key) for store in self.stores):
            return None
        with suppress(Timeout), self.lock(spec, blocking=wait):
            return self._first_usable(self.stores, spec, by_key=by_key).record
        return None

    def lacks_weights(self, spec: Spec) -> bool:
        """Whether a finished run is stored with no model, as most published ones are."""
        record = self._first_usable(self.stores, spec, by_key=True).record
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
                    path = self.cache / "locks" / f"{spec.key}@{self.origin(spec).source}"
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
        source = self.find(spec.needs, by_key=True) if spec.needs else None
        return with_weights(self.data(spec), spec, source)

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
        record.provenance |= {"command": self.command, "project": origins.project(spec)}
        if record.status != "running":
            record.short = self.short_runs.of(spec)
        name = _version(record)
        (self.checkpoints if record.status == "running" else self.runs).put(record, name)
        return name


def _version(record: Record) -> str:
    """A name that tells a record from those of the same run under other code, files or settings."""
    made_from = [record.provenance.get(x) for x in ("source", "data", "reads")]
    return f"{record.key}@{digest([*made_from, repr([record.first_losses, record.short])])[:8]}"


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
