"""A book's chapters as files: their names, titles and parameters cells. It needs no Jupyter."""

import ast
import difflib
import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from sphinx_external_toc.api import FileItem, GlobItem, SiteMap
from sphinx_external_toc.parsing import MalformedError, parse_toc_data

from tfpaper.errors import ParameterError, TfpaperError


def nearest(word: str, known: Iterable[str]) -> str:
    """The known name that is most like a mistyped one."""

    def likeness(name: str) -> float:
        return max(
            difflib.SequenceMatcher(None, word.lower(), part.lower()).ratio()
            for part in (name, name.rpartition("/")[2])
        )

    return max(known, key=likeness)


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a parameter that is not known."""
    for name in given:
        if name not in known:
            hint = f" Did you mean {nearest(name, known)}?" if known else ""
            raise ParameterError(f"there is no parameter {name!r}.{hint}")


def _files(document: str, contents: SiteMap, book: Path) -> Iterator[str]:
    """A document, and all that come under it."""
    yield document
    for item in (item for tree in contents[document].subtrees for item in tree.items):
        if isinstance(item, FileItem):
            yield from _files(item, contents, book)
        elif isinstance(item, GlobItem):
            found = sorted(book.glob(f"{item.removesuffix('.ipynb')}.ipynb"))
            shown = (path.relative_to(book).as_posix() for path in found)
            yield from (file for file in shown if "/." not in file)


def chapters(book: Path) -> dict[str, Path]:
    """The notebooks in a book's table of contents, in order, by names such as "sparse/cifar"."""
    try:
        contents = parse_toc_data(yaml.safe_load((book / "_toc.yml").read_bytes()))
    except (OSError, yaml.YAMLError, MalformedError) as error:
        raise TfpaperError(f"{book} is not a book: cannot read its _toc.yml ({error})") from error
    stems = [file.removesuffix(".ipynb") for file in _files(contents.root.docname, contents, book)]
    paths = {stem.removeprefix("book/"): book / f"{stem}.ipynb" for stem in stems}
    return {name: path for name, path in paths.items() if path.is_file()}


def chapter_name(typed: str, book: Path) -> str:
    """A chapter's name, from that name or from the path of its notebook."""
    known = chapters(book)
    name = typed.replace("\\", "/").removeprefix("./").removeprefix("book/").removesuffix(".ipynb")
    if name not in known:
        hint = f" Did you mean {nearest(name, known)}?" if known else ""
        raise ParameterError(f"there is no chapter {typed!r}.{hint} `tfpaper list` names them all.")
    return name


def load(path: Path) -> dict[str, Any]:
    """A notebook as JSON, with each cell's source as one string."""
    try:
        notebook: dict[str, Any] = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            cell["source"] = "".join(cell["source"])
    except (ValueError, KeyError, TypeError) as error:
        raise TfpaperError(f"{path} is not a notebook: {error}") from error
    return notebook


def title(path: Path) -> str:
    """A notebook's first heading."""
    cells = [cell for cell in load(path)["cells"] if cell["cell_type"] == "markdown"]
    lines = (line for cell in cells for line in cell["source"].splitlines())
    return next((line[2:] for line in lines if line.startswith("# ")), path.stem)


@dataclass(frozen=True)
class Default:
    """One line of a parameters cell."""

    value: Any
    comment: str


def assignments(source: str) -> dict[str, Default]:
    """The names that a cell sets. A value that is no literal, such as 1 / 3, stays text."""
    found, lines = {}, source.splitlines()
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            try:
                value = ast.literal_eval(node.value)
            except ValueError:
                value = ast.unparse(node.value)
            comment = lines[(node.end_lineno or node.lineno) - 1].partition("  # ")[2]
            found[target.id] = Default(value, comment)
    return found


def defaults(path: Path) -> dict[str, Default]:
    """The contents of a notebook's parameters cell."""
    for cell in load(path)["cells"]:
        if "parameters" in cell["metadata"].get("tags", []):
            try:
                return assignments(cell["source"])
            except SyntaxError as error:
                raise TfpaperError(f"{path}, parameters cell: {error}") from error
    return {}


def composed(title: str, code: Iterable[str], tag: str) -> str:
    """The text of a new notebook: some Markdown, and cells of code, the first with a tag."""
    from nbformat import v4, writes

    cells = [v4.new_markdown_cell(title), *map(v4.new_code_cell, code)]
    cells[1].metadata.tags = [tag]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    return str(writes(v4.new_notebook(cells=cells, metadata=kernel)))
