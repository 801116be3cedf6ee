"""The book that the engine's tests use: the guide's experiment, in a chapter of three cells."""

import json
import shutil
from pathlib import Path

import nbformat
from bs4 import BeautifulSoup
from conftest import ROOT, cli, write_toc

from tfpaper._engine.commands import copying


def small_book(folder="my-book"):
    """What `tfpaper copy --empty` writes, before it trains."""
    copying.write_example(ROOT, book := Path(folder).absolute())
    return book


def add_cells(book, *cells, name="line"):
    """Add cells to a chapter. A string is a cell of code."""
    notebook = nbformat.read(path := book / f"book/{name}.ipynb", 4)
    notebook.cells += [nbformat.v4.new_code_cell(c) if isinstance(c, str) else c for c in cells]
    nbformat.write(notebook, path)
    return book


def page(out, name):
    return BeautifulSoup(Path(out, f"html/book/{name}.html").read_text(), "html.parser")


def words(element):
    return " ".join(element.text.split())


def claims(out):
    return {claim["id"]: claim for claim in json.loads(Path(out, "html/claims.json").read_text())}


def guides_book():
    """A copy of the whole book, in which the guide's experiment is the one chapter."""
    cli("copy", book := Path("my-book").absolute())
    for file in small_book("template").glob("book/line*"):
        shutil.copy(file, book / "book")
    write_toc(book, "line")
    shutil.rmtree(book / "book/records")
    return book


TEXTS = [
    "[0, 1)",
    "<unk>",
    "__init__",
    "$5 to $10",
    "a|b",
    "`x` \\ &amp; {ref}`y`",
    "a -- b",
    "* x",
]
