from pydantic import PositiveFloat, PositiveInt

from tfpaper.plans.parameters import Seeds, Several
from tfpaper.plans.plan import Plan, Planned
from tfpaper.runs.recipe import Recipe
from tfpaper.runs.spec import Spec
from tfpaper.streams import stream

READS = []  # the files and folders that a run reads, so that it can be reused


class Line(Spec):
    """All that a run depends on. Every spec has a `seed`."""

    kind = "line"
    made_by = "Descent"

    rate: PositiveFloat
    steps: PositiveInt

    @property
    def total_steps(self):
        return self.steps


class Descent(Recipe):
    """How a run takes a step, is scored, and is saved."""

    def __init__(self, spec, inputs, device):
        super().__init__(spec, inputs, device)
        self.w = stream(spec.seed, "weights").normal(size=1)

    def step(self, t):
        x = stream(self.spec.seed, "train", t).normal(size=32)
        errors = self.w * x - 3 * x
        self.w = self.w - self.spec.rate * 2 * (errors * x).mean()
        return (errors**2).mean()

    def evaluate(self):
        # The metrics, then the arrays. The control "zero" guesses a slope of 0.
        return {"error": float(abs(self.w[0] - 3)), "zero/error": 3.0}, {}

    def state(self):
        return {"w": self.w}

    def load(self, state):
        self.w = state["w"]


class LinePlan(Plan):
    """The parameters' types, and the runs that they ask for."""

    compared = {"score": "error", "parameters": {"rates": 0.05}}  # for `tfpaper compare`

    rates: Several[PositiveFloat]
    steps: PositiveInt
    seeds: Seeds

    def runs(self):
        for rate in self.rates:
            for seed in self.seeds:
                yield Planned(Line(seed=seed, rate=rate, steps=self.steps), {"rate": rate})
