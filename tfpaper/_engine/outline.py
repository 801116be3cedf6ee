"""How a book's claims are laid out: the section `claims` of its _config.yml."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tfpaper.errors import TfpaperError


@dataclass(frozen=True)
class Outline:
    """The headings under which claims stand, and which claims stand out."""

    papers: dict[str, str] = field(default_factory=dict)  # a heading for each folder of chapters
    series: dict[str, str] = field(default_factory=dict)  # a heading for the letters of an id
    ours: str = ""  # the letters of the book's own claims
    main: Sequence[str] = ()  # the claims that the README lists


def outline(book: Path) -> Outline:
    """A book's outline."""
    try:
        return Outline(**yaml.safe_load((book / "_config.yml").read_bytes()).get("claims", {}))
    except (OSError, yaml.YAMLError, TypeError, AttributeError) as error:
        raise TfpaperError(f"cannot read `claims` in {book / '_config.yml'}: {error}") from error


def series(claim_id: str) -> str:
    """The letters of a claim's id."""
    return claim_id.rstrip("0123456789")
