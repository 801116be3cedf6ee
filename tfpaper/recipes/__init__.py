"""Recipes: each turns one kind of spec into steps of the mathematics in `sparse` or `pca`."""

import hashlib
from functools import cache
from pkgutil import resolve_name

from tfpaper import locations
from tfpaper.runs.recipe import Recipe, Recipes
from tfpaper.runs.spec import Spec

# By name, so that nothing imports torch before a run needs it.
_RECIPES = {
    "pca-supervised": "tfpaper.recipes.pca:SupervisedRecipe",
    "pca-on-images": "tfpaper.recipes.pca:OnImagesRecipe",
    "pca-learning": "tfpaper.recipes.learning:LearningRecipe",
    "pca-learner-on-images": "tfpaper.recipes.learning:LearnerOnImagesRecipe",
    "sparse-selection": "tfpaper.recipes.sparse:SelectionRecipe",
    "sparse-transfer": "tfpaper.recipes.sparse:TransferRecipe",
    "sparse-cifar": "tfpaper.recipes.sparse:CifarRecipe",
    "sparse-population": "tfpaper.recipes.theory:PopulationRecipe",
    "sparse-blocks": "tfpaper.recipes.theory:BlocksRecipe",
    "sparse-sample-size": "tfpaper.recipes.theory:SampleSizeRecipe",
}
_SOURCES = (
    "sparse/*.py",
    "pca/*.py",
    "recipes/*.py",
    "plans/*_specs.py",
    "images.py",
    "streams.py",
)


def _recipe_of(spec: Spec) -> type[Recipe]:
    recipe: type[Recipe] = resolve_name(_RECIPES[spec.kind])
    return recipe


@cache
def recipes() -> Recipes:
    """All recipes, with a fingerprint of the code that their results depend on."""
    fingerprint = hashlib.sha256()
    for pattern in _SOURCES:
        for path in sorted(locations.PACKAGE.glob(pattern)):
            fingerprint.update(path.read_text(encoding="utf-8").encode())
    return Recipes(_recipe_of, fingerprint.hexdigest()[:16])
