"""A user's own code, named by an import path such as "my_file:my_sampler"."""

from functools import reduce
from typing import Any

from tfpaper.errors import ParameterError
from tfpaper.runs import importing


def modules(*names: str) -> list[str]:
    """The modules of the import paths among the names."""
    return [name.partition(":")[0] for name in names if ":" in name]


def load(*names: str) -> dict[str, Any]:
    """What the import paths among the names stand for."""
    loaded = {}
    for path in (name for name in names if ":" in name):
        module, _, attributes = path.partition(":")
        try:
            loaded[path] = reduce(getattr, attributes.split("."), importing.imported(module))
        except AttributeError as error:
            raise ParameterError(f"cannot import {path}: {error}") from error
    return loaded
