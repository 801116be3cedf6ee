"""The plan of the chapter in which a transformer learns PCA."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from tfpaper import plugins
from tfpaper.plans.parameters import (
    Count,
    Positive,
    Seeds,
    Several,
    whole,
)
from tfpaper.plans.pca import Distribution, check_model
from tfpaper.plans.pca_specs import LearnerOnImages, Learning
from tfpaper.plans.plan import Plan, Planned

FINAL = "tied weights"
RECIPES = {  # design, objective, optimiser
    "1 − cos²": ("plain", "cosine", "adam"),
    "component loss": ("plain", "components", "adam"),
    "component loss, Muon": ("plain", "components", "muon"),
    "tied weights, 1 − cos²": ("tied", "cosine", "adam"),
    FINAL: ("tied", "components", "adam"),
}


class LearningPlan(Plan):
    """The final recipe for each seed, and the others for the first seed alone."""

    quick = {"steps": 20, "n_test": 64, "seeds": [0]}

    panels: Several[Literal["final", "recipes", "stall", "images"]]
    N: Annotated[int, whole(2, 10_000)]
    D: Annotated[int, whole(2, 784)]
    k: Count
    layers: Count
    heads: Count
    width: Count
    rate: Positive
    tied_layers: Count
    tied_heads: Count
    channels: Count
    tied_rate: Positive
    stall_D: Count
    distribution: Distribution
    datasets: Several[Literal["mnist", "fashion-mnist"]]
    steps: Count
    batch_size: Count
    n_test: Annotated[int, whole(2)]
    seeds: Seeds

    def check(self) -> None:
        list(self.runs())

    def _spec(self, recipe: str, seed: int, D: int) -> Learning:
        design, objective, optimiser = RECIPES[recipe]
        plain = self.layers, self.heads, self.width, self.rate
        tied = self.tied_layers, self.tied_heads, self.channels, self.tied_rate
        names = "layers", "heads", "width", "rate"
        settings: dict[str, Any] = {
            **dict(zip(names, tied if design == "tied" else plain, strict=True)),
            **{name: getattr(self, name) for name in ("N", "k", "steps", "batch_size", "n_test")},
            **{"design": design, "objective": objective, "optimiser": optimiser},
            **{"distribution": self.distribution, "code": plugins.fingerprint(self.distribution)},
        }
        spec = Learning(seed=seed, D=D, **settings)
        check_model(spec, split_width=design == "plain")
        return spec

    def runs(self, *, published_only: bool = False) -> Iterator[Planned]:
        first, start = self.seeds[0], next(iter(RECIPES))
        if "recipes" in self.panels:
            for recipe in list(RECIPES)[:-1]:
                yield Planned(
                    self._spec(recipe, first, self.D), {"panel": "recipes", "recipe": recipe}
                )
        if "stall" in self.panels:
            for D in dict.fromkeys((self.D, self.stall_D)):
                yield Planned(self._spec(start, first, D), {"panel": "stall", "D": D})
        for seed in self.seeds if {"final", "images"} & set(self.panels) else ():
            source = self._spec(FINAL, seed, self.D)
            yield Planned(source, {"panel": "final", "recipe": FINAL})
            for name in self.datasets if "images" in self.panels else ():
                spec = LearnerOnImages(seed=seed, source=source, images=name)
                yield Planned(spec, {"panel": "images", "data": name})
