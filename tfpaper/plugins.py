"""A user's own code, named by an import path such as "my_file:my_sampler"."""

import hashlib
from functools import reduce
from typing import Any

from tfpaper.errors import ParameterError
from tfpaper.runs import sources


def modules(*names: str) -> list[str]:
    """The modules of the import paths among the names."""
    return [name.partition(":")[0] for name in names if ":" in name]


def fingerprint(*names: str) -> str:
    """A hash of the files behind any import paths among the names: an edit makes a new run."""
    content = b""
    for module in modules(*names):
        if not (path := sources.locate(module)):
            raise ParameterError(f"there is no module {module} here or among those installed")
        content += path.read_bytes()
    return hashlib.sha256(content).hexdigest()[:16] if content else ""


def load(code: str, *names: str) -> dict[str, Any]:
    """What the import paths among the names stand for. `code` is their fingerprint in the spec."""
    paths = [name for name in names if ":" in name]
    if fingerprint(*paths) != code:
        raise ParameterError(
            f"the file behind {' or '.join(paths)} is not the one that this run was planned with: "
            "it has been edited since, or this worker has another copy. Run the command again."
        )
    loaded = {}
    for path in paths:
        module, _, attributes = path.partition(":")
        try:
            loaded[path] = reduce(getattr, attributes.split("."), sources.imported(module))
        except AttributeError as error:
            raise ParameterError(f"cannot import {path}: {error}") from error
    return loaded
