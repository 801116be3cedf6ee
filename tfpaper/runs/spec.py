"""The frozen description of a run. Its hash names the run's record."""

import hashlib
import json
from abc import abstractmethod
from typing import Any, ClassVar, SupportsIndex

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from tfpaper import plugins
from tfpaper.runs import importing

LIVE_SECONDS = 5
CURVE_POINTS = 400
KINDS: dict[str, tuple[str, str]] = {}  # the module and the name of the spec of each kind


def digest(value: Any) -> str:
    """SHA-256 of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def spread(last: int, count: int) -> set[int]:
    """At most `count` evenly spaced numbers from 1 to `last`, with `last` among them."""
    return {-(-last * i // count) for i in range(1, count + 1)}


def thinned(last: int) -> set[int]:
    """Where to sample a curve: at each of its first points, then at a bounded number more.

    >>> len(thinned(400)), len(thinned(10**9))
    (400, 800)
    """
    return set(range(1, min(last, CURVE_POINTS) + 1)) | spread(last, CURVE_POINTS)


class Spec(BaseModel):
    """Everything that a run's result depends on.

    Fields at their default are left out of the hash, so a field added later, with a default,
    leaves old keys alone. Raising `recipe` gives all runs of a kind new keys.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    kind: ClassVar[str]  # the start of its keys
    made_by: ClassVar[str]  # its `Recipe`: a class of the same module, or "module:Class"
    recipe: ClassVar[int] = 1
    always_recorded: ClassVar[bool] = True
    cpu_only: ClassVar[bool] = False
    trains: ClassVar[bool] = True  # or else it only tests the model of the run that it `needs`
    # The metrics that a full retraining must meet, each within (relative, absolute) tolerances.
    # They are wide because training amplifies the round-off of another processor.
    headline: ClassVar[dict[str, tuple[float, float]]] = {}

    seed: NonNegativeInt

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls.__module__, cls.__name__

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        """A worker makes the spec anew, since it may hold an earlier version of the module."""
        return restored, (type(self).__module__, type(self).__name__, self.model_dump())

    @property
    @abstractmethod
    def total_steps(self) -> int:
        """How many steps the run takes."""

    @property
    def training_steps(self) -> int | None:
        """The optimiser's steps behind each result, which a step of the run need not be one of."""
        return self.earlier_steps + self.total_steps

    @property
    def earlier_steps(self) -> int:
        """The steps behind the weights that it starts from. It counts on from there."""
        return 0

    @property
    def replayed(self) -> int:
        """How many first losses a replay checks. Later ones differ between processors."""
        return 3

    @property
    def slack(self) -> float:
        """The absolute difference that a replay always allows in a loss or a metric."""
        return 1e-7

    @property
    def seconds(self) -> float:
        """A rough cost on one core whose matrix products reach 100 GFLOP/s."""
        return 1e-3 * self.total_steps

    @property
    def memory(self) -> float:
        """Roughly how many bytes the run's arrays need at once."""
        return 0

    @property
    def marks(self) -> set[int]:
        """The step counts at which curves are sampled."""
        return thinned(self.total_steps) | {0}

    @property
    def dataset(self) -> str | None:
        """The variant of the data set that the run reads, if any."""
        return None

    @property
    def needs(self) -> "Spec | None":
        """The recorded run whose weights this one starts from, if any."""
        return None

    @property
    def publish_weights(self) -> bool:
        """Whether the published record keeps the weights. The cache always does."""
        return False

    @property
    def brief(self) -> bool:
        """Whether it is known to take only seconds. The cost of a user's code is not known."""
        return self.seconds < LIVE_SECONDS and not self.plugins

    @property
    def live(self) -> bool:
        """Whether a chapter computes this run on the spot, with no record kept."""
        return self.brief and not (self.always_recorded or self.dataset or self.needs)

    @property
    def recipe_name(self) -> tuple[str, str]:
        """The module and the class of its recipe."""
        module, _, name = self.made_by.rpartition(":")
        return module or type(self).__module__, name

    @property
    def import_paths(self) -> tuple[str, ...]:
        """The fields that may name a user's code."""
        return ()

    @property
    def plugins(self) -> list[str]:
        """The modules that its fields name, which its recipe imports only as it runs."""
        return plugins.modules(*self.import_paths) + (self.needs.plugins if self.needs else [])

    @property
    def short(self) -> "Spec | None":
        """A tiny run of the same kind and variant, with none of a user's code, if there is one.

        Each record holds its outcome in float64, for `verify` and `accept` to compare.
        """
        return None

    @property
    def modules(self) -> tuple[str, ...]:
        """The modules that the result depends on, with all that they import."""
        earlier = self.needs.modules if self.needs else ()
        return type(self).__module__, self.recipe_name[0], *self.plugins, *earlier

    def remarks(self, provenance: dict[str, Any]) -> list[str]:
        """What a figure's stamp must say of this run, in a few words each."""
        return []

    def share_of_blind_loss(self, metrics: dict[str, float]) -> float | None:
        """The model's final loss over that of a blind guess. None if it need not learn."""
        return None

    def described(self) -> dict[str, Any]:
        """The spec as a record stores it."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return {"kind": self.kind, "recipe": self.recipe, **fields}

    @property
    def key(self) -> str:
        """The name of the run's record."""
        return key_of(self.described())


def restored(module: str, name: str, fields: dict[str, Any]) -> Spec:
    """A spec from its fields, in today's version of its class."""
    spec: Spec = getattr(importing.imported(module), name)(**fields)
    return spec


def key_of(described: dict[str, Any]) -> str:
    """The key of a spec in its stored form."""
    return f"{described['kind']}-{digest(described)[:12]}"
