"""The code behind a run: which files it is in, its fingerprint, and importing it as it is today."""

import ast
import hashlib
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.util import cache_from_source, find_spec, resolve_name
from itertools import accumulate
from pathlib import Path
from types import ModuleType

import psutil

import tfpaper
from tfpaper import book, locations
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.runs.normal_form import code_digest

BOOK = "tfpaper.book."
LIBRARY = ("arrays", "catalogue", "estimators", "images", "pca", "sparse", "streams")

_in_memory: dict[str, str] = {}  # the digest of each module, as this process imported it


@dataclass(frozen=True)
class Source:
    """A module's file, the digest of its code, and the names that it imports."""

    path: Path
    digest: str
    imports: tuple[str, ...]


def _imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:  # `import a.b` gives access to all of `a` too
                yield from accumulate(alias.name.split("."), "{}.{}".format)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # importing the module will say what is wrong
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


@cache
def _parsed(path: Path, content: bytes, package: str) -> Source:
    try:
        tree = ast.parse(content, path)
    except (SyntaxError, ValueError) as error:
        raise ParameterError(f"cannot import {path}: {error}") from error
    return Source(path, code_digest(tree), tuple(_imported_names(tree, package)))


def read(name: str, path: Path) -> Source:
    """The source of a module in a file."""
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    return _parsed(path, path.read_bytes(), package)


def in_library(name: str) -> bool:
    """Whether a module is part of the library."""
    return name.startswith("tfpaper.") and name.split(".")[1] in LIBRARY


def locate(name: str) -> Path | None:
    """The Python file of a module outside the engine, found without importing anything."""
    top, *inner = name.split(".")
    if name.startswith(BOOK):
        folders, inner = locations.modules(), inner[1:]
    elif top == "tfpaper":
        folders = [str(locations.PACKAGE)] if in_library(name) else []
    else:
        if (here := str(locations.caller())) not in sys.path:
            sys.path.append(here)
        try:
            found = find_spec(top)
        except ValueError:
            found = None
        if found is None:
            return None
        if not (folders := list(found.submodule_search_locations or ())):
            is_source = not inner and (found.origin or "").endswith(".py")
            return Path(str(found.origin)) if is_source else None
    places = [Path(folder, *inner) for folder in folders]
    files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
    return next(filter(Path.is_file, files), None)


def _is_foreign(name: str, path: Path) -> bool:
    """Whether a module is Python's, or that of another installed package."""
    top = name.partition(".")[0]
    installed = bool({"site-packages", "dist-packages"} & set(path.parts))
    return top != "tfpaper" and (installed or top in sys.stdlib_module_names)


def _through_parent(name: str) -> list[str]:
    """What a dotted name takes from its parent. The library's packages only pass names on."""
    parent, _, last = name.rpartition(".")
    path = locate(parent) if in_library(parent) and last != "*" else None
    if path and path.stem == "__init__":
        return [passed for passed in read(parent, path).imports if passed.endswith(f".{last}")]
    return [parent]


def closure(*roots: str) -> dict[str, Source]:
    """Some modules, and all that they import from the library, the book and the reader's files."""
    found, seen, waiting = {}, {""}, list(roots)
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        waiting += _through_parent(name)
        if (path := locate(name)) and not _is_foreign(name, path):
            found[name] = read(name, path)
            waiting += found[name].imports
    return found


def fingerprint(*roots: str) -> str:
    """A hash of the `closure`. Modules outside `tfpaper` have a hash of their own, after a plus."""
    ours: list[str] = []
    theirs: list[str] = []
    for name, source in closure(*roots).items():
        part = ours if name.startswith("tfpaper.") else theirs
        part.append(f"{name} {source.digest}")
    parts = [ours, theirs] if theirs else [ours]
    texts = ("\n".join(sorted(part)) for part in parts)
    return "+".join(hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts)


def _outdated(name: str, source: Source) -> bool:
    """Whether this process holds a module, and it may differ from its file."""
    if name not in sys.modules:
        return False
    if name in _in_memory:
        return _in_memory[name] != source.digest
    # Someone else imported it, at some time since. A process's start is known only roughly.
    since = tfpaper.IMPORTED if name.startswith("tfpaper.") else psutil.Process().create_time() - 2
    elsewhere = not source.path.samefile(sys.modules[name].__file__ or source.path)
    return elsewhere or since < source.path.stat().st_mtime <= time.time()


def imported(name: str) -> ModuleType:
    """A module as its files are now. After an edit, `import` would give the earlier version."""
    book.__path__[:] = locations.modules()
    sources = closure(name)
    outdated = [module for module, source in sources.items() if _outdated(module, source)]
    if edited := next(filter(in_library, outdated), None):
        raise TfpaperError(
            f"{sources[edited].path} was edited after this process imported it. "
            "Restart the kernel or the worker, or give the command again."
        )
    for module in outdated:  # Python trusts its compiled copy within the second of an edit
        with suppress(OSError):
            Path(cache_from_source(str(sources[module].path))).unlink()
    if outdated:
        _forget({module for module in (*_in_memory, *sources) if not in_library(module)})
    if name not in sys.modules:
        invalidate_caches()
    _in_memory.update({module: source.digest for module, source in sources.items()})
    try:
        return import_module(name)
    except Exception as error:
        raise ParameterError(f"cannot import {locate(name) or name}: {error!r}") from error


def _forget(names: set[str]) -> None:
    for name in names:
        _in_memory.pop(name, None)
        parent, _, child = name.rpartition(".")
        if sys.modules.pop(name, None) and parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)
