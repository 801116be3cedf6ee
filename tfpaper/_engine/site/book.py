"""Staging a book, building it with Jupyter Book, and putting the result in place."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from tfpaper import locations
from tfpaper._engine.outline import outline
from tfpaper._engine.site import colab, finishing, macros, sharing, summaries
from tfpaper._engine.site.pages import ASSETS, Page
from tfpaper.errors import TfpaperError

COLAB = "<!-- install in Colab -->"


def check(book: Path) -> None:
    """Refuse a notebook in MyST Markdown among the pages, which would get no outputs."""
    from myst_nb.core.read import is_myst_markdown_notebook
    from sphinx.util.matching import patmatch
    from sphinx_external_toc.parsing import MalformedError, parse_toc_yaml

    try:
        contents = parse_toc_yaml(book / "_toc.yml")
    except MalformedError as error:
        raise TfpaperError(f"cannot read {book / '_toc.yml'}: {error}") from error
    listed = [name.removesuffix(".md") for name in (*contents, *contents.globs())]
    for path in (book / "book").rglob("*.md"):
        name = path.relative_to(book).with_suffix("").as_posix()
        if any(patmatch(name, pattern) for pattern in listed) and is_myst_markdown_notebook(
            path.read_text("utf-8-sig")
        ):
            raise TfpaperError(
                f"{path} is a MyST Markdown notebook, and only .ipynb files are executed. "
                "Convert it with `jupytext --to ipynb`, and move the Markdown file away."
            )


def _stage_config(book: Path, stage: Path) -> dict[str, Any]:
    config = sharing.read_config(book)
    if (hosted := config.get("repository")) and colab.on_github(config):
        theme = config.setdefault("sphinx", {}).setdefault("config", {})
        theme.setdefault("html_theme_options", {}).update(
            repository_url=hosted["url"],
            repository_branch=hosted["branch"],
            use_repository_button=True,
            **colab.button(book, config),
        )
    (stage / "_config.yml").write_text(yaml.safe_dump(config))
    return config


def _named_files(value: Any, book: Path, key: str = "") -> Iterator[Path]:
    """What a book's settings name beside them: a file such as a logo, or a folder on a path."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _named_files(item, book, str(name))
    elif isinstance(value, list):
        for item in value:
            yield from _named_files(item, book, key)
    elif isinstance(value, str) and value and not Path(value).is_absolute():
        if os.path.isfile(book / value):  # noqa: PTH113 (it bears any text, however long)
            yield book / value
        elif key.endswith("_path"):
            yield from _files_under(book / value)


def _files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Those that are not hidden, behind links too, unless a link leads back."""
    if folder.is_dir() and (real := folder.resolve()) not in above:
        for path in folder.iterdir():
            if not path.name.startswith((".", "__pycache__")):
                yield from [path] if path.is_file() else _files_under(path, (*above, real))


def _stage_files(book: Path, stage: Path, config: dict[str, Any]) -> list[Path]:
    """Copy what lies beside the chapters, such as pictures. Return the Markdown pages."""
    beside = (x for x in _files_under(book / "book") if x.relative_to(book).parts[1] != "records")
    for source in {*beside, *_named_files(config, book)}:
        target = stage / source.relative_to(book)
        if source.suffix != ".ipynb" and ".." not in target.parts and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.suffix != ".md" and not source.resolve().is_relative_to(book.resolve()):
                target.symlink_to(source.resolve())  # a linked folder may hold a whole data set
            else:
                shutil.copyfile(source, target)
    return list((stage / "book").rglob("*.md"))


def stage_book(book: Path, stage: Path, pages: Sequence[Page]) -> None:
    """Add a book's other files to its staged chapters."""
    config, layout = _stage_config(book, stage), outline(book)
    shutil.copyfile(book / "_toc.yml", stage / "_toc.yml")
    for path in _stage_files(book, stage, config):
        name = path.relative_to(stage / "book").as_posix()
        text = summaries.fill(path.read_text(encoding="utf-8-sig"), name, pages, layout)
        if COLAB in text:
            text = text.replace(COLAB, sharing.how_to_install(config, book, stage))
        path.write_text(text, encoding="utf-8")


def stage_alone(book: Path, stage: Path, page: Page) -> None:
    """Make a book of one staged chapter. Its links to other pages become plain text."""
    for other in _stage_files(book, stage, _stage_config(book, stage)):
        other.unlink()
    (stage / "_toc.yml").write_text(json.dumps({"format": "jb-book", "root": f"book/{page.name}"}))
    path = stage / "book" / f"{page.name}.ipynb"
    notebook = json.loads(path.read_bytes())
    notebook["cells"][-1]["source"] += f"\n\n{page.appendix}"
    link = re.compile(r"\[([^\[\]]+)\]\((?!https?:)[^()\s]+\.(?:md|ipynb)(?:#[\w-]+)?\)")
    for cell in notebook["cells"]:
        if cell["cell_type"] == "markdown":
            cell["source"] = link.sub(r"\1", cell["source"])
    if any("{cite" in cell["source"] for cell in notebook["cells"]):
        notebook["cells"][-1]["source"] += "\n\n```{bibliography}\n```"
    path.write_text(json.dumps(notebook))


def render(stage: Path, pages: Sequence[Page], beside: Sequence[dict[str, Any]] = ()) -> Path:
    """Build the staged book from clean, with any warning an error. Return the folder of html/.

    `beside` are the claims of other pages in the same site.
    """
    script = "from jupyter_book.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-P", "-c", script, "build", stage, "-W", "--keep-going", "-q"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        report = (done.stderr or done.stdout).replace(f"{stage}/", "")
        raise TfpaperError(f"Jupyter Book failed:\n{report}")
    (built := stage / "_built").mkdir()
    site = (stage / "_build" / "html").rename(built / "html")
    finishing.finish(site, stage / ASSETS, outline(locations.book()).papers)
    (site / "claims.json").write_text(claims := claims_json(pages, beside), encoding="utf-8")
    (site / "numbers.tex").write_text(macros.numbers(json.loads(claims)), encoding="utf-8")
    (site / ".nojekyll").touch()
    return built


def claims_json(pages: Sequence[Page], beside: Sequence[dict[str, Any]] = ()) -> str:
    """The text of claims.json, with one claim on each line."""
    claims = summaries.claims_of(pages, outline(locations.book()))
    entries = [*beside, *(claim["entry"] for claim in claims)]
    return "[\n" + ",\n".join(json.dumps(e, ensure_ascii=False) for e in entries) + "\n]\n"
