"""An editable book in a new folder: a copy of this one, or the start of a reader's own."""

import os
import shutil
from datetime import date
from pathlib import Path

import yaml

from tfpaper.plans import notebooks

TEMPLATE = "book/guide/empty-book"
TITLE = "# A line\n\nDoes gradient descent find the slope of $y = 3x$?"


def _copy_folder(source: Path, target: Path) -> None:
    compiled = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source, target, ignore=compiled, copy_function=shutil.copyfile)


def copy(source: Path, folder: Path) -> None:
    """Copy a book, with its records."""
    _copy_folder(source / "book", folder / "book")
    for name in ("_config.yml", "_toc.yml"):
        shutil.copyfile(source / name, folder / name)


def _config(source: Path) -> str:
    """A book's settings, without what tells of that book."""
    config = yaml.safe_load((source / "_config.yml").read_bytes())
    config["copyright"] = str(date.today().year)
    config |= {"title": "My book", "author": "its authors", "repository": {"url": ""}}
    config["claims"] = {}
    config["sphinx"]["config"]["html_theme_options"]["logo"] = {"text": "My book"}
    return yaml.safe_dump(config, sort_keys=False)


def write_example(source: Path, folder: Path) -> None:
    """Write a book of a front page, a scoreboard and the experiment that the guide shows."""
    template, pages = source / TEMPLATE, folder / "book"
    _copy_folder(source / "book" / "_static", pages / "_static")
    shutil.copyfile(template / "_toc.yml", folder / "_toc.yml")
    for name in ("index.md", "scoreboard.md", "line_plan.py"):
        shutil.copyfile(template / name, pages / name)
    (pages / "references.bib").touch()
    (folder / "_config.yml").write_text(_config(source), "utf-8")
    _, *cells = (template / "line.py").read_text("utf-8").split("# %%")
    code = [cell.partition("\n")[2].strip() for cell in cells]
    (pages / "line.ipynb").write_text(notebooks.composed(TITLE, code, "parameters"), "utf-8")


def start(source: Path, folder: Path) -> None:
    """Write that book, and train and publish its few runs, so that a build has results to show."""
    from tfpaper._engine.commands import records, training

    write_example(source, folder)
    os.environ["TFPAPER_BOOK"] = str(folder.absolute())
    options = training.Options(jobs=1, device="cpu")
    training.prepare(training.plan_chapters(["line"], options), options)
    records.publish_runs()
