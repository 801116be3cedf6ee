"""An editable book in a new folder: a copy of this one, or the start of a reader's own."""

import os
import re
import shutil
from datetime import date
from pathlib import Path

import yaml

FRONT = """\
# My book

Does gradient descent find the slope of a line? [The first chapter](line.ipynb) tries it, and \
[the scoreboard](scoreboard.md) has the verdict.
"""
SCOREBOARD = "# Scoreboard\n\n<!-- scoreboard -->\n"
CONTENTS = """\
format: jb-book
root: book/index
chapters:
  - file: book/scoreboard
  - file: book/line
"""
EXAMPLE = re.compile(r"<!-- in an empty book -->\n```python\n(.*?)```", re.S)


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
    from nbformat import v4, writes

    guide = (source / "book" / "guide" / "extending.md").read_text("utf-8")
    plan, *code = EXAMPLE.findall(guide)
    cells = [v4.new_code_cell(text.strip()) for text in code]
    cells[0].metadata.tags = ["parameters"]
    title = v4.new_markdown_cell("# A line\n\nDoes gradient descent find the slope of $y = 3x$?")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    _copy_folder(source / "book" / "_static", folder / "book" / "_static")
    for name, text in {
        "_config.yml": _config(source),
        "_toc.yml": CONTENTS,
        "book/index.md": FRONT,
        "book/scoreboard.md": SCOREBOARD,
        "book/references.bib": "",
        "book/line_plan.py": plan,
        "book/line.ipynb": writes(v4.new_notebook(cells=[title, *cells], metadata=kernel)),
    }.items():
        (folder / name).write_text(text, "utf-8")


def start(source: Path, folder: Path) -> None:
    """Write that book, and train and publish its few runs, so that a build has results to show."""
    from tfpaper._engine.commands import records, training

    write_example(source, folder)
    os.environ["TFPAPER_BOOK"] = str(folder.absolute())
    options = training.Options(jobs=1, device="cpu")
    training.prepare(training.plan_chapters(["line"], options), options)
    records.publish_runs()
