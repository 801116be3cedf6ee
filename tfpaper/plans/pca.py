"""The plans of the PCA paper's experiments. Chapters that ask for the same run share it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from typing import Annotated, Any, Literal

from tfpaper import plugins
from tfpaper.errors import ParameterError
from tfpaper.plans.parameters import (
    Count,
    Each,
    ImportPath,
    Positive,
    Seeds,
    Several,
    whole,
)
from tfpaper.plans.pca_specs import OnImages, Supervised
from tfpaper.plans.plan import Plan, Planned

# The paper's Table 2, by N: the learning rate, and the steps for eigenvalues and eigenvectors.
TABLE_2 = {5: (1e-3, 20_000, 20_000), 10: (5e-3, 20_000, 20_000), 20: (5e-3, 20_000, 60_000)}
ELSEWHERE = (1e-3, 20_000, 20_000)  # any other N, and the rate for several eigenvectors
READINGS: dict[str, dict[str, Any]] = {
    "ours": {},
    "literal": {"centre": False, "attention": "relu-mean"},
}
ALL_READINGS = READINGS | {"lower-rate": {"rate": ELSEWHERE[0]}}
LARGE = {"layers": 12, "heads": 8, "width": 256}
LARGE_RATE = 1e-4
COMPARED_STEPS = 600  # of the large model in float32, to set beside the same steps in bfloat16

Runs = Iterator[Planned]
Samples = Annotated[int, whole(2)]
Distribution = Literal["gaussian", "spiked", "heavy-tailed"] | ImportPath
Precision = Literal["bfloat16", "float32"]
Attention = Literal["relu", "relu-mean", "softmax"]


def check_model(spec: Supervised, *, split_width: bool = True) -> None:
    """Refuse a k above the rank, and a width that the heads must share but cannot."""
    if split_width and spec.width % spec.heads:
        raise ParameterError(
            f"width must be a multiple of the {spec.heads} heads, not {spec.width}"
        )
    if spec.k > (rank := min(spec.N - spec.centre, spec.D)):
        raise ParameterError(
            f"k must be from 1 to {rank} (the covariance's rank at N = {spec.N}, D = {spec.D}), "
            f"not {spec.k}"
        )


class Training(Plan):
    """What the experiments share: the model, the data and the optimiser."""

    quick = {"steps": 30, "n_test": 128, "seeds": [0]}

    panels: tuple[str, ...]
    layers: Count
    heads: Count
    width: Count
    layer_norm: bool
    model: Literal["gpt2"] | ImportPath
    distribution: Distribution
    centre: bool
    steps: Count | None
    rate: Positive | None
    batch_size: Count
    n_test: Count
    seeds: Seeds

    def check(self) -> None:
        list(self.runs())

    def spec(self, target: str, N: int, D: int, k: int, seed: int, **changes: Any) -> Supervised:
        """One run. `changes` take the place of the chapter's own settings."""
        rate, value_steps, vector_steps = TABLE_2.get(N, ELSEWHERE)
        vectors = target == "eigenvectors"
        shared = "layers", "heads", "width", "layer_norm", "centre", "batch_size", "n_test"
        settings = {
            **{name: getattr(self, name) for name in (*shared, "model", "distribution")},
            "attention": getattr(self, "attention", "relu"),
            "code": plugins.fingerprint(self.model, self.distribution),
            "steps": self.steps or (vector_steps if vectors else value_steps),
            "rate": self.rate or (ELSEWHERE[0] if vectors and k > 1 else rate),
            **changes,
        }
        spec = Supervised.model_validate(
            {"target": target, "N": N, "D": D, "k": k, "seed": seed, **settings}
        )
        check_model(spec)
        return spec

    def over(
        self, panel: str, label: str, values: Iterable[Any], make: Callable[[Any, int], Supervised]
    ) -> Iterator[Planned]:
        """A panel's runs, one for each value and seed, if the panel was asked for."""
        if panel in self.panels:
            for value, (seed, optional) in product(values, self.each_seed().items()):
                yield Planned(make(value, seed), {"panel": panel, label: value}, optional)

    def by_dimension(
        self, panel: str, target: str, N: int, dims: Several[Count], **changes: Any
    ) -> Runs:
        """The top eigenvalue or eigenvector, as D grows."""
        return self.over(
            panel, "D", dims, lambda D, seed: self.spec(target, N, D, 1, seed, **changes)
        )

    def by_depth(
        self,
        panel: str,
        target: str,
        shape: tuple[int, int, int],
        depths: Several[Count],
        **changes: Any,
    ) -> Runs:
        """One task (N, D, k), as layers are added."""
        return self.over(
            panel,
            "layers",
            depths,
            lambda layers, seed: self.spec(target, *shape, seed, layers=layers, **changes),
        )

    def by_count(self, panel: str, N: int, D: int, ks: Several[Count], **changes: Any) -> Runs:
        """More and more eigenvectors, all at one rate so that they can be compared."""
        changes = {"rate": self.rate or ELSEWHERE[0], **changes}
        return self.over(
            panel, "k", ks, lambda k, seed: self.spec("eigenvectors", N, D, k, seed, **changes)
        )

    def large_model(self) -> dict[str, Any]:
        """The changes that make the paper's 12-layer model."""
        precision = getattr(self, "large_precision", "bfloat16")
        tuned = {"precision": precision} if self.model == "gpt2" else {}
        return {**LARGE, "rate": self.rate or LARGE_RATE, **tuned}

    def sizes(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """The small model and the 12-layer one: the changes that make each, and its labels.

        Stored runs of the large one must not hide a model whose size the reader has set.
        """
        asked = getattr(self, "large", False)
        if not asked:
            yield {}, {"reduced": True, "optional": False}
        if asked or not LARGE.keys() & self.changed.keys():
            yield self.large_model(), {"reduced": False, "optional": not asked}

    def other_readings(self, target: str, N: int, dims: Several[Count]) -> Runs:
        """The dimension panel under the other readings, so far as those runs are stored."""
        for reading, changes in ALL_READINGS.items():
            runs = self.by_dimension("dimension", target, N, dims, **changes) if changes else ()
            yield from _labelled(runs, optional=True, panel="readings", reading=reading)


def _labelled(runs: Iterable[Planned], *, optional: bool = False, **labels: Any) -> Runs:
    return (Planned(run.spec, run.labels | labels, run.optional or optional) for run in runs)


class EigenvaluesPlan(Training):
    """Figure 2."""

    quick = Training.quick | {"dims": [5, 10, 20], "depths": [1, 2, 3], "literal_dims": [5]}
    more_seeds = (1, 2)

    panels: Several[Literal["ranks", "dimension", "depth", "literal"]]
    attention: Attention
    many_N: Samples
    many_D: Count
    k: Count
    N: Samples
    dims: Several[Count]
    depths: Several[Count]
    depth_k: Count
    literal_dims: Several[Count]

    def runs(self, *, published_only: bool = False) -> Runs:
        target, many = "eigenvalues", (self.many_N, self.many_D)
        yield from self.over("ranks", "k", [self.k], partial(self.spec, target, *many))
        yield from self.by_dimension("dimension", target, self.N, self.dims)
        yield from self.by_depth("depth", target, (*many, self.depth_k), self.depths)
        for reading, changes in READINGS.items():
            runs = self.by_dimension("literal", target, self.N, self.literal_dims, **changes)
            yield from _labelled(runs, reading=reading)
        yield from self.other_readings(target, self.N, self.dims)


class EigenvectorsPlan(Training):
    """Figure 3 and Table 1. The lists depth_dims and depth_heads are read side by side."""

    quick = Training.quick | {"dims": [5, 10, 20], "depths": [1, 2, 3]}

    panels: Several[Literal["dimension", "depth", "count", "literal"]]
    attention: Attention
    N: Samples
    D: Count
    dims: Several[Count]
    depth_N: Samples
    depths: Several[Count]
    depth_dims: Each[Count]
    depth_heads: Each[Count]
    ks: Several[Count]
    large: bool
    large_precision: Precision

    def runs(self, *, published_only: bool = False) -> Runs:
        target, N, D = "eigenvectors", self.N, self.D
        yield from self.by_dimension("dimension", target, N, self.dims)
        if not self.rate:
            yield from _labelled(self.by_count("dimension", N, D, (1,)), panel="slower", D=D)
        for size, heads in self.side_by_side("depth_dims", "depth_heads"):
            runs = self.by_depth("depth", target, (self.depth_N, size, 1), self.depths, heads=heads)
            yield from _labelled(runs, D=size, heads=heads, curve=f"D = {size}, {heads} heads")
        for changes, labels in self.sizes():
            yield from _labelled(self.by_count("count", N, D, self.ks, **changes), **labels)
            if "count" in self.panels and not labels["reduced"]:
                exact = changes | {"precision": "float32", "steps": COMPARED_STEPS}
                spec = self.spec(target, N, D, max(self.ks), self.seeds[0], **exact)
                yield Planned(spec, {"panel": "precision", "k": spec.k}, optional=True)
        for reading, changes in READINGS.items():
            if "literal" in self.panels:
                spec = self.spec(target, N, D, 1, self.seeds[0], **changes)
                yield Planned(spec, {"panel": "literal", "reading": reading})
        yield from self.other_readings(target, N, self.dims)


class ReadingsPlan(Training):
    """The dimension panels of Figures 2 and 3, under each reading of the paper.

    With no parameter set, the other readings are shown so far as they are stored.
    """

    quick = Training.quick | {"dims": [5, 10, 20]}

    panels: Several[Literal["eigenvalues", "eigenvectors"]]
    readings: Several[Literal["ours", "literal", "lower-rate"]]
    N: Samples
    dims: Several[Count]

    def runs(self, *, published_only: bool = False) -> Runs:
        asked = self.profile == "quick" or bool(self.given.keys() - {"profile", "device"})
        for panel, reading in product(self.panels, self.readings):
            for run in self.by_dimension(panel, panel, self.N, self.dims, **ALL_READINGS[reading]):
                needed = asked or (reading == "ours" and run.spec.seed == self.seeds[0])
                yield Planned(run.spec, {**run.labels, "reading": reading}, not needed)


class RealDataPlan(Training):
    """Figure 4."""

    panels: Several[Literal["eigenvalues", "eigenvectors"]]
    attention: Attention
    datasets: Several[Literal["mnist", "fashion-mnist"]]
    many_N: Annotated[int, whole(2, 10_000)]
    many_D: Annotated[int, whole(1, 784)]
    k: Count
    N: Annotated[int, whole(2, 10_000)]
    D: Annotated[int, whole(1, 784)]
    vectors: Count
    large: bool

    def _tested(self, source: Supervised, optional: bool, **labels: Any) -> Runs:
        labels = {"panel": source.target, **labels}
        yield Planned(source, {**labels, "data": "synthetic"}, optional)
        for name in self.datasets:
            spec = OnImages(seed=source.seed, source=source, images=name)
            yield Planned(spec, {**labels, "data": name}, optional)

    def runs(self, *, published_only: bool = False) -> Runs:
        for panel, seed in product(self.panels, self.seeds):
            if panel == "eigenvalues":
                source = self.spec(panel, self.many_N, self.many_D, self.k, seed)
                yield from self._tested(source, seed != self.seeds[0] and "seeds" not in self.given)
                continue
            for changes, labels in self.sizes():
                source = self.spec(panel, self.N, self.D, self.vectors, seed, **changes)
                yield from self._tested(source, **labels)


class ConvergencePlan(Training):
    """Figure 5: the loss curves of runs from Figures 2 and 3."""

    quick = EigenvectorsPlan.quick | {"value_depths": [1, 2, 3]}

    panels: Several[Literal["value-dimension", "value-depth", "dimension", "depth", "count"]]
    attention: Attention
    N: Samples
    D: Count
    dims: Several[Count]
    many_N: Samples
    many_D: Count
    depth_k: Count
    value_depths: Several[Count]
    depth_N: Samples
    depths: Several[Count]
    ks: Several[Count]

    def runs(self, *, published_only: bool = False) -> Runs:
        N, D, many = self.N, self.D, (self.many_N, self.many_D, self.depth_k)
        yield from self.by_dimension("value-dimension", "eigenvalues", N, self.dims)
        yield from self.by_depth("value-depth", "eigenvalues", many, self.value_depths)
        yield from self.by_dimension("dimension", "eigenvectors", N, self.dims)
        yield from self.by_depth("depth", "eigenvectors", (self.depth_N, D, 1), self.depths)
        for changes, labels in self.sizes():
            yield from _labelled(self.by_count("count", N, D, self.ks, **changes), **labels)


class ReluSoftmaxPlan(Training):
    """Figures 6 and 7."""

    more_seeds = (1, 2)

    panels: Several[Literal["eigenvectors", "eigenvalues"]]
    N: Samples
    dims: Several[Count]

    def runs(self, *, published_only: bool = False) -> Runs:
        kinds, seeds = ("relu", "softmax"), self.each_seed()
        for panel, D, attention, seed in product(self.panels, self.dims, kinds, seeds):
            spec = self.spec(panel, self.N, D, 1, seed, attention=attention)
            yield Planned(spec, {"panel": panel, "D": D, "attention": attention}, seeds[seed])
