"""Figure 3 and Table 1: their parameters, their runs, and claims P7 to P10 and B18."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, cast

import numpy as np

from tfpaper.arrays import Array
from tfpaper.markdown import number
from tfpaper.pca.baselines import longest_samples
from tfpaper.pca.data import centred, covariance
from tfpaper.pca.power import power_method
from tfpaper.plans.parameters import Count, Each, Several
from tfpaper.plans.plan import Planned, labelled
from tfpaper.report.claims import UNSURE, Finding, claim, graded, not_tested, summary, weighed
from tfpaper.report.estimates import estimate
from tfpaper.report.results import Runs
from tfpaper.runs.recipe import Inputs

from .controls import BY_COSINE, FOR_VECTORS, UNTRAINED, scored_by
from .settings import NAMES, READINGS, Attention, Samples, Training
from .supervised import Supervised, SupervisedRecipe
from .trends import COSINE_MARGIN
from .tuning import VOTERS, on_further_seeds

LONGEST_N = 20  # the column of Table 2 that belongs to no figure
RIVALS, RIVAL_DIMS = ("mean", "mlp"), (10, 20, 40)
COMPARED_STEPS = 600  # of the large model in float32, to set beside the same steps in bfloat16


class EigenvectorsPlan(Training):
    """Figure 3 and Table 1. The lists depth_dims and depth_heads are read side by side."""

    quick = Training.quick | {"dims": [5, 10, 20], "depths": [1, 2, 3]}
    compared = BY_COSINE | {"parameters": {"panels": "dimension", "N": 5, "dims": 10}}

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
    large_precision: Literal["bfloat16", "float32"]

    def _depth_curves(self) -> dict[str, tuple[int, int]]:
        if self.model != "gpt2":  # the others have no heads
            return {f"D = {size}": (size, self.heads) for size in self.depth_dims}
        pairs = self.side_by_side("depth_dims", "depth_heads")
        return {f"D = {size}, {heads} heads": (size, heads) for size, heads in pairs}

    def _rivals(self) -> Iterator[Planned]:
        """The networks with no attention, at each rate that is stored."""
        sizes = tuple(D for D in RIVAL_DIMS if D in self.dims and self.model == "gpt2")
        for model in () if self.first_weights else RIVALS:
            runs = self.by_dimension("dimension", "eigenvectors", self.N, sizes, model=model)
            yield from self.at_each_rate(labelled(runs, network=model), "rivals")

    def runs(self) -> Iterator[Planned]:
        target, N, D = "eigenvectors", self.N, self.D
        dimension = list(self.by_dimension("dimension", target, N, self.dims))
        yield from dimension
        yield from on_further_seeds(self, self.at_each_rate(dimension, "rates"), VOTERS)
        yield from on_further_seeds(self, self._rivals(), VOTERS)
        yield from self.at_other_N("longest", target, LONGEST_N, D)
        for curve, (size, heads) in self._depth_curves().items():
            runs = self.by_depth("depth", target, (self.depth_N, size, 1), self.depths, heads=heads)
            yield from (deep := list(labelled(runs, D=size, heads=heads, curve=curve)))
            yield from self.as_in_the_script(deep, "script")
        for changes, labels in self.sizes():
            yield from labelled(self.by_count("count", N, D, self.ks, **changes), **labels)
            if "count" in self.panels and "precision" in changes:
                exact = changes | {"precision": "float32", "steps": COMPARED_STEPS}
                spec = self.spec(target, N, D, max(self.ks), self.seeds[0], **exact)
                yield Planned(spec, {"panel": "precision", "k": spec.k}, optional=True)
        for reading, changes in READINGS.items():
            if "literal" in self.panels:
                spec = self.spec(target, N, D, 1, self.seeds[0], **changes)
                yield Planned(spec, {"panel": "literal", "reading": reading})
        yield from self.other_readings(target, N, self.dims)


@claim(
    "Figure 3",
    "pca-figure-3",
    "More layers help, and the second layer helps most.",
    "on average over the curves, layer 2 adds more to the cosine than the mean later layer",
    controls=FOR_VECTORS | UNTRAINED,
)
def P7(runs: Runs) -> Finding:
    depths = sorted(runs.by("layers"))
    if depths[:2] != [1, 2] or len(depths) < 3:
        return not_tested("it needs one layer, two layers and more")
    cosines = runs.rising("layers").by_seed("cosine", "layers", "curve")
    first = cosines[:, 1] - cosines[:, 0]
    later = (cosines[:, -1] - cosines[:, 1]) / (depths[-1] - 2)
    excess = (first - later).mean(1)
    gauge = estimate("second layer's gain, less that of the mean later layer", excess, ">", 0)
    gains = (
        f"The second layer adds {first.mean():.3f} to the cosine, and each later layer adds "
        f"{later.mean():.3f} on average."
    )
    return weighed(
        lambda more: graded(more > 0, False),
        excess,
        text=f"The second layer adds {gauge} more to the cosine than the mean later layer does.",
        answer={"reproduced": f"The same. {gains}", "not reproduced": f"It does not. {gains}"},
        measured=summary("first_gain", first) | summary("mean_later_gain", later),
        rows=runs.named("curve"),
        gauges=[gauge],
    )


@claim(
    "Figure 3",
    "pca-figure-3",
    "Eight attention heads do better than two.",
    "the cosine is higher at every depth from 2 on (partly: on average); a mean lead "
    "below {margin} is a tie",
    controls=FOR_VECTORS | UNTRAINED,
)
def P8(runs: Runs, *, margin: float = COSINE_MARGIN) -> Finding:
    def with_both(group: Runs, label: str) -> list[int]:
        return [x for x, same in group.by(label).items() if {2, 8} <= set(same.by("heads"))]

    own = runs.where(D=with_both(runs, "D")[:1])
    depths = sorted(layers for layers in with_both(own, "layers") if layers >= 2)
    if len(depths) < 2:
        return not_tested("it needs 2 and 8 heads at one D, at two depths from 2 on")
    deep = own.where(layers=depths).rising("layers")
    two, eight = (deep.where(heads=heads).by_seed("cosine", "layers") for heads in (2, 8))
    slopes = [float(np.polyfit(depths, cosine.mean(0), 1)[0]) for cosine in (two, eight)]
    leads = eight - two
    gauge = estimate("lead of eight heads in the cosine", leads.mean(1), ">", 0, margin=margin)
    return weighed(
        lambda lead: graded((lead > 0).all(), lead.mean() > 0),
        leads,
        text=f"On average over depths, eight heads change the cosine by {gauge}.",
        answer={
            "reproduced": f"The same. Eight heads add {leads.mean():.3f} to the cosine.",
            "partly": f"Eight heads add {leads.mean():.3f} to the cosine on average, but we cannot "
            "show a gain at every depth.",
            "not reproduced": f"We find no gain. The cosine is {eight.mean():.2f} with eight "
            f"heads, and {two.mean():.2f} with two.",
        },
        measured={**summary("lead", leads), "slope_2_heads": slopes[0], "slope_8_heads": slopes[1]},
        rows=deep.named("layers"),
        gauges=[gauge],
    )


@claim(
    "Table 1",
    "pca-table-1",
    "The mean cosine falls as more directions are asked for, because the later ones are hard.",
    "the mean falls with each k, and in every row each vector's cosine is below that of the one "
    "before (partly: one of the two)",
    controls=FOR_VECTORS,
    easy="A simple guess shows this pattern too.",
)
def P9(runs: Runs) -> Finding:
    rows = {k: same.by_rank("cosine") for k, same in sorted(runs.by("k").items())}
    if len(rows) < 2:
        return not_tested("it needs two values of k")

    def grade(*cosines: Array) -> str:
        falling = (np.diff([row.mean() for row in cosines]) < 0).all()
        ordered = all((np.diff(row) < 0).all() for row in cosines)
        return graded(bool(falling and ordered), bool(falling or ordered))

    means = np.stack([row.mean(1) for row in rows.values()], 1)
    measured, steps = summary("cosine", means), [np.diff(row) for row in rows.values()]
    ends = (
        f"The mean cosine goes from {means[:, 0].mean():.2f} to {means[:, -1].mean():.2f} as the "
        f"directions asked for go from {min(rows)} to {max(rows)}."
    )
    return weighed(
        grade,
        *rows.values(),
        text=f"The mean cosine is {number(measured['cosine'][0])} at k = {min(rows)}, and "
        f"{number(measured['cosine'][-1])} at k = {max(rows)}.",
        answer={
            "reproduced": f"The same. {ends}",
            "partly": f"We can show only a part of this pattern. {ends}",
            "not reproduced": f"We find no such pattern. {ends}",
        },
        measured=measured,
        rows=[f"k = {k}" for k in rows],
        gauges=[
            estimate("least fall of the mean cosine with k", -np.diff(means), ">", 0),
            estimate("least fall from one vector to the next", -np.hstack(steps), ">", 0),
        ],
    )


@claim(
    "Table 1",
    "pca-table-1",
    "Asking for four directions does not make the first one less accurate.",
    "its cosine is no more than {drop} lower (partly: {partly})",
    controls=FOR_VECTORS,
    easy="A simple guess passes this test too.",
)
def P10(one: Runs, four: Runs, *, drop: float = 0.02, partly: float = 0.05) -> Finding:
    if not (seeds := sorted({*one.seeds} & {*four.seeds})):
        return not_tested("it needs a seed that has both")
    alone, among = (runs.where(seed=seeds).by_seed("cosine_1") for runs in (one, four))
    lost = estimate("drop in the first vector's cosine", alone - among, "≤", drop, partly)
    both = (
        f"The first direction has a cosine of {among.mean():.2f} when four are asked for, and "
        f"{alone.mean():.2f} on its own, in runs with the same seeds."
    )
    return weighed(
        lambda a, b: graded(a - b <= drop, a - b <= partly),
        alone,
        among,
        text=f"Asking for four lowers the first vector's cosine by {lost}.",
        answer={
            "reproduced": f"The same. {both}",
            UNSURE: f"{both} Our runs cannot rule out a small loss.",
            "partly": f"It is found a little less well. {both}",
            "not reproduced": f"It is found less well. {both}",
        },
        measured=summary("at_k_1", alone) | summary("at_k_4", among),
        gauges=[lost],
    )


def networks(tuned_rivals: Runs, best: Runs) -> Runs:
    """The transformer and its rivals at their tuned rates, where all three have been run."""
    sizes = [D for D, own in tuned_rivals.by("D").items() if len(own.by("network")) == len(RIVALS)]
    own = best.where(D=sizes).pairs
    named = Runs([(replace(run, labels=run.labels | {"network": "gpt2"}), r) for run, r in own])
    return (named + tuned_rivals.where(D=list(named.by("D")))).rising("D")


def one_step_by_hand(run: Planned) -> float:
    """The |cos| of one power step from the longest sample, on a run's own test set."""
    spec = cast(Supervised, run.spec)
    X, labels = SupervisedRecipe(spec, Inputs(), "cpu").held_out()
    longest = longest_samples(centred(X, spec.centre), 1)
    _, found = power_method(covariance(X, spec.centre), longest, 1)
    return float(np.abs((found * labels).sum(-1)).mean())


def _longest_sample_for_attention(runs: Runs) -> list[Runs]:
    (guessed,) = scored_by("longest")(runs.where(network="gpt2"))
    return [guessed + runs.where(network=list(RIVALS))]


@claim(
    "Beyond the paper",
    "pca-rivals",
    "The transformer finds the top direction better than two rivals of its size with no attention.",
    "with every learning rate tuned, its |cos| is above that of both rivals at every D (partly: on "
    "average over D); a mean lead below {margin} is a tie",
    controls={"the longest sample": _longest_sample_for_attention},
    easy="The rivals are easy to beat: on average, even the longest sample does so.",
)
def B18(runs: Runs, *, margin: float = COSINE_MARGIN) -> Finding:
    own, mean, mlp = (
        runs.where(network=name).by_seed("abs_cosine", "D") for name in ("gpt2", *RIVALS)
    )
    leads, rivals = np.stack([own - mean, own - mlp], 1), [NAMES[name] for name in RIVALS]
    gauge = estimate("lead in |cos|", leads.mean(2), ">", 0, rows=rivals, margin=margin)
    scores = (
        f"Over the dimensions tried, the transformer's mean |cos| is {own.mean():.2f}. The "
        f"averaging network has {mean.mean():.2f}, and the MLP {mlp.mean():.2f}."
    )
    return weighed(
        lambda lead: graded((lead > 0).all(), (lead.mean(1) > 0).all()),
        leads,
        text=f"The transformer's {gauge.label} is {gauge}.",
        answer={
            "reproduced": f"It does, in every dimension that we tried. {scores}",
            "partly": f"It does overall, but our runs are too few to be sure of the lead in every "
            f"dimension. {scores}",
            "not reproduced": f"It does not. {scores}",
        },
        measured=summary("transformer", own) | summary("averaging", mean) | summary("mlp", mlp),
        rows=runs.named("D"),
        gauges=[gauge],
    )
