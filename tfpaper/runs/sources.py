"""The code behind a run: which files it is in, and its fingerprint."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec, resolve_name
from itertools import accumulate
from pathlib import Path

from tfpaper import locations
from tfpaper.errors import ParameterError
from tfpaper.runs.normal_form import code_digest

BOOK = "tfpaper.book."
LIBRARY = ("arrays", "catalogue", "estimators", "images", "pca", "products", "sparse", "streams")
# A run's record gives their versions. They are too large to follow, even if a parameter names one.
FOUNDATIONS = {"numpy", "pydantic", "scipy", "sklearn", "torch", "torchvision"}


class MissingCodeError(ParameterError):
    """A module that a run needs is not on this machine."""


@dataclass(frozen=True)
class Source:
    """What can be read from a module's file."""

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


def is_basic(name: str) -> bool:
    """Whether a module is Python's, or part of one of the `FOUNDATIONS`."""
    top = name.partition(".")[0]
    return top in FOUNDATIONS or top in sys.stdlib_module_names


@cache
def _distributed(folder: Path) -> set[str]:
    """What pip has installed in a folder."""
    lists = (path.read_text(encoding="utf-8") for path in folder.glob("*.dist-info/RECORD"))
    return {line.split(",")[0].split("/")[0] for text in lists for line in text.splitlines()}


@cache
def installed(path: Path) -> bool:
    """Whether a file belongs to Python or to an installed distribution."""
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    if path.is_relative_to(sysconfig.get_path("stdlib")):
        return True
    return any(part.name in _distributed(part.parent) for part in (path, *path.parents))


def locate(name: str, books: list[str] | None = None) -> Path | None:
    """The Python file of a module outside the engine, found without importing anything."""
    top, *inner = name.split(".")
    if name.startswith(BOOK):
        folders, inner = books or locations.modules(), inner[1:]
    elif top == "tfpaper":
        folders = [str(locations.PACKAGE)] if in_library(name) else []
    else:
        if (here := str(locations.caller())) not in sys.path:
            sys.path.append(here)
        try:
            with locations.at_caller():
                found = None if top == "__main__" else find_spec(top)
        except ValueError:
            found = None
        if found is None:
            return None
        if not (folders := list(found.submodule_search_locations or ())):
            is_source = not inner and (found.origin or "").endswith(".py")
            return locations.caller() / str(found.origin) if is_source else None
    places = [Path(locations.caller(), folder, *inner) for folder in folders]
    files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
    return next(filter(Path.is_file, files), None)


def _through_parent(name: str, path: Path | None) -> list[str]:
    """What a name takes from its parent at `path`. The library's packages only pass names on."""
    parent, _, last = name.rpartition(".")
    if path and path.stem == "__init__" and in_library(parent) and last != "*":
        return [passed for passed in read(parent, path).imports if passed.endswith(f".{last}")]
    return [parent]


def closure(*roots: str) -> dict[str, Source]:
    """Some modules, and all that they import from the library, the book and the reader's files.

    The packages of the `roots` are followed even if they are installed.
    """
    found, seen, waiting, books = {}, {""}, list(roots), locations.modules()
    packages = {"tfpaper", *(name.partition(".")[0] for name in roots)}

    @cache
    def place(name: str) -> Path | None:
        above = place(name.rpartition(".")[0]) if "." in name else None
        return locate(name, books) if name and (not above or above.stem == "__init__") else None

    for name in roots:
        if not (
            name.startswith("tfpaper.") or is_basic(name) or name in sys.modules or place(name)
        ):
            raise MissingCodeError(f"there is no module {name} here or among those installed")
    while waiting:
        if (name := waiting.pop()) in seen or is_basic(name):
            continue
        seen.add(name)
        waiting += _through_parent(name, place(name.rpartition(".")[0]))
        if (path := place(name)) and (name.partition(".")[0] in packages or not installed(path)):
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
