"""A transformer that learns PCA: its parameters, its runs, and claim B1."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from tfpaper.markdown import listing, number
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned
from tfpaper.report.claims import UNSURE, Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.controls import altered, scores_of, stopped_at
from tfpaper.report.estimates import SHARE, estimate
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

from .sign_free_runs import RATIOS, LearnerOnImages, Learning
from .supervised import Distribution

FAILS = 0.9  # a |cos| below this is a failure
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
    compared = {
        "score": "abs_cosine",
        "name": "mean |cos|",
        "control": ("the longest samples", "longest/abs_cosine"),
        "parameters": {"panels": "final"},
    }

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
            "distribution": self.distribution,
        }
        return Learning(seed=seed, D=D, **settings).checked(split_width=design == "plain")

    def runs(self) -> Iterator[Planned]:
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


def by_ratio(runs: Runs) -> dict[float, float]:
    """The worst vector's mean |cos|, where each eigenvalue is a fixed share of the one before."""
    return {ratio: runs.by_rank(f"ratio {ratio}/abs_cosine").mean(0).min() for ratio in RATIOS}


def _by_longest(record: Record) -> dict[str, Any]:
    """The scores of the longest sample in place of the model's."""
    return {"metrics": record.metrics | dict(scores_of(record, "longest"))}


@claim(
    "Beyond the paper",
    "pca-learning-recipes",
    "A transformer whose weights respect rotations of the data can learn PCA from a random start, "
    "for data like those that it trains on.",
    "the mean |cos| is at least {enough} for each of four vectors at N = D = 10, with at most "
    "{most_parameters} parameters and {most_minutes} minutes of training (partly: {partly[0]}, "
    "{partly[1]} and {partly[2]} for the first three)",
    success=True,
    controls={"the untrained model": stopped_at(0), "the longest sample": altered(_by_longest)},
)
def B1(
    runs: Runs,
    *,
    enough: float = 0.99,
    partly: tuple[float, ...] = (0.99, 0.98, 0.95),
    most_parameters: int = 500_000,
    most_minutes: int = 30,
) -> Finding:
    if (runs.spec.N, runs.spec.D, runs.spec.k) != (10, 10, 4):
        return not_tested("it is about four vectors at N = D = 10")
    cosines, parameters = runs.by_rank("abs_cosine"), runs.mean("parameters")
    minutes = max(record.provenance["seconds"] for record in runs.records) / 60
    small = parameters <= most_parameters and minutes <= most_minutes
    worst = estimate("|cos| of the worst vector", cosines, "≥", enough, within=SHARE)
    failed = [ratio for ratio, lowest in by_ratio(runs).items() if lowest < FAILS]
    score = (
        f"The worst of its four eigenvectors has a cosine of {number(cosines.mean(0).min())} with "
        f"the true one, where we asked for {enough}."
    )
    limit = (
        f" But it fails {len(failed)} of {len(RATIOS)} further tests, in which we vary how fast "
        "the eigenvalues fall."
    )
    found = weighed(
        lambda x: graded(small and x.min() >= enough, small and all(x[:3] >= partly)),
        cosines,
        text=f"The mean |cos| of the worst vector is {worst}. The model has {number(parameters)} "
        f"weights, and its slowest run took {minutes:.1f} minutes.",
        answer={
            "reproduced": f"A model of {number(parameters)} weights learns it. {score}"
            + (limit if failed else ""),
            UNSURE: f"{score} Our runs vary too much to be sure on which side of that it lies.",
            "partly": f"The model meets only our lower bar, for the first three vectors. {score}",
            "not reproduced": f"The model misses even our lower bar. {score}"
            if small
            else f"The model is larger or slower than we allowed, which is {most_parameters:,} "
            f"weights and {most_minutes} minutes of training.",
        },
        measured={
            **summary("abs_cosine", cosines),
            "lowest_seed": cosines.min(),
            "parameters": parameters,
            "minutes": minutes,
        },
        rows=[f"vector {rank}" for rank in range(1, 5)],
        gauges=[worst],
    )
    if failed:
        return found.noting(
            "We also tried data in which each eigenvalue is a fixed multiple of the one before. "
            f"Some vector has a |cos| below {FAILS} at these multiples: {listing(failed)}."
        )
    return found
