"""What a run depends on beside its fingerprint: files, variables and patches."""

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from tfpaper import locations
from tfpaper.runs import sources, watching
from tfpaper.runs.spec import Spec, digest


def _name(path: Path, homes: Mapping[str, Path]) -> str:
    """A path that holds on another machine: from a module's folder, or from the working one."""
    for module, folder in homes.items():
        if path.is_relative_to(folder):
            return f"{module}::{path.relative_to(folder).as_posix()}"
    here = locations.caller()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def _path(name: str, homes: Mapping[str, Path]) -> Path:
    module, _, path = name.rpartition("::")
    return homes.get(module, locations.caller()) / path


def _present(name: str, homes: Mapping[str, Path]) -> str:
    if name.startswith("$"):
        return digest(os.environ[name[1:]])[:16] if name[1:] in os.environ else watching.ABSENT
    return watching.digest(_path(name, homes))


def so_far(spec: Spec, only: Collection[Path] | None = None) -> dict[str, str]:
    """A digest of each file and `$VARIABLE` that a run's code has read in this process.

    Of the files that it opened, `only` picks some.
    """
    homes, found = sources.homes(*spec.modules), dict[str, str]()
    closure = sources.closure(*spec.modules)
    counted = {source.path for source in closure.values()}
    for source in sources.loaded(closure).values():
        files = {source.path: source.digest[:16]}
        for path, then in list(watching.opened.get(source.path, {}).items()):
            if only is None or path in only:
                files[path] = then
        found |= {_name(path, homes): then for path, then in files.items() if path not in counted}
        found |= {f"${name}": _present(f"${name}", homes) for name in source.variables}
    return found


def changed(spec: Spec, reads: Mapping[str, str], *, allow_absent: bool = False) -> Iterator[str]:
    """A few words on each of a run's reads that would now give something else."""
    homes = sources.homes(*spec.modules) if reads else {}
    for name, then in reads.items():
        if _path(name, homes) in watching.written:
            continue
        if (now := _present(name, homes)) != then and not (allow_absent and now == watching.ABSENT):
            how = "is absent" if now == watching.ABSENT else "has changed"
            yield f"it read {shown(name)}, which {how}"


def shown(name: str) -> str:
    """A read's name as the user knows it."""
    return name.rpartition("::")[2]


def patched(spec: Spec) -> dict[str, str]:
    """The constants and functions of a run's code that this process has replaced with others."""
    found = {}
    for module, source in sources.loaded(sources.closure(*spec.modules)).items():
        live = getattr(sys.modules.get(module), "__dict__", {})
        for name, value in source.constants.items():
            if name in live and not (type(live[name]) is type(value) and live[name] == value):
                found[f"{module}.{name}"] = digest(repr(live[name]))[:16]
        for name in live.keys() & source.functions:
            code = getattr(live[name], "__code__", None)
            if not code or (code.co_name, Path(code.co_filename).name) != (name, source.path.name):
                what = (code.co_code, code.co_consts, code.co_names) if code else live[name]
                found[f"{module}.{name}"] = digest(repr(what))[:16]
    return found


def fingerprint(spec: Spec) -> str:
    """That of the code which would make a run today. The reader's modules are imported afresh."""
    for module in dict.fromkeys(spec.plugins):
        sources.imported(module)
    return sources.fingerprint(*spec.modules)
