"""What a module says that it reads: the files and folders in its list `READS`."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType

from tfpaper.errors import ParameterError

ABSENT = "absent"  # the hash of a list in which something does not exist
SETTLED_SECONDS = 2  # a file that is younger may change again without a new time


def listed(module: ModuleType) -> list[Path]:
    """The paths in a module's `READS`, which count from its own folder."""
    paths = getattr(module, "READS", [])
    if not isinstance(paths, list | tuple) or not all(
        isinstance(path, str | os.PathLike) for path in paths
    ):
        raise ParameterError(
            f'READS in {module.__name__} must be a list of files and folders, as in ["table.csv"]'
        )
    home = Path(getattr(module, "__file__", None) or "").parent
    return [home / Path(path).expanduser() for path in paths]


def files(paths: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    """Each file among or under the paths, with a name that is the same on any machine."""
    for index, path in enumerate(paths):
        walked = os.walk(path, followlinks=True)
        under = sorted(Path(folder, name) for folder, _, names in walked for name in names)
        for file in filter(Path.is_file, [path, *under]):
            if "__pycache__" not in file.parts:
                yield f"{index}/{file.relative_to(path).as_posix()}", file


def _hash(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@cache
def _settled_hash(file: Path, *_: int) -> str:
    return _hash(file)


def digest(modules: Iterable[ModuleType]) -> str:
    """One hash of all that some modules list. It is empty if they list nothing."""
    paths = [path for module in modules for path in listed(module)]
    if not all(path.exists() for path in paths):
        return ABSENT
    total = hashlib.sha256()
    for name, file in files(paths):
        status = file.stat()
        settled = time.time() - status.st_ctime > SETTLED_SECONDS
        times = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        content = _settled_hash(file, *times) if settled else _hash(file)
        total.update(os.fsencode(f"{name} {content}\n"))
    return total.hexdigest()[:16] if paths else ""
