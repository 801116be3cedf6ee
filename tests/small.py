"""The book that the engine's tests use: the guide's experiment, in a chapter of three cells."""

import json
from pathlib import Path

import nbformat
from bs4 import BeautifulSoup
from conftest import ROOT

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
