"""The points of a grid of parameters."""

import math
from collections.abc import Iterable, Mapping
from itertools import islice, product
from typing import Any

from tfpaper.errors import ParameterError
from tfpaper.plans.parameters import alternatives

LARGEST_GRID = 10_000


def _values(name: str, values: Iterable[Any]) -> list[Any]:
    try:
        if isinstance(values, str):
            return list(alternatives(values))
        return list(islice(values, LARGEST_GRID + 1))
    except (TypeError, ValueError) as error:
        raise ParameterError(f"cannot vary {name} over {values}: {error}") from error


def points(vary: Mapping[str, Iterable[Any]], given: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each choice of one value for each name. Values may be text, as in "5,10" or "0-9"."""
    if twice := vary.keys() & given.keys():
        raise ParameterError(f"{min(twice)!r} is set twice")
    if "device" in vary:
        raise ParameterError("the device is no part of a run, so it cannot be varied")
    lists = [_values(name, values) for name, values in vary.items()]
    if not all(lists):
        raise ParameterError("each parameter in `vary` needs at least one value")
    if math.prod(map(len, lists)) > LARGEST_GRID:
        raise ParameterError(f"a grid has at most {LARGEST_GRID:,} points: vary fewer values")
    return [dict(zip(vary, values, strict=True)) for values in product(*lists)]
