"""What a run would be made from today, beside its spec: its code, and the files that this lists."""

from dataclasses import dataclass

from tfpaper import locations
from tfpaper.errors import MissingDataError
from tfpaper.runs import importing, reads, sources
from tfpaper.runs.spec import Spec, digest


@dataclass(frozen=True)
class Origin:
    """`silent` are the modules that do not say what they read: with no `READS`, or no file."""

    source: str
    reads: str
    silent: tuple[str, ...]


def _must_declare(spec: Spec) -> list[str]:
    earlier = _must_declare(spec.needs) if spec.needs else []
    names = dict.fromkeys([spec.recipe_name[0], *spec.plugins, *earlier])
    return [name for name in names if not (sources.is_basic(name) or sources.in_library(name))]


def origin(spec: Spec) -> Origin:
    """Raises `MissingCodeError` if the code is absent."""
    modules = {name: importing.imported(name) for name in _must_declare(spec)}
    silent = [x for x in modules if not (hasattr(modules[x], "READS") and sources.locate(x))]
    return Origin(sources.fingerprint(*spec.modules), reads.digest(modules.values()), (*silent,))


def check_files(spec: Spec) -> None:
    """Refuse to train a run if something that its code lists is not there."""
    for name in _must_declare(spec):
        for path in reads.listed(importing.imported(name)):
            if not path.exists():
                raise MissingDataError(f"READS in {name} lists {path}, which does not exist")


def advice(name: str) -> str:
    """How to have the runs of a silent module reused."""
    if not sources.locate(name):
        return f"The code in {name} has no file, so its runs are not reused. Move it to a module."
    return (
        f"{name} does not say what it reads, so its runs are not reused. To reuse them, add "
        '`READS = ["table.csv"]` to it, with its files and folders, or `READS = []`.'
    )


def project(spec: Spec) -> str:
    """A mark of where a run's code lies. Two projects with one cache may each have a mine.py."""
    places = [locations.book(), *filter(None, map(sources.locate, spec.plugins))]
    return digest([str(place.resolve()) for place in places])[:8]
