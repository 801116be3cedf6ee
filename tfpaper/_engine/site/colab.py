"""The chapters for the Colab button, each with a first cell that fetches and installs the book.

Colab opens only a file in a GitHub repository, and brings nothing that lies beside it.
"""

import json
from pathlib import Path
from typing import Any

from tfpaper._engine.site import sharing
from tfpaper.plans import notebooks

FOLDER = "colab"
CELL: dict[str, Any] = {"cell_type": "code", "metadata": {}, "execution_count": None, "outputs": []}
SETUP = """\
# This fetches the book and installs its package, once for each Colab session.
import os
import subprocess
import sys
from pathlib import Path

clone = Path.home() / "tfpaper-book"
book = clone / {path_to_book!r}
if not clone.exists():
    subprocess.run(["git", "clone", "--depth=1", "-b", {branch!r}, {url!r}, clone], check=True)
subprocess.run([sys.executable, "-m", "pip", "install", "-q", book / {package!r}], check=True)
os.environ["TFPAPER_BOOK"] = str(book)
os.chdir(book / {folder!r})"""


def on_github(config: dict[str, Any]) -> bool:
    """Whether a book is hosted where Colab can open it."""
    return bool(config.get("repository", {}).get("url", "").startswith("https://github.com/"))


def _copies(book: Path, config: dict[str, Any]) -> dict[Path, str]:
    package = "" if sharing.holds_the_package(book) else f"{FOLDER}/{sharing.WHEEL}"
    copies = {}
    for path in notebooks.chapters(book).values():
        notebook, relative = notebooks.load(path), path.relative_to(book)
        code = SETUP.format(
            **config["repository"], package=package, folder=relative.parent.as_posix()
        )
        named = {"id": "install"} if notebook["nbformat_minor"] >= 5 else {}
        notebook["cells"].insert(0, {**CELL, **named, "source": code})
        copies[book / FOLDER / relative] = json.dumps(notebook, indent=1) + "\n"
    return copies


def write(book: Path, config: dict[str, Any]) -> None:
    """Write the copies and, for a repository that does not hold the package, a wheel of it."""
    (book / FOLDER).mkdir(exist_ok=True)
    for path, text in _copies(book, config).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    if not sharing.holds_the_package(book):
        sharing.write_wheel(book / FOLDER / sharing.WHEEL, records=False)


def button(book: Path, config: dict[str, Any]) -> dict[str, Any]:
    """The theme's options for the button. There are none while a copy is absent or out of date."""
    if any(not p.is_file() or p.read_text() != text for p, text in _copies(book, config).items()):
        return {}
    return {
        "path_to_docs": f"{config['repository']['path_to_book']}/{FOLDER}",
        "launch_buttons": {"colab_url": "https://colab.research.google.com"},
    }
