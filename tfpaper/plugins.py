"""A user's own code, named by an import path such as "my_file:my_sampler"."""

import hashlib
import sys
from functools import reduce
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from tfpaper import locations
from tfpaper.errors import ParameterError

_executed: dict[tuple[str | None, bytes], ModuleType] = {}


def _source(path: str) -> tuple[ModuleSpec, bytes]:
    if (here := str(locations.caller())) not in sys.path:
        sys.path.append(here)
    module = path.partition(":")[0]
    try:
        found = find_spec(module)
    except (ImportError, ValueError):
        found = None
    if found is None or not found.has_location or not found.origin:
        raise ParameterError(f"{path}: there is no module {module} here or among those installed")
    return found, Path(found.origin).read_bytes()


def _digest(sources: list[tuple[ModuleSpec, bytes]]) -> str:
    content = b"".join(content for _, content in sources)
    return hashlib.sha256(content).hexdigest()[:16] if content else ""


def fingerprint(*names: str) -> str:
    """A hash of the files behind any import paths among the names: an edit makes a new run."""
    return _digest([_source(name) for name in names if ":" in name])


def _module(found: ModuleSpec, content: bytes) -> ModuleType:
    """The module made from these very bytes. `import` would give an earlier version, if any."""
    if (found.origin, content) not in _executed:
        module = module_from_spec(found)
        sys.modules.setdefault(found.name, module)
        if isinstance(found.loader, SourceFileLoader):
            exec(compile(content, found.loader.path, "exec"), vars(module))
        elif found.loader:
            found.loader.exec_module(module)
        _executed[found.origin, content] = module
    return _executed[found.origin, content]


def module_at(path: Path) -> ModuleType:
    """A user's file as a module, which worker processes can import under the same name."""
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    found = spec_from_file_location(path.stem, path)
    assert found is not None
    try:
        sys.modules[found.name] = _module(found, path.read_bytes())
    except Exception as error:
        raise ParameterError(f"cannot import {path}: {error!r}") from error
    return sys.modules[found.name]


def load(code: str, *names: str) -> dict[str, Any]:
    """What the import paths among the names stand for. `code` is their fingerprint in the spec."""
    paths = [name for name in names if ":" in name]
    if _digest(sources := [_source(path) for path in paths]) != code:
        raise ParameterError(
            f"the file behind {' or '.join(paths)} is not the one that this run was planned with: "
            "it has been edited since, or this worker has another copy. Run the command again."
        )
    loaded = {}
    for path, source in zip(paths, sources, strict=True):
        try:
            loaded[path] = reduce(getattr, path.partition(":")[2].split("."), _module(*source))
        except Exception as error:
            raise ParameterError(f"cannot import {path}: {error!r}") from error
    return loaded
