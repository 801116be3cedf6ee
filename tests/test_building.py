"""Chapters through papermill and Jupyter Book, for real."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from conftest import ROOT, add_chapter, cli, contents, make_book, tiny_pca
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tfpaper import markdown
from tfpaper._engine.site.execute import execute

FIELDS = "chapter controls criterion id measured notes paper rows scale seeds source statement"


def page(site, name):
    return BeautifulSoup((site / f"html/book/{name}.html").read_text(), "html.parser")


def claims(site):
    return {claim["id"]: claim for claim in json.loads((site / "html/claims.json").read_text())}


def test_a_rerun_moves_the_bright_row_and_leaves_the_book_alone(tmp_path):
    before = contents(ROOT / "book")
    result = cli("run", "sparse/selection", "-p", "j_star", 4, "-p", "seeds", "0,1")
    assert result.exit_code == 0, result.output
    (out,) = tmp_path.glob("_build/runs/*")
    numbers = pd.read_csv(next(out.rglob("sparse-figure-2.csv")))
    rows = numbers.pivot_table("mean_attention", "group", "setting")
    assert (rows.idxmax() == 4).all() and (rows.loc[4] > 0.9).all()

    soup = page(out, "sparse/selection")
    figure = soup.find(id="sparse-figure-2")
    assert figure.img["alt"] and "Scale: custom" in figure.text
    assert "tfpaper run sparse/selection -p j_star 4 -p seeds 0,1" in figure.text
    assert "j_star 2 4" in " ".join(soup.select_one(".admonition.warning").text.split())
    assert "Group 4 gets" in soup.find(id="claim-s4").text
    assert "Published" in soup.find(id="claim-s4").text
    assert "describes the published runs" in soup.select(".admonition.warning")[1].text
    assert "every one of 20 seeds" in soup.select_one(".answer").text
    assert not soup.select(".stderr") and str(tmp_path) not in str(soup)
    assert sorted(claims(out)["S4"]) == [*FIELDS.split(), "support", "verdict"]
    nbformat.validate(nbformat.read(out / "selection.ipynb", 4))
    assert contents(ROOT / "book") == before and not (tmp_path / "_build/html").exists()


def test_a_failed_build_names_the_cause_and_keeps_the_last_site(tmp_path, monkeypatch):
    book = make_book(tmp_path / "copy", "sparse/selection")
    (shadow := tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    (shadow / "kernel.json").write_text('{"argv": ["false"], "display_name": "another"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    add_chapter(book, "print(6 * 7)")
    assert cli("--book", book, "build").exit_code == 0
    assert "42" in page(tmp_path / "_build", "mine").text
    good = contents(tmp_path / "_build")

    for code, signs in {
        "def inner():\n    return 1 / 0\ninner()": ["Traceback", "inner", "ZeroDivisionError"],
        "x = 1": ["has no outputs"],
    }.items():
        add_chapter(book, code)
        result = cli("--book", book, "build")
        assert result.exit_code == 1
        assert all(sign in result.output for sign in ["chapter mine failed", *signs])
        assert contents(tmp_path / "_build") == good

    add_chapter(book, "print(1)")
    (book / "book/index.md").write_text("# Index\n\n[a link](nowhere.md)\n")
    result = cli("--book", book, "build")
    assert result.exit_code == 1 and "nowhere.md" in result.output
    assert contents(tmp_path / "_build") == good


@pytest.mark.parametrize(("folder", "transport"), [("", "ipc"), ("long" * 30, "tcp")])
def test_a_kernel_takes_no_port_unless_its_folder_is_too_long(folder, transport, monkeypatch):
    book = make_book(Path("copy"), "pca/power-method")
    add_chapter(book, "import ipykernel; print(ipykernel.get_connection_info(unpack=True))")
    with tempfile.TemporaryDirectory() as short:
        Path(short, folder).mkdir(exist_ok=True)
        monkeypatch.setattr(tempfile, "tempdir", str(Path(short, folder)))
        notebook, _ = execute("mine", book / "book/mine.ipynb", {}, as_published=True)
    assert f"'transport': '{transport}'" in str(notebook["cells"][-1]["outputs"][0]["text"])


def test_a_build_shows_published_runs_only(tmp_path):
    book, site = tiny_pca(tmp_path / "copy", dims=[3, 4, 5], steps=300), tmp_path / "_build"
    with (book / "_config.yml").open("a") as config:  # its links lead to chapters left out
        config.write("    suppress_warnings: [myst.xref_missing, bibtex]\n")
    cli("--book", book, "train", "--jobs", 1)
    assert cli("--book", book, "build").exit_code == 0
    soup = page(site, "pca/eigenvalues")
    assert "Not yet run" in soup.text and not soup.find(id="pca-figure-2").img
    assert [claims(site)[name]["verdict"] for name in ("P1", "P3")] == ["not tested", "pending"]
    assert "pending" in page(site, "index").text

    marks = "<!-- findings -->\n<!-- end of findings -->"
    readme = book / "front.md"
    readme.write_text(f"![Errors](book/records/pca-figure-2.png)\n{marks}")
    (book / "README.md").symlink_to(readme.name)
    assert "3 of the book's 3" in cli("--book", book, "publish").output
    assert "| P1 | Each of ten eigenvalues" in readme.read_text()
    assert (book / "book/records/pca-figure-2.png").read_bytes().startswith(b"\x89PNG")
    published = json.loads((book / "book/records/claims.json").read_text())
    assert published[2]["id"] == "P3" and len(published[2]["measured"]["error"]) == 3
    assert cli("--book", book, "run", "pca/eigenvalues", "--out", "out").exit_code == 0
    answer = page(tmp_path / "out", "pca/eigenvalues").select_one(".answer").text
    assert "The verdicts of this run" in answer and "P3" in answer


def test_without_data_the_cifar_page_has_its_photographs_and_the_recorded_figure(tmp_path):
    assert cli("run", "sparse/cifar", "--out", "out").exit_code == 0
    soup = page(tmp_path / "out", "sparse/cifar")
    assert "Krizhevsky" in soup.find(id="sparse-figure-5").text
    assert set(pd.read_csv(next(tmp_path.rglob("*figure-5.csv"))).picture) == {"frog", "airplane"}
    assert soup.find(id="sparse-figure-5").img and soup.find(id="sparse-figure-6").img
    stamp = "Scale: paper · seeds 0, 1 and 2 · 1,600 steps"
    assert stamp in soup.find(id="sparse-figure-6").text
    assert not list(tmp_path.glob("cache/runs/*"))


def papermill(*words):
    command = [sys.executable, "-m", "papermill", "in.ipynb", "out.ipynb", *map(str, words)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # other tests keep the cores busy
    return subprocess.run(command, capture_output=True, text=True, env=one_thread)


def test_a_downloaded_chapter_trains_under_plain_papermill(tmp_path):
    shutil.copy(ROOT / "book/pca/relu-softmax.ipynb", "in.ipynb")
    settings = "{steps: 5, dims: '[3, 4]', n_test: 8, rate: 1e30, panels: eigenvalues}"
    done = papermill("-y", settings, "-p", "centre", "false")
    assert done.returncode == 0, done.stderr
    shown = (tmp_path / "out.ipynb").read_text()
    assert "Diverged" in shown and "not tested" in shown and "diverged at step" not in shown
    (record, *_) = (json.loads(p.read_text()) for p in tmp_path.glob("cache/runs/*/record.json"))
    assert record["spec"]["centre"] is False and record["status"] == "diverged"
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "in.ipynb", "out.ipynb"}


@pytest.mark.parametrize(("name", "value"), [("jstar", 4), ("j_star", 9)])
def test_plain_papermill_gets_the_same_errors(name, value):
    shutil.copy(ROOT / "book/sparse/transfer.ipynb", "in.ipynb")
    message = cli("run", "sparse/transfer", "-p", name, value).output.removeprefix("Error: ")
    done = papermill("-p", name, value)
    assert done.returncode == 1 and f"ParameterError: {message}" in done.stderr


def test_a_reader_can_restyle_a_figure_and_see_it():
    notebook = nbformat.read(ROOT / "book/pca/power-method.ipynb", 4)
    code = "figure = chapter.figures['pca-power-speed']\nfigure.axes[0].set_title('Mine')\nfigure"
    notebook.cells.append(nbformat.v4.new_code_cell(code))
    nbformat.write(notebook, "in.ipynb")
    assert papermill("-p", "seeds", 0).returncode == 0
    assert "image/png" in nbformat.read("out.ipynb", 4).cells[-1].outputs[0].data


def test_a_pdf_with_no_browser_is_refused_before_the_build(monkeypatch, tmp_path):
    monkeypatch.setenv("CHROMIUM", "absent")
    assert "--pdf needs Chromium" in cli("build", "--pdf").output and not list(tmp_path.iterdir())


def test_a_copy_is_a_book():
    assert cli("copy", "mine").exit_code == 0
    assert cli("--book", "mine", "list").output == cli("--book", ROOT, "list").output
    assert "not a book" in cli("--book", ".", "list").output


@given(st.text("`<>*_$[]()|\\&{}: ab", min_size=1).filter(str.strip))
def test_text_stays_text(text):
    for source in (markdown.code(text), markdown.block(text)):
        (element,) = BeautifulSoup(MarkdownIt().render(source), "html.parser").find_all("code")
        assert element.text.strip() == text.strip()
