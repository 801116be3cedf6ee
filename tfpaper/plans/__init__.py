"""For each chapter, its parameters' types and ranges and the runs they ask for. No torch here."""

from collections.abc import Iterable, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from tfpaper import locations
from tfpaper.errors import ParameterError
from tfpaper.plans import notebooks

if TYPE_CHECKING:
    from tfpaper.plans.plan import Plan
    from tfpaper.runs.spec import Spec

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
    "sparse/selection": "sparse:SelectionPlan",
    "sparse/transfer": "sparse:TransferPlan",
    "sparse/high-dimensions": "sparse:HighDimensionsPlan",
    "sparse/cifar": "sparse:CifarPlan",
    "sparse/proof": "theory:SparseProofPlan",
    "sparse/dynamics": "theory:DynamicsPlan",
}
SPECS = {
    "pca-supervised": "pca_specs:Supervised",
    "pca-on-images": "pca_specs:OnImages",
    "pca-learning": "pca_specs:Learning",
    "pca-learner-on-images": "pca_specs:LearnerOnImages",
    "sparse-selection": "sparse_specs:Selection",
    "sparse-transfer": "sparse_specs:Transfer",
    "sparse-cifar": "sparse_specs:Cifar",
    "sparse-population": "theory_specs:Population",
    "sparse-blocks": "theory_specs:Blocks",
    "sparse-sample-size": "theory_specs:SampleSize",
}


def plan_type(chapter: str) -> "type[Plan]":
    """The plan class of one of the book's own chapters."""
    if chapter not in PLANS:
        raise ParameterError(
            f"there is no plan for {chapter!r}. Did you mean {notebooks.nearest(chapter, PLANS)}?"
        )
    found: type[Plan] = resolve_name(f"{__name__}.{PLANS[chapter]}")
    return found


def spec_type(kind: str) -> "type[Spec]":
    """The spec class of a kind of record."""
    found: type[Spec] = resolve_name(f"{__name__}.{SPECS[kind]}")
    return found


def make_plan(chapter: str, given: Mapping[str, Any], cell: Mapping[str, Any]) -> "Plan":
    """A chapter's plan, from the values `given` outright and those in its parameters `cell`.

    The cell may belong to an edited copy. Where it differs from the installed chapter, the
    value counts as given, so that an edited default is never stamped as the paper's.
    """
    kind = plan_type(chapter)
    path = locations.installed_book() / "book" / f"{chapter}.ipynb"
    usual = kind.read({name: line.value for name, line in notebooks.defaults(path).items()})
    edited = {name: value for name, value in kind.read(cell).items() if value != usual[name]}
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
