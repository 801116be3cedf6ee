"""Saving a recipe with its optimisers, and finding out whether that is all of its state."""

import functools
import hashlib
import itertools
import json
import random
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from tfpaper.errors import TfpaperError
from tfpaper.runs import sources
from tfpaper.runs.pins import seed_globals
from tfpaper.runs.recipe import Inputs, Recipe
from tfpaper.runs.record import Arrays
from tfpaper.runs.spec import Spec
from tfpaper.runs.torch_recipes import copies

KEPT = "kept/"  # the start of the names under which a checkpoint holds optimisers
TRIAL_STEPS = 3


def _optimisers(recipe: Recipe) -> Iterator[tuple[str, Optimizer | LRScheduler]]:
    for name, value in recipe.optimisers().items():
        if isinstance(value, Optimizer | LRScheduler):
            yield KEPT + name, value


def _packed(value: Any, name: str, arrays: Arrays) -> Any:
    """A state as JSON, with its tensors put among the `arrays`."""
    if isinstance(value, Tensor):
        arrays |= copies({name: value})
        return {"tensor": name}
    if isinstance(value, dict):
        items = [[k, _packed(v, f"{name}/{k}", arrays)] for k, v in value.items()]
        return {"items": items, "counter": isinstance(value, Counter)}
    if isinstance(value, list | tuple):
        return [_packed(item, f"{name}/{index}", arrays) for index, item in enumerate(value)]
    if isinstance(value, bool | int | float | str | None):
        return value
    raise TfpaperError(f"cannot save {name.removeprefix(KEPT)}, which is a {type(value).__name__}")


def _unpacked(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, dict) and "tensor" in value:
        return torch.tensor(arrays[value["tensor"]])
    if isinstance(value, dict):
        items = {key: _unpacked(item, arrays) for key, item in value["items"]}
        return Counter(items) if value.get("counter") else items
    return [_unpacked(item, arrays) for item in value] if isinstance(value, list) else value


def optimiser_state(recipe: Recipe) -> Arrays:
    """The state of each optimiser and scheduler of a recipe."""
    arrays: Arrays = {}
    for name, optimiser in _optimisers(recipe):
        outline = json.dumps(_packed(optimiser.state_dict(), name, arrays))
        arrays[name] = np.frombuffer(outline.encode(), np.uint8)
    return arrays


def checkpoint(recipe: Recipe) -> Arrays:
    """A recipe's own state, with that of its optimisers."""
    return recipe.state() | optimiser_state(recipe)


def resume(recipe: Recipe, arrays: Arrays) -> None:
    """Continue from a `checkpoint`."""
    recipe.load({name: array for name, array in arrays.items() if not name.startswith(KEPT)})
    for name, optimiser in _optimisers(recipe):
        if name in arrays:
            saved = _unpacked(json.loads(arrays[name].tobytes()), arrays)
            optimiser.load_state_dict(optimiser.state_dict() | saved)


def take_over(optimiser: Optimizer, inputs: Inputs) -> None:
    """Go on with the moments of the run that this one starts from, at this one's own rate."""
    if (outline := inputs.optimiser.get(f"{KEPT}optimiser")) is not None:
        earlier = _unpacked(json.loads(outline.tobytes()), inputs.optimiser)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": earlier["state"]})


def _is_ours_or_readers(module: str | None) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    known = module == "__main__" or (module or "").startswith("tfpaper.")
    return known or bool(file and not sources.installed(Path(file)))


def _parts(value: Any) -> list[Any]:
    """What an object holds that a step might change."""
    if isinstance(value, dict):
        return [value[k] for k in sorted(value, key=lambda k: k if isinstance(k, str) else "")]
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, FunctionType):
        names = value.__code__.co_names if _is_ours_or_readers(value.__module__) else ()
        used = [value.__globals__.get(name) for name in names]
        own = [] if (value.__module__ or "").startswith("tfpaper.runs") else used
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [*cells, value.__defaults__, *own]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, Inputs | Spec | type):
        return []
    if isinstance(value, nn.Module) and "_orig_mod" in value._modules:  # it is compiled
        return [value._orig_mod]
    followed = isinstance(value, nn.Module | Optimizer | LRScheduler)
    if followed or _is_ours_or_readers(type(value).__module__):
        attributes = getattr(value, "__dict__", {}) | {"_compiled_call_impl": None}
        return [attributes, vars(type(value)).get("forward")]
    return []


def _whole_state(recipe: Recipe) -> list[str]:
    """Every number that can be reached from a recipe, in hooks and closures too."""
    found, seen, waiting = [], dict[int, Any](), list[Any]([recipe])
    while waiting:
        value = waiting.pop()
        if isinstance(value, int | float | np.generic | itertools.count):
            found.append(repr(value))
        elif isinstance(value, Tensor):
            waiting.append(value.detach().flatten().contiguous().view(torch.uint8).numpy())
        elif isinstance(value, np.ndarray):
            found.append(hashlib.sha256(np.ascontiguousarray(value).data).hexdigest())
        elif isinstance(value, random.Random):
            found.append(repr(value.getstate()))
        elif isinstance(value, tuple) or id(value) not in seen:
            seen[id(value)] = value
            waiting += _parts(value)
    return found


def resumes_exactly(spec: Spec, fresh: Callable[[], Recipe]) -> bool:
    """Whether a new recipe, given a checkpoint, goes on as the live one does and is then its like.

    The two are compared whole, since a count that is lost may act only much later.
    """

    def steps(recipe: Recipe, some: range) -> list[str]:
        losses = []
        for t in some:
            seed_globals(spec, spec.earlier_steps + t)
            losses.append(repr(float(recipe.step(t))))
        return losses

    cut = min(TRIAL_STEPS, spec.total_steps - 1)
    after = range(cut, min(cut + TRIAL_STEPS, spec.total_steps))
    try:
        steps(recipe := fresh(), range(cut))
        saved = checkpoint(recipe)
        live = steps(recipe, after), _whole_state(recipe)
        del recipe
        resume(recipe := fresh(), saved)
        return live == (steps(recipe, after), _whole_state(recipe))
    except Exception:  # whatever cannot be saved or restored can still train in one go
        return False
