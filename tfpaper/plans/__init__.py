"""For each chapter, its parameters' types and ranges and the runs they ask for. No torch here."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from tfpaper import locations, plugins
from tfpaper.errors import ParameterError, TfpaperError
from tfpaper.plans import notebooks

if TYPE_CHECKING:
    from tfpaper.plans.plan import Plan
    from tfpaper.runs.spec import Spec

# The one registry: a plan yields specs, and a spec names its recipe.
# By name, so that `tfpaper list` imports none of them.
PLANS = {
    "pca/power-method": "theory:PowerMethodPlan",
    "pca/construction": "theory:ConstructionPlan",
    "pca/proof": "theory:PcaProofPlan",
    "pca/bounds": "theory:BoundsPlan",
    "pca/eigenvalues": "pca:EigenvaluesPlan",
    "pca/eigenvectors": "pca:EigenvectorsPlan",
    "pca/real-data": "pca:RealDataPlan",
    "pca/convergence": "pca:ConvergencePlan",
    "pca/relu-softmax": "pca:ReluSoftmaxPlan",
    "pca/readings": "pca:ReadingsPlan",
    "pca/learning-pca": "learning:LearningPlan",
    "pca/real-tables": "beyond:RealTablesPlan",
    "sparse/selection": "sparse:SelectionPlan",
    "sparse/transfer": "sparse:TransferPlan",
    "sparse/high-dimensions": "sparse:HighDimensionsPlan",
    "sparse/cifar": "sparse:CifarPlan",
    "sparse/proof": "theory:SparseProofPlan",
    "sparse/dynamics": "theory:DynamicsPlan",
    "sparse/against-the-lasso": "beyond:LassoPlan",
}


def _own_module(chapter: str) -> Path | None:
    """A reader's chapter `mine.ipynb` has its plan beside it, in `mine_plan.py`."""
    notebook = locations.book() / "book" / chapter
    name = f"{notebook.name.replace('-', '_')}_plan.py"
    places = notebook.with_name(name), Path(name).absolute()  # Jupyter starts in that folder
    return next((path for path in places if path.is_file()), None)


def has_plan(chapter: str) -> bool:
    """Whether a chapter has parameters and runs. A plain notebook has neither."""
    return chapter in PLANS or _own_module(chapter) is not None


def plan_type(chapter: str) -> "type[Plan]":
    """A chapter's plan class."""
    from tfpaper.plans.plan import Plan

    if chapter in PLANS:
        found: type[Plan] = resolve_name(f"{__name__}.{PLANS[chapter]}")
        return found
    if (path := _own_module(chapter)) is None:
        raise ParameterError(
            f"there is no plan for {chapter!r}. Did you mean {notebooks.nearest(chapter, PLANS)}? "
            f"A chapter of your own needs {Path(chapter).name.replace('-', '_')}_plan.py beside it."
        )
    module = plugins.module_at(path)
    classes = (x for x in vars(module).values() if isinstance(x, type) and issubclass(x, Plan))
    if len(own := [x for x in classes if x.__module__ == module.__name__]) != 1:
        raise ParameterError(f"{path} must define one subclass of Plan, not {len(own)}")
    return own[0]


def spec_type(kind: str) -> "type[Spec]":
    """The spec class of a kind of record. Each is known once a plan has imported it."""
    from tfpaper.runs.spec import KINDS

    if kind not in KINDS:
        for chapter in filter(has_plan, [*PLANS, *notebooks.chapters(locations.book())]):
            plan_type(chapter)
    return KINDS[kind]


def stored_spec(described: Mapping[str, Any]) -> "Spec":
    """The spec that a record describes."""
    fields = dict(described)
    kind, recipe = fields.pop("kind"), fields.pop("recipe")
    try:
        spec = spec_type(kind)(**fields)
    except (KeyError, ValueError) as error:
        raise TfpaperError(f"this version cannot read its spec: {error}") from error
    if recipe != spec.recipe:
        raise TfpaperError(f"it was made by recipe {recipe}, and today's is {spec.recipe}")
    return spec


def make_plan(chapter: str, given: Mapping[str, Any], cell: Mapping[str, Any]) -> "Plan":
    """A chapter's plan, from the values `given` outright and those in its parameters `cell`.

    The cell may belong to an edited copy. Where it differs from the installed chapter, the
    value counts as given, so that an edited default is never stamped as the paper's.
    """
    kind, path = plan_type(chapter), locations.installed_book() / "book" / f"{chapter}.ipynb"
    if chapter not in PLANS and (module := _own_module(chapter)):
        path = module.with_name(path.name)
    usual = kind.read({name: line.value for name, line in notebooks.defaults(path).items()})
    edited = {name: value for name, value in kind.read(cell).items() if value != usual.get(name)}
    return kind(usual, {**edited, **given})


def check_memory(specs: "Iterable[Spec]") -> None:
    """Refuse a run that cannot fit on this machine."""
    from tfpaper.runs.machine import memory

    needed = max((spec.memory for spec in specs), default=0)
    if needed > (available := memory()):
        raise ParameterError(
            f"a run of this size needs about {needed / 1e9:,.1f} GB of memory, and this machine "
            f"allows {available / 1e9:,.1f} GB. Choose smaller sizes."
        )
