"""Recipes: each turns one kind of spec into steps of the mathematics in `sparse` or `pca`."""

import hashlib
from functools import cache
from pkgutil import resolve_name

from tfpaper import locations
from tfpaper.runs.recipe import Recipe, Recipes
from tfpaper.runs.spec import Spec

_SOURCES = (
    "sparse/*.py",
    "pca/*.py",
    "recipes/*.py",
    "plans/*_specs.py",
    "images.py",
    "streams.py",
)


def _recipe_of(spec: Spec) -> type[Recipe]:
    """Specs name their recipes, so that nothing imports torch before a run needs it."""
    path = spec.made_by if ":" in spec.made_by else f"{type(spec).__module__}:{spec.made_by}"
    recipe: type[Recipe] = resolve_name(path)
    return recipe


@cache
def recipes() -> Recipes:
    """All recipes, with a fingerprint of the code that their results depend on."""
    fingerprint = hashlib.sha256()
    for pattern in _SOURCES:
        for path in sorted(locations.PACKAGE.glob(pattern)):
            fingerprint.update(path.read_text(encoding="utf-8").encode())
    return Recipes(_recipe_of, fingerprint.hexdigest()[:16])
