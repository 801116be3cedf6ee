"""How a reader gets the package: as a wheel, from the repository, or in Colab."""

import json
import os
import subprocess
import sys
import zipfile

import nbformat
import pytest
from conftest import ROOT, cli, edit
from small import page, small_book

from tfpaper._engine.site import colab, sharing
from tfpaper.errors import TfpaperError


@pytest.mark.processes
def test_the_offered_wheel_installs_and_holds_the_book(tmp_path):
    assert sharing.WHEEL in sharing.how_to_install({}, ROOT, tmp_path)
    (wheel,) = tmp_path.rglob("*.whl")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", "lib", wheel]
    subprocess.run(pip, check=True, capture_output=True)
    assert "tfpaper/_book/book/pca/tied.js" in zipfile.ZipFile(wheel).namelist()
    code = (
        "import tfpaper, tfpaper.estimators as e; X = [[0, 1], [2, 1], [1, 5]];"
        "print(tfpaper.__file__, e.TransformerPCA(1).fit(X).reliable_,"
        "tfpaper.load(tfpaper.results('pca/real-tables').key[0])(X).shape)"
    )
    said = subprocess.check_output([sys.executable, "-c", code], text=True, cwd="lib")
    assert said.startswith(str(tmp_path)) and said.endswith("[ True] torch.Size([4, 2])\n")


def test_the_repository_takes_the_place_of_the_download(tmp_path):
    hosted = {"url": "https://example.org/a/b/", "branch": "next", "path_to_book": "/docs/"}
    (tmp_path / "_config.yml").write_text(json.dumps({"repository": hosted}))
    text = sharing.how_to_install(sharing.read_config(tmp_path), ROOT, tmp_path)
    assert "%pip install 'git+https://example.org/a/b@next#subdirectory=docs'\n" in text
    assert not list(tmp_path.rglob("*.whl"))
    (tmp_path / "_config.yml").write_text("repository:\n  url: a/b\n")
    with pytest.raises(TfpaperError, match="must be https"):
        sharing.read_config(tmp_path)


@pytest.mark.processes
def test_the_colab_button_opens_a_chapter_that_fetches_and_installs_its_book(tmp_path):
    book, url = small_book("repository/docs"), "https://github.com/an/example"
    edit(book / "_config.yml", "url: ''", f"{{url: '{url}', branch: next, path_to_book: docs}}")
    assert "no Colab button" in cli("--book", book, "build", "--dry-run").output
    assert cli("--book", book, "publish").exit_code == cli("--book", book, "build").exit_code == 0
    link = page("_build", "line").select_one("a[href*='colab.research']")["href"]
    branch, _, file = link.partition("/github/an/example/blob/")[2].partition("/")
    assert branch == "next" and file.startswith("docs/")

    # The folder `repository` stands in for GitHub, and `lib` for Colab's packages.
    (tmp_path / ".gitconfig").write_text(
        f'[url "{book.parent.as_uri()}"]\ninsteadOf = {url}\n[user]\nname = a\nemail = a@b'
    )
    pip = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_TARGET": str(tmp_path / "lib")}
    there = os.environ | pip | {"HOME": str(tmp_path), "TFPAPER_BOOK": ""}
    for command in ("init -b next", "add .", "commit -m book"):
        subprocess.run(["git", *command.split()], cwd=book.parent, env=there, check=True)
    cells = nbformat.read(book.parent / file, 4).cells
    setup, *others = (cell.source for cell in cells if cell.cell_type == "code")
    found = "print(sys.modules['tfpaper'].__file__, chapter.findings['M1'].verdict)"
    code = "\n".join([setup, "sys.path.insert(0, os.environ['PIP_TARGET'])", *others, found])
    said = subprocess.check_output([sys.executable, "-c", code], env=there, text=True)
    assert said.endswith(f"{tmp_path}/lib/tfpaper/__init__.py reproduced\n")

    edit(book / "book/line.ipynb", "# A line", "# Another line")
    assert not colab.button(book, sharing.read_config(book))
