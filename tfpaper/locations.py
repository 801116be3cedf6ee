"""Where the book, the user's runs and the data sets are kept."""

import os
from contextlib import AbstractContextManager, chdir, nullcontext
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
AS_PUBLISHED = "_TFPAPER_AS_PUBLISHED"  # how a plain build tells its kernels to skip the cache
COMMAND = "_TFPAPER_COMMAND"  # how a command tells its kernels which runs it has just trained


def _from_environment(name: str, default: Path) -> Path:
    value = os.environ.get(name)
    return Path(value).expanduser().absolute() if value else default


def caller() -> Path:
    """The folder in which the command was given. A chapter's kernel runs in another."""
    return _from_environment("_TFPAPER_CALLER", Path.cwd())


def at_caller() -> AbstractContextManager[object]:
    """Work in that folder, so that a reader's code finds the same files everywhere."""
    return nullcontext() if caller() == Path.cwd() else chdir(caller())


def installed_book() -> Path:
    """The folder with `_toc.yml` and `book/` that came with this package."""
    packed = PACKAGE / "_book"
    return packed if packed.is_dir() else PACKAGE.parent


def _surrounding_book() -> Path | None:
    """The book that the working folder is the root of, or among the chapters of."""
    here = caller()
    for root in (
        here,
        *(folder.parent for folder in (here, *here.parents) if folder.name == "book"),
    ):
        if (root / "_toc.yml").is_file() and any(root.glob("book/**/*_plan.py")):
            return root
    return None


def book() -> Path:
    """The book to work on: that of `TFPAPER_BOOK`, or a copy that we are in, or the installed."""
    if os.environ.get("TFPAPER_BOOK"):
        return _from_environment("TFPAPER_BOOK", Path())
    return _surrounding_book() or installed_book()


def modules() -> list[str]:
    """Where the modules beside the chapters are looked for, in order."""
    return [str(root / "book") for root in dict.fromkeys([book(), installed_book()])]


def published() -> Path:
    """The book's published records."""
    return book() / "book" / "records"


def installed_records() -> Path:
    """The records that came with this package, which a copy of the book may have changed."""
    return installed_book() / "book" / "records"


def cache() -> Path:
    """The user's own runs and checkpoints."""
    return _from_environment("TFPAPER_CACHE", platformdirs.user_cache_path("tfpaper"))


def data() -> Path:
    """The data sets."""
    return _from_environment("TFPAPER_DATA", platformdirs.user_data_path("tfpaper"))


def unnamed(text: str) -> str:
    """A message for a page, which must not tell where the reader's folders are."""
    return text.replace(str(cache()), "$TFPAPER_CACHE").replace(str(book()), "$TFPAPER_BOOK")


def as_environment() -> dict[str, str]:
    """These places, for a process that starts in another folder."""
    places = {"TFPAPER_BOOK": book, "TFPAPER_CACHE": cache, "TFPAPER_DATA": data}
    return {name: str(place()) for name, place in (places | {"_TFPAPER_CALLER": caller}).items()}
