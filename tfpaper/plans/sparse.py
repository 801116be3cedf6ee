"""The plans of the group-sparse paper's experiments."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal, get_args

from tfpaper.catalogue import CifarClass, cifar_variants
from tfpaper.errors import ParameterError
from tfpaper.plans.parameters import (
    Count,
    Each,
    NonNegative,
    Positive,
    Seeds,
    Several,
    real,
    whole,
)
from tfpaper.plans.plan import Plan, Planned
from tfpaper.plans.sparse_specs import Cifar, Selection, Transfer
from tfpaper.plans.theory_specs import Learner, SampleSize

PUBLISHED_VARIANT = "cifar10-jpeg"
Groups = Annotated[int, whole(2)]


class SelectionPlan(Plan):
    """Figures 1 and 2. The lists n, d and D are read side by side, one setting per position."""

    quick = {"steps": 60, "seeds": [0, 1]}

    n: Each[Count]
    d: Each[Count]
    D: Each[Annotated[int, whole(2)]]
    j_star: Count
    sigma: Positive
    eta: Positive
    steps: Count
    n_test: Count
    seeds: Seeds

    def check(self) -> None:
        self.settings = self.side_by_side("n", "d", "D")
        self.at_most("j_star", min(self.D), "the smallest D")

    def runs(self, *, published_only: bool = False) -> Iterator[Planned]:
        for (n, d, D), seed in product(self.settings, self.seeds):
            spec = Selection(
                seed=seed,
                n=n,
                d=d,
                D=D,
                j_star=self.j_star,
                sigma=self.sigma,
                eta=self.eta,
                batch_size=n,
                epochs=self.steps,
                n_test=self.n_test,
            )
            yield Planned(spec, {"setting": f"n = {n}, d = {d}, D = {D}"})


class TransferPlan(SelectionPlan):
    """Figure 3 and Theorem 3.2. The parameters of `SelectionPlan` describe the pretraining."""

    quick = SelectionPlan.quick | {"samples": 60, "sizes": [2, 4], "limit": 64}

    new_j_star: Count | None
    new_sigma: Positive
    margin: NonNegative
    new_eta: Positive
    samples: Count
    panels: Several[Literal["transfer", "sample-size"]]
    sizes: Several[Annotated[int, whole(2, 64)]]
    target: Annotated[float, real(0, 0.4)]
    limit: Annotated[int, whole(2, 20_000)]

    def check(self) -> None:
        super().check()
        if self.new_j_star:
            self.at_most("new_j_star", min(self.D), "the smallest D")

    def runs(self, *, published_only: bool = False) -> Iterator[Planned]:
        if "transfer" in self.panels:
            yield from self._transfer()
        if "sample-size" in self.panels:
            for learner, seed in product(get_args(Learner), self.seeds):
                spec = SampleSize(
                    seed=seed,
                    learner=learner,
                    sizes=tuple((size, size) for size in sorted(self.sizes)),
                    sigma=self.new_sigma,
                    margin=self.margin,
                    target=self.target,
                    limit=self.limit,
                    n_test=self.n_test,
                )
                yield Planned(spec, {"panel": "sample-size", "learner": learner})

    def _transfer(self) -> Iterator[Planned]:
        for source, pretrained in product(super().runs(), (True, False)):
            assert isinstance(source.spec, Selection)
            spec = Transfer(
                seed=source.spec.seed,
                source=source.spec,
                pretrained=pretrained,
                j_star=self.new_j_star or self.j_star,
                sigma=self.new_sigma,
                margin=self.margin,
                eta=self.new_eta,
                n=self.samples,
                n_test=self.n_test,
            )
            start = "pretrained W" if pretrained else "W = 0"
            yield Planned(spec, {**source.labels, "panel": "transfer", "start": start})


class HighDimensionsPlan(Plan):
    """Figure 4, and a control at a step size that is stable."""

    quick = {"n": 256, "n_test": 128, "epochs": 20, "seeds": [0]}

    n: Count
    d: Count
    D: Groups
    j_star: Several[Count]
    sigma: Positive
    eta: Positive
    batch_size: Count
    epochs: Count
    n_test: Count
    seeds: Seeds
    control: bool
    control_eta: Positive

    def check(self) -> None:
        self.at_most("j_star", self.D, "D")

    def runs(self, *, published_only: bool = False) -> Iterator[Planned]:
        names = "n", "d", "D", "sigma", "batch_size", "epochs", "n_test"
        common = {name: getattr(self, name) for name in names}
        for j_star, seed in product(self.j_star, self.seeds):
            spec = Selection(seed=seed, j_star=j_star, eta=self.eta, **common)
            yield Planned(spec, {"panel": "paper", "j_star": j_star})
        if self.control:
            j_star = self.j_star[0]
            spec = Selection(seed=self.seeds[0], j_star=j_star, eta=self.control_eta, **common)
            yield Planned(spec, {"panel": "control", "j_star": j_star})


class CifarPlan(Plan):
    """Figures 5 and 6."""

    quick = {"train_images": 32, "test_images": 16, "epochs": 3}
    more_seeds = (1, 2)

    variant: Literal["auto", "cifar10", "cifar10-jpeg"]
    classes: Several[CifarClass]
    train_images: Annotated[int, whole(1, 5000)]
    test_images: Annotated[int, whole(1, 1000)]
    grid: Groups
    j_star: Several[Count]
    sigma: Positive
    eta: Positive
    batch_size: Count
    epochs: Count
    seeds: Seeds

    def check(self) -> None:
        if len(self.classes) != 2:
            raise ParameterError(f"classes must name two classes, not {len(self.classes)}")
        self.at_most("j_star", self.grid**2, "the number of patches")

    def runs(self, *, published_only: bool = False) -> Iterator[Planned]:
        at_hand = [] if published_only else cifar_variants()
        common: dict[str, Any] = {
            "variant": [*at_hand, PUBLISHED_VARIANT][0] if self.variant == "auto" else self.variant,
            "classes": self.classes,
            "n": 2 * self.train_images,
            "n_test": 2 * self.test_images,
            "sigma": self.sigma,
            "eta": self.eta,
            "batch_size": self.batch_size,
            "epochs": self.epochs,
        }
        for j_star, (seed, optional) in product(self.j_star, self.each_seed().items()):
            grid: dict[str, Any] = {"D": self.grid**2, "j_star": j_star}
            for label, spec in {
                "transformer": Cifar(model="transformer", seed=seed, **grid, **common),
                "clean": Cifar(model="logistic", seed=seed, D=1, j_star=1, **common),
                "noisy": Cifar(model="logistic", seed=seed, **grid, **common),
            }.items():
                yield Planned(spec, {"j_star": j_star, "model": label}, optional)
