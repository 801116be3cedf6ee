"""A user's own code, named by an import path such as "my_file:my_sampler"."""

import hashlib
import sys
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tfpaper.errors import ParameterError


def _file(path: str) -> Path:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    module = path.partition(":")[0]
    try:
        found = find_spec(module)
    except (ImportError, ValueError):
        found = None
    if found is None or not found.has_location or not found.origin:
        raise ParameterError(f"{path}: there is no module {module} here or among those installed")
    return Path(found.origin)


def fingerprint(*names: str) -> str:
    """A hash of the files behind any import paths among the names: an edit makes a new run."""
    content = b"".join(_file(name).read_bytes() for name in names if ":" in name)
    return hashlib.sha256(content).hexdigest()[:16] if content else ""


def load(path: str) -> Any:
    """The function or class at an import path."""
    _file(path)
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise ParameterError(f"cannot import {path}: {error}") from error
