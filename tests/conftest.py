import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
import pytest
import torch
from click.testing import CliRunner
from hypothesis import settings
from threadpoolctl import threadpool_limits

from tfpaper import locations
from tfpaper._engine.cli import main
from tfpaper.runs import importing, sources

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
threadpool_limits(1)
# A shell's background job ignores Ctrl-C, and the commands that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parent.parent
REAL_DATA = locations.data()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test gets an empty cache, no data sets and a folder of its own."""
    monkeypatch.setenv("TFPAPER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TFPAPER_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("TFPAPER_BOOK", "")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):  # a test's own files go with it
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
            importing.forget({name})


class Claims:
    """Each claim of the book by its id, from the module that defines it."""

    def __getattr__(self, name):
        for path in ROOT.glob("book/*/*.py"):
            if re.search(rf"^def {name}\(", path.read_text(), re.M):
                module = f"{sources.BOOK}{path.parent.name}.{path.stem}"
                return getattr(importing.imported(module), name)
        raise AttributeError(name)


claims = Claims()


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@pytest.fixture
def real_data(monkeypatch):
    if not (REAL_DATA / "MNIST").is_dir():
        if os.environ.get("CI"):
            pytest.fail("CI needs the data sets: set TFPAPER_DATA, or run `tfpaper data`")
        pytest.skip("the data sets are not at hand")
    monkeypatch.setenv("TFPAPER_DATA", str(REAL_DATA))
    return REAL_DATA


def cli(*words):
    """Run a command in this process."""
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def start(*words, **options):
    """Start a command as a process of its own."""
    command = [sys.executable, "-m", "tfpaper", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **pipes | options)


def finish(process, code=0):
    output = process.communicate(timeout=240)[0]
    assert process.returncode == code, output
    return output


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def write_toc(book, *chapters):
    entries = [{"file": f"book/{name}"} for name in chapters]
    toc = {"format": "jb-book", "root": "book/index", "chapters": entries}
    (book / "_toc.yml").write_text(json.dumps(toc))
    (book / "book/index.md").write_text("# A small book\n\n<!-- scoreboard -->\n")


def make_book(folder, chapter, **defaults):
    """A book of one chapter, with no records, whose defaults have been edited."""
    shutil.copytree(ROOT / "book", folder / "book", ignore=shutil.ignore_patterns("records"))
    shutil.copy(ROOT / "_config.yml", folder)
    write_toc(folder, chapter)
    path = folder / f"book/{chapter}.ipynb"
    notebook = json.loads(path.read_text())
    cell = next(c for c in notebook["cells"] if "parameters" in c["metadata"].get("tags", []))
    cell["source"] += [f"\n{name} = {value!r}" for name, value in defaults.items()]
    path.write_text(json.dumps(notebook))
    return folder


def add_chapter(book, code, name="mine"):
    """Make the book one of a single notebook, with one cell of code."""
    cells = [nbformat.v4.new_markdown_cell("# Mine"), nbformat.v4.new_code_cell(code)]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    notebook = nbformat.v4.new_notebook(cells=cells, metadata=kernel)
    nbformat.write(notebook, book / f"book/{name}.ipynb")
    write_toc(book, name)
    return book


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path: hashlib.md5(path.read_bytes()).hexdigest() for path in files}


def tiny_pca(folder, **changes):
    """A book whose recorded runs take a few milliseconds a step."""
    small = {"panels": ["dimension"], "dims": [4], "layers": 1, "width": 8, "n_test": 32}
    return make_book(folder, "pca/eigenvalues", **small | {"steps": 12} | changes)


def results(cache):
    """All that the finished runs in a cache hold, less their provenance."""
    found = {}
    for path in sorted(Path(cache).glob("runs/[!.]*/record.json")):
        record = json.loads(path.read_text())
        del record["provenance"], record["checksum"]
        found[path.parent.name.partition("@")[0]] = record
    return found
