"""The plans of the two chapters that take the papers' ideas to real tables."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal

from tfpaper.errors import ParameterError
from tfpaper.plans.beyond_specs import Contest, Spectra
from tfpaper.plans.parameters import Count, Positive, Seeds, Several, real, whole
from tfpaper.plans.plan import Plan, Planned

Ratio = Annotated[float, real(0, 0.999999)]
Examples = Annotated[int, whole(8)]
Groups = Annotated[int, whole(2)]


class RealTablesPlan(Plan):
    """Two designs of the tied model, trained on spectra."""

    quick = {"steps": 20, "loop_steps": 200, "seeds": [0], "n_test": 32}

    panels: Several[Literal["one-pass", "looped"]]
    layers: Count
    heads: Count
    channels: Count
    rank: Annotated[int, whole(4, 4096)]
    steepest: Ratio
    closest: Ratio
    steps: Count
    rate: Positive
    loop_layers: Count
    loop_heads: Count
    loop_channels: Count
    loop_rank: Annotated[int, whole(4, 4096)]
    loop_closest: Ratio
    loop_steps: Count
    loop_rate: Positive
    passes: Annotated[int, whole(1, 100)]
    batch_size: Count
    n_test: Annotated[int, whole(1, 10_000)]
    seeds: Seeds

    def check(self) -> None:
        if self.steepest >= min(self.closest, self.loop_closest):
            raise ParameterError("steepest must be below closest and loop_closest")

    def runs(self, *, published_only: bool = False) -> Iterator[Planned]:
        designs: dict[str, tuple[str, dict[str, Any]]] = {
            "one-pass": ("", {"k": 4, "unscaled": self.heads // 2}),
            "looped": ("loop_", {"k": 8, "train_passes": 2, "passes": self.passes}),
        }
        for design, seed in product(self.panels, self.seeds):
            prefix, fixed = designs[design]
            names = "layers", "heads", "rank", "closest", "steps", "rate"
            spec = Spectra(
                seed=seed,
                design=design,
                width=getattr(self, f"{prefix}channels"),
                steepest=self.steepest,
                batch_size=self.batch_size,
                **{name: getattr(self, prefix + name) for name in names} | fixed,
            )
            yield Planned(spec, {"design": design})


class LassoPlan(Plan):
    """One size is varied at a time, about a common setting."""

    quick = {"ns": [50], "Ds": [4], "ds": [2], "correlations": [0.5], "trials": 1, "seeds": [0]}

    panels: Several[Literal["n", "D", "d", "correlation", "table"]]
    n: Examples
    D: Groups
    d: Count
    ns: Several[Examples]
    Ds: Several[Groups]
    ds: Several[Count]
    correlations: Several[Annotated[float, real(0, 0.999, closed=True)]]
    table_n: Annotated[int, whole(20, 360)]
    trials: Count
    n_test: Count
    seeds: Seeds

    def runs(self, *, published_only: bool = False) -> Iterator[Planned]:
        common = {"data": "gaussian", "n": self.n, "D": self.D, "d": self.d, "correlation": 0.0}
        table = {"data": "breast-cancer", "n": self.table_n, "D": 10, "d": 3}
        varied = {"n": self.ns, "D": self.Ds, "d": self.ds, "correlation": self.correlations}
        for panel in self.panels:
            for value, seed in product(varied.get(panel, [self.table_n]), self.seeds):
                own = (
                    table | {"n_test": 569 - 3 * value // 2} if panel == "table" else {panel: value}
                )
                settings = {"seed": seed, "trials": self.trials, "n_test": self.n_test}
                spec = Contest.model_validate(settings | common | own)
                yield Planned(spec, {"panel": panel, "value": value})
