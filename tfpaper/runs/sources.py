"""The code behind a run: which files it is in, its fingerprint, and importing it as it is today."""

import ast
import hashlib
import os
import runpy
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.util import cache_from_source, find_spec, resolve_name
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

import tfpaper
from tfpaper import book, locations
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.runs import watching
from tfpaper.runs.normal_form import code_digest

BOOK = "tfpaper.book."
LIBRARY = ("arrays", "catalogue", "estimators", "images", "pca", "products", "sparse", "streams")
# A run's record gives their versions. They are too large to follow, even if a parameter names one.
FOUNDATIONS = {"numpy", "pydantic", "scipy", "sklearn", "torch", "torchvision"}

_in_memory: dict[str, str] = {}  # the `state` of each module, as this process imported it


class MissingCodeError(ParameterError):
    """A module that a run needs is not on this machine."""


@dataclass(frozen=True)
class Source:
    """What can be read from a module's file."""

    path: Path
    digest: str
    imports: tuple[str, ...]
    computed_imports: tuple[str, ...]  # its strings, if it imports by name
    variables: tuple[str, ...]  # its strings, if it reads the environment
    constants: dict[str, Any]  # the names that it sets once, to a literal
    functions: tuple[str, ...]  # those that it defines with no decorator

    @property
    def state(self) -> str:
        """All that importing it now would depend on, but for the files that it opens."""
        return repr([self.digest, *map(os.environ.get, self.variables)])


def _imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:  # `import a.b` gives access to all of `a` too
                yield from accumulate(alias.name.split("."), "{}.{}".format)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # importing the module will say what is wrong
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _constants(tree: ast.Module) -> Iterator[tuple[str, Any]]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    times = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                with suppress(ValueError, TypeError):
                    # What starts empty is there to be filled.
                    if value and times[name] == 1 and ast.literal_eval(value) not in ([], {}):
                        yield name, ast.literal_eval(value)


@cache
def _parsed(path: Path, content: bytes, package: str) -> Source:
    try:
        tree = ast.parse(content, path)
    except (SyntaxError, ValueError) as error:
        raise ParameterError(f"cannot import {path}: {error}") from error
    nodes = list(ast.walk(tree))
    used = {getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes}
    texts = (node.value for node in nodes if isinstance(node, ast.Constant))
    words = tuple(x for x in texts if isinstance(x, str) and x.replace(".", "_").isidentifier())
    return Source(
        path,
        code_digest(tree),
        tuple(_imported_names(tree, package)),
        words if used & {"import_module", "__import__"} else (),
        words if used & {"environ", "getenv"} else (),
        dict(_constants(tree)),
        tuple(x.name for x in tree.body if isinstance(x, ast.FunctionDef) and not x.decorator_list),
    )


def read(name: str, path: Path) -> Source:
    """The source of a module in a file."""
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    return _parsed(path, path.read_bytes(), package)


def in_library(name: str) -> bool:
    """Whether a module is part of the library."""
    return name.startswith("tfpaper.") and name.split(".")[1] in LIBRARY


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


def _is_basic(name: str) -> bool:
    """Whether a module is Python's, or part of one of the `FOUNDATIONS`."""
    top = name.partition(".")[0]
    return top in FOUNDATIONS or top in sys.stdlib_module_names


def home(name: str, path: Path) -> Path:
    """The folder from which a module is imported. For one of the book, the folder that it is in."""
    depth = name.count(".") + (path.stem == "__init__")
    return path.parent if name.startswith(BOOK) else path.parents[depth]


def homes(*roots: str) -> dict[str, Path]:
    """The `home` of each of some modules that a run cannot do without."""
    found = {}
    for name in dict.fromkeys(x for x in roots if not _is_basic(x) and not in_library(x)):
        if path := locate(name):
            found[name] = home(name, path)
        elif not name.startswith("tfpaper.") and name not in sys.modules:
            raise MissingCodeError(f"there is no module {name} here or among those installed")
    return found


def _through_parent(name: str, path: Path | None) -> list[str]:
    """What a name takes from its parent at `path`. The library's packages only pass names on."""
    parent, _, last = name.rpartition(".")
    if path and path.stem == "__init__" and in_library(parent) and last != "*":
        return [passed for passed in read(parent, path).imports if passed.endswith(f".{last}")]
    return [parent]


def closure(*roots: str) -> dict[str, Source]:
    """Some modules, and all that they import from the library, the book and the files beside them.

    The packages of the `roots` are followed even if they are installed.
    """
    found, seen, waiting = {}, {""}, list(roots)
    packages, near = {name.partition(".")[0] for name in roots}, homes(*roots)
    folders, books = {locations.caller(), *near.values()}, locations.modules()

    @cache
    def place(name: str) -> Path | None:
        above = place(name.rpartition(".")[0]) if "." in name else None
        return locate(name, books) if name and (not above or above.stem == "__init__") else None

    while waiting:
        if (name := waiting.pop()) in seen or _is_basic(name):
            continue
        seen.add(name)
        waiting += _through_parent(name, place(name.rpartition(".")[0]))
        if not (path := place(name)):
            continue
        if name.partition(".")[0] in {"tfpaper", *packages} or (
            home(name, path) in folders and not watching.installed(path)
        ):
            found[name] = read(name, path)
            waiting += found[name].imports
    return found


def _file_of(name: str) -> Path | None:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return Path(file).absolute() if isinstance(file, str) and file.endswith(".py") else None


def loaded(followed: dict[str, Source]) -> dict[str, Source]:
    """A `closure`, with the reader's further modules that it has loaded, wherever they lie."""
    found = dict(followed)
    waiting = [source for name, source in found.items() if not in_library(name)]
    while waiting:
        source = waiting.pop()
        names = [*source.imports, *source.computed_imports]
        names += [name.rpartition(".")[0] for name in source.imports]
        code = {x.absolute() for x in watching.opened.get(source.path, ()) if x.suffix == ".py"}
        if unnamed := code - {other.path for other in found.values()}:
            names += [name for name in list(sys.modules) if _file_of(name) in unnamed]
        for name in names:
            if name in found or name.startswith("tfpaper.") or _is_basic(name):
                continue
            if (path := _file_of(name)) and path.is_file() and watching.is_readers(path):
                found[name] = read(name, path)
                waiting.append(found[name])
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
    """Whether this process holds a module, and importing it again might give another."""
    if name not in sys.modules:
        return False
    files = watching.opened.get(source.path, {})
    if any(watching.digest(path) != then for path, then in list(files.items())):
        return True
    if not source.path.samefile(sys.modules[name].__file__ or source.path):
        return True
    if name in _in_memory:
        return _in_memory[name] != source.state
    # Someone else imported it, at some time since. A process's start is known only roughly.
    since = tfpaper.IMPORTED if name.startswith("tfpaper.") else psutil.Process().create_time() - 2
    paths = (locations.caller() / path for path in (source.path, *files))
    return any(since < path.stat().st_mtime <= time.time() for path in paths if path.exists())


def _see_what_it_opened(name: str, source: Source) -> None:
    """Execute a module once more, if the reader imported it while nothing was watching."""
    unseen = name in sys.modules and name not in _in_memory and source.path not in watching.opened
    if unseen and not name.startswith("tfpaper."):
        with suppress(Exception), watching.watched():
            runpy.run_path(str(source.path), run_name=name)


def imported(name: str) -> ModuleType:
    """A module as its files are now. After an edit, `import` would give the earlier version."""
    book.__path__[:] = locations.modules()
    if not name.startswith("tfpaper."):
        for folder in homes(name).values():
            watching.named |= {folder / (top := name.partition(".")[0]), folder / f"{top}.py"}
    sources = loaded(closure(name))
    for module, source in sources.items():
        _see_what_it_opened(module, source)
    outdated = [module for module, source in sources.items() if _outdated(module, source)]
    if edited := next(filter(in_library, outdated), None):
        raise TfpaperError(
            f"{sources[edited].path} was edited after this process imported it. "
            "Restart the kernel or the worker, or give the command again."
        )
    if outdated:
        _forget({module for module in (*_in_memory, *sources) if not in_library(module)})
    if new := name not in sys.modules:
        invalidate_caches()
    try:
        with watching.watched():
            found = import_module(name)
    except Exception as error:
        raise ParameterError(f"cannot import {locate(name) or name}: {error!r}") from error
    finally:
        for module, source in (loaded(sources) if new else sources).items():
            if module in sys.modules:
                _in_memory.setdefault(module, source.state)
    return found


def _forget(names: set[str]) -> None:
    for name in names:
        _in_memory.pop(name, None)
        if path := _file_of(name):
            watching.opened.pop(path, None)
            with suppress(OSError):  # Python trusts its compiled copy within the second of an edit
                compiled = Path(cache_from_source(str(path)))
                if compiled.stat().st_mtime < path.stat().st_mtime + 2:
                    compiled.unlink()
        parent, _, child = name.rpartition(".")
        if sys.modules.pop(name, None) and parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)
