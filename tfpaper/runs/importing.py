"""Importing a module as its files are today. After an edit, `import` gives the earlier version."""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module, invalidate_caches, reload
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

import tfpaper
from tfpaper import book, locations
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.runs import reads, sources
from tfpaper.runs.sources import Source

_in_memory: dict[str, str] = {}  # the `_state` of each module when this process imported it
_as_executed: dict[str, dict[str, Any]] = {}  # the names of those that only we have imported
_served: dict[str, str] = {}  # the command that last used each module with no READS


def _state(name: str, source: Source) -> str:
    return source.digest + reads.digest([sys.modules[name]])


def _file_of(name: str) -> Path | None:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return locations.caller() / file if isinstance(file, str) and file.endswith(".py") else None


def _listed(name: str) -> list[Path]:
    return [file for _, file in reads.files(reads.listed(sys.modules[name]))]


def _outdated(name: str, source: Source) -> bool:
    """Whether importing a module that this process holds might give another."""
    if (file := _file_of(name)) and file.resolve() != source.path.resolve():
        return True
    if name in _in_memory:
        return _in_memory[name] != _state(name, source)
    # Someone else imported it, at some time since. A process's start is known only roughly.
    since = tfpaper.IMPORTED if name.startswith("tfpaper.") else psutil.Process().create_time() - 2
    return any(since < x.stat().st_mtime <= time.time() for x in (source.path, *_listed(name)))


def imported(name: str) -> ModuleType:
    """A module, imported again if its code or a file in its `READS` has changed."""
    book.__path__[:] = locations.modules()
    held = {x: source for x, source in sources.closure(name).items() if x in sys.modules}
    outdated = [module for module, source in held.items() if _outdated(module, source)]
    if edited := next(filter(sources.in_library, outdated), None):
        raise TfpaperError(
            f"{held[edited].path} was edited after this process imported it. "
            "Restart the kernel or the worker, or give the command again."
        )
    if outdated:
        # The book's modules all go together, lest one keep a class that another has made anew.
        listed = {file for module in outdated for file in _listed(module)}
        others = [
            x for x in list(sys.modules) if x.startswith(sources.BOOK) or _file_of(x) in listed
        ]
        forget(x for x in {*_in_memory, *held, *others} if not sources.in_library(x))
    if name in sys.modules:
        _note(held, set())
        return sys.modules[name]
    before = set(sys.modules)
    invalidate_caches()
    try:
        with locations.at_caller():
            return import_module(name)
    except Exception as error:
        raise ParameterError(f"cannot import {sources.locate(name) or name}: {error!r}") from error
    finally:
        _note(sources.closure(name), sys.modules.keys() - before)


def _note(closure: dict[str, Source], new: set[str]) -> None:
    for name in closure.keys() & sys.modules.keys() - _in_memory.keys():
        _in_memory[name] = _state(name, closure[name])
        if name in new:
            _as_executed[name] = dict(vars(sys.modules[name]))


def refresh(name: str, command: str) -> None:
    """Execute a module with no `READS` again for a new command, since it may hold an old table.

    One that the reader imported, or has assigned to, is left as they hold it.
    """
    if _served.setdefault(name, command) == command:
        return
    _served[name], closure = command, sources.closure(name)
    own = [x for x in closure if x == name or not x.startswith("tfpaper.")]
    held = [x for x in list(sys.modules) if x in own]  # each after those that it imports
    if all(map(_untouched, held)):
        for module in held:
            with locations.at_caller():
                _as_executed[module] = dict(vars(reload(sys.modules[module])))


def _untouched(name: str) -> bool:
    then, now = _as_executed.get(name), vars(sys.modules[name])
    return then is not None and all(now.get(key) is value for key, value in then.items())


def forget(names: Iterable[str]) -> None:
    """Let the next import of these modules execute their files."""
    for name in set(names):
        for known in (_in_memory, _as_executed, _served):
            known.pop(name, None)
        if path := _file_of(name):
            with suppress(OSError):  # Python trusts its compiled copy within the second of an edit
                compiled = Path(cache_from_source(str(path)))
                if compiled.stat().st_mtime < path.stat().st_mtime + 2:
                    compiled.unlink()
        parent, _, child = name.rpartition(".")
        if sys.modules.pop(name, None) and parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)
