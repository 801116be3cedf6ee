"""The PCA paper's settings, and the plan from which each chapter on its experiments starts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Literal, cast

from tfpaper import plans
from tfpaper.errors import ParameterError
from tfpaper.plans.parameters import Count, ImportPath, Positive, Seeds, Several, whole
from tfpaper.plans.plan import Plan, Planned, labelled
from tfpaper.report.results import Runs

from .supervised import RATE_FOR_RANKS, Distribution, Supervised
from .tuning import RATES

# The paper's Table 2, by N: the learning rate, and the steps for eigenvalues and eigenvectors.
TABLE_2 = {5: (1e-3, 20_000, 20_000), 10: (5e-3, 20_000, 20_000), 20: (5e-3, 20_000, 60_000)}
ELSEWHERE = (1e-3, 20_000, 20_000)  # any other N, and the rate for several eigenvectors
READINGS: dict[str, dict[str, Any]] = {
    "ours": {},
    "literal": {"centre": False, "attention": "relu-mean"},
}
ALL_READINGS: dict[str, dict[str, Any]] = READINGS | {
    "lower-rate": {"rate": ELSEWHERE[0]},
    "unscaled": {"rate": ELSEWHERE[0], "distribution": "unscaled"},
}
LARGE = {"layers": 12, "heads": 8, "width": 256}
LARGE_RATE = 1e-4
NAMES = {"gpt2": "transformer", "mean": "averaging network", "mlp": "MLP"}


Samples = Annotated[int, whole(2)]
Attention = Literal["relu", "relu-mean", "softmax"]


class Training(Plan):
    """What the experiments share: the model, the data and the optimiser."""

    quick = {"steps": 30, "n_test": 128, "seeds": [0]}

    panels: tuple[str, ...]
    layers: Count
    heads: Count
    width: Count
    layer_norm: bool
    model: Literal["gpt2", "mean", "mlp"] | ImportPath
    distribution: Distribution
    loss: Literal["paper"] | ImportPath
    optimiser: Literal["adam"] | ImportPath
    start: str
    centre: bool
    steps: Count | None
    rate: Positive | None
    batch_size: Count
    n_test: Count
    seeds: Seeds

    def check(self) -> None:
        self.first_weights = None
        if self.start != "random":
            if (stored := plans.spec_of(self.start)).kind != Supervised.kind:
                raise ParameterError(f"start must be random, or a key like {Supervised.kind}-…")
            self.first_weights = stored.model_dump()
        if self.model != "gpt2" and getattr(self, "large", False):
            raise ParameterError(f"large is a size of gpt2, and the model is {self.model}")
        list(self.runs())

    @property
    def model_name(self) -> str:
        """What legends and tables call the model. Matplotlib hides a name that starts with _."""
        return NAMES.get(self.model, self.model.lstrip("_"))

    def described(self, runs: Runs) -> str:
        """The model of some runs, for a caption: "the 3-layer transformer"."""
        layers = (runs.spec if runs.pairs else self).layers
        return f"`{self.model}`" if ":" in self.model else f"the {layers}-layer {self.model_name}"

    def spec(self, target: str, N: int, D: int, k: int, seed: int, **changes: Any) -> Supervised:
        """One run. `changes` take the place of the chapter's own settings."""
        rate, value_steps, vector_steps = TABLE_2.get(N, ELSEWHERE)
        vectors = target == "eigenvectors"
        shared = "layers", "heads", "width", "layer_norm", "centre", "batch_size", "n_test"
        paths = "model", "distribution", "loss", "optimiser"
        own = {name: changes.get(name, getattr(self, name)) for name in paths}
        settings = {
            **{name: getattr(self, name) for name in shared},
            **own,
            "labels_over_D": own["distribution"] == "unscaled" and not vectors,
            "start": self.first_weights,
            "attention": getattr(self, "attention", "relu"),
            "steps": self.steps or (vector_steps if vectors else value_steps),
            "rate": self.rate or (ELSEWHERE[0] if vectors and k > 1 else rate),
            **changes,
        }
        spec = Supervised.model_validate(
            {"target": target, "N": N, "D": D, "k": k, "seed": seed, **settings}
        )
        return spec.checked()

    def by_rank(self, N: int, D: int, k: int, seed: int) -> Supervised:
        """The model of many eigenvalues, which Figure 2 scores by rank and Figure 4 on images."""
        rate = self.rate or (TABLE_2[N][0] if N in TABLE_2 else RATE_FOR_RANKS)
        return self.spec("eigenvalues", N, D, k, seed, rate=rate)

    def over(
        self, panel: str, label: str, values: Iterable[Any], make: Callable[[Any, int], Supervised]
    ) -> Iterator[Planned]:
        """A panel's runs, one for each value and seed, if the panel was asked for."""
        if panel in self.panels:
            for value, (seed, optional) in product(values, self.each_seed().items()):
                yield Planned(make(value, seed), {"panel": panel, label: value}, optional)

    def by_dimension(
        self, panel: str, target: str, N: int, dims: Several[Count], **changes: Any
    ) -> Iterator[Planned]:
        """The top eigenvalue or eigenvector, as D grows."""
        return self.over(
            panel, "D", dims, lambda D, seed: self.spec(target, N, D, 1, seed, **changes)
        )

    def at_other_N(self, panel: str, target: str, N: int, D: int) -> Iterator[Planned]:
        """A point of the dimension panel at another N, so far as those runs are stored."""
        runs = self.by_dimension("dimension", target, N, () if self.first_weights else (D,))
        return labelled(runs, optional=True, panel=panel)

    def by_depth(
        self,
        panel: str,
        target: str,
        shape: tuple[int, int, int],
        depths: Several[Count],
        **changes: Any,
    ) -> Iterator[Planned]:
        """One task (N, D, k), as layers are added. A reader's model has none to add."""
        return self.over(
            panel,
            "layers",
            () if ":" in self.model else depths,
            lambda layers, seed: self.spec(target, *shape, seed, layers=layers, **changes),
        )

    def by_count(
        self, panel: str, N: int, D: int, ks: Several[Count], **changes: Any
    ) -> Iterator[Planned]:
        """More and more eigenvectors, all at one rate so that they can be compared."""
        changes = {"rate": self.rate or ELSEWHERE[0], **changes}
        return self.over(
            panel, "k", ks, lambda k, seed: self.spec("eigenvectors", N, D, k, seed, **changes)
        )

    def large_model(self) -> dict[str, Any]:
        """The changes that make the paper's 12-layer model."""
        precision = getattr(self, "large_precision", "bfloat16")
        return {**LARGE, "rate": self.rate or LARGE_RATE, "precision": precision}

    def sizes(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """The small model and the 12-layer one: the changes that make each, and its labels.

        Stored runs of the large one must not hide a model whose size the reader has set.
        """
        asked = getattr(self, "large", False)
        if self.model != "gpt2":
            yield {}, {"reduced": False, "optional": False}
            return
        if not asked:
            yield {}, {"reduced": True, "optional": False}
        if asked or not {*LARGE, "start"} & self.changed.keys():
            yield self.large_model(), {"reduced": False, "optional": not asked}

    def at_each_rate(self, runs: Iterable[Planned], panel: str) -> Iterator[Planned]:
        """The same runs at each rate that tuning may try, so far as those are stored."""
        for run, rate in product(runs, () if self.rate else RATES):
            spec = run.spec.model_copy(update={"rate": rate})
            labels = run.labels | {"panel": panel, "rate": rate}
            yield Planned(spec, labels, optional=True, spare=True)

    def as_in_the_script(self, runs: Iterable[Planned], panel: str) -> Iterator[Planned]:
        """The same runs on the data of the authors' script, so far as those are stored."""
        for run in () if {"distribution", "start"} & self.changed.keys() else runs:
            values = cast(Supervised, run.spec).target == "eigenvalues"
            spec = run.spec.model_copy(update={"distribution": "unscaled", "labels_over_D": values})
            yield Planned(spec, run.labels | {"panel": panel}, optional=True)

    def other_readings(self, target: str, N: int, dims: Several[Count]) -> Iterator[Planned]:
        """The dimension panel under the other readings, so far as those runs are stored."""
        for reading, changes in ALL_READINGS.items():
            if changes and not {"start", *changes} & self.changed.keys():
                runs = self.by_dimension("dimension", target, N, dims, **changes)
                yield from labelled(runs, optional=True, panel="readings", reading=reading)


def at_one_size(runs: Runs) -> Runs:
    """The large model's runs once it has every setting, and until then the small model's."""
    small, large = runs.where(reduced=True), runs.where(reduced=False)
    wanted = [run.labels | {"reduced": False} for run, _ in small.pairs]
    return large if all(large.where(**labels).pairs for labels in wanted) else small


def best_attested(count: Runs) -> Runs:
    """The first and last rows of Table 1 once they have three seeds and the others have not."""
    ks = sorted(count.by("k"))
    ends = count.where(k=ks[:1] + ks[-1:]).complete()
    return ends if len(ends.seeds) >= 3 > len(count.complete().seeds) else count


def small_beside_large(runs: Runs) -> Runs:
    """The small model's runs, if the large one is shown. They then stand in for nothing."""
    small = [] if at_one_size(runs).reduced else runs.where(reduced=True).pairs
    return Runs([(replace(run, labels=run.labels | {"reduced": False}), r) for run, r in small])
