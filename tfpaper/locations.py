"""Where the book, the user's runs and the data sets are kept."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
PUBLISHED_ONLY = "_TFPAPER_PUBLISHED_ONLY"  # how a plain build tells its kernels to skip the cache


def _from_environment(name: str, default: Path) -> Path:
    value = os.environ.get(name)
    return Path(value).expanduser().absolute() if value else default


def caller() -> Path:
    """The folder in which the command was given. A chapter's kernel runs in another."""
    return _from_environment("_TFPAPER_CALLER", Path.cwd())


def installed_book() -> Path:
    """The folder with `_toc.yml` and `book/` that came with this package."""
    packed = PACKAGE / "_book"
    return packed if packed.is_dir() else PACKAGE.parent


def book() -> Path:
    """The book to work on: the user's own copy if `TFPAPER_BOOK` names one."""
    return _from_environment("TFPAPER_BOOK", installed_book())


def published() -> Path:
    """The book's published records."""
    return book() / "book" / "records"


def cache() -> Path:
    """The user's own runs and checkpoints."""
    return _from_environment("TFPAPER_CACHE", platformdirs.user_cache_path("tfpaper"))


def data() -> Path:
    """The data sets."""
    return _from_environment("TFPAPER_DATA", platformdirs.user_data_path("tfpaper"))


def as_environment() -> dict[str, str]:
    """These places, for a process that starts in another folder."""
    places = {"TFPAPER_BOOK": book, "TFPAPER_CACHE": cache, "TFPAPER_DATA": data}
    return {name: str(place()) for name, place in (places | {"_TFPAPER_CALLER": caller}).items()}
