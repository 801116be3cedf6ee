"""The runs of Figures 1, 2 and 4: descent on a sample."""

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from tfpaper import plugins
from tfpaper.arrays import floats
from tfpaper.errors import ParameterError
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Arrays
from tfpaper.sparse import evaluate
from tfpaper.sparse.data import unit_vector
from tfpaper.sparse.inputs import batch, labels
from tfpaper.sparse.training import Minibatches
from tfpaper.sparse.variants import SAMPLERS
from tfpaper.streams import stream

from .recipes import Epochs, Examples, SparseRecipe, pass_seconds, prefixed, transformer_bytes

READS: list[str] = []


class Selection(Epochs):
    """The transformer on a `distribution`. With `batch_size` = n, an epoch is one full step."""

    kind = "sparse-selection"
    made_by = "SelectionRecipe"
    always_recorded = False
    headline = {"train_loss": (0.25, 0.005), "cosine": (0, 0.01), "attention": (0.25, 0)}

    d: PositiveInt
    D: PositiveInt
    j_star: PositiveInt
    sigma: PositiveFloat
    model: str = "transformer"
    distribution: str = "gaussian"

    @property
    def import_paths(self) -> tuple[str, ...]:
        return *super().import_paths, self.distribution

    @property
    def short(self) -> "Selection":
        distribution = "gaussian" if ":" in self.distribution else self.distribution
        return self.tiny(model="transformer", distribution=distribution, d=2, sigma=1.0, eta=0.1)

    @property
    def publish_weights(self) -> bool:
        return True

    @property
    def seconds(self) -> float:
        step = 2 * pass_seconds(min(self.batch_size, self.n), self.d, self.D)
        return self.total_steps * step + pass_seconds(2 * self.n + self.n_test, self.d, self.D)

    @property
    def memory(self) -> float:
        return transformer_bytes(self.n + self.n_test, min(self.batch_size, self.n), self.d, self.D)


class SelectionRecipe(SparseRecipe[Selection]):
    """Figures 1, 2 and 4."""

    def __init__(self, spec: Selection, inputs: Inputs, device: str) -> None:
        super().__init__(spec, inputs, device)
        self._begin(spec)
        self.v_star = unit_vector(spec.d, stream(spec.seed, "v_star"))
        self.train, self.test = self._draw(spec.n, "train"), self._draw(spec.n_test, "test")
        self.batches = Minibatches(*self.train, spec.batch_size, spec.seed)

    def _draw(self, n: int, split: str) -> Examples:
        spec, rng = self.spec, stream(self.spec.seed, split)
        sampler = (SAMPLERS | plugins.load(spec.distribution))[spec.distribution]
        try:
            X, y = sampler(rng, n, spec.D, self.v_star, spec.j_star, spec.sigma)
            X = batch(X, spec.D, spec.d, floats(0))
            return floats(X, self.device), floats(labels(y, X), self.device)
        except (TypeError, ValueError) as error:
            raise ParameterError(
                f"{spec.distribution}(rng, n, D, v_star, j_star, sigma) must give X and y: {error}"
            ) from error

    def step(self, t: int) -> Tensor:
        return self._descend(t, *self.batches[self.spec.earlier_steps + t], self.spec.eta)

    def observe(self, t: int) -> dict[str, float]:
        X, y = (part[: max(self.spec.batch_size, 500)] for part in self.train)
        return {
            **self._direction(self.v_star),
            **self._attention(X, self.spec.j_star, "attention")[0],
            "train_loss": evaluate(self.model, X, y)["loss"],
        }

    def evaluate(self) -> tuple[dict[str, float], Arrays]:
        metrics, arrays = self._attention(self.train[0], self.spec.j_star, "attention")
        metrics |= prefixed("train", evaluate(self.model, *self.train))
        metrics |= prefixed("test", evaluate(self.model, *self.test))
        metrics |= self._direction(self.v_star)
        return metrics, {**arrays, "v_star": self.v_star}
