"""Notebooks, tables and styles as people write them."""

import base64
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import matplotlib as mpl
import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from conftest import ROOT, add_chapter, cli, make_book
from PIL import Image

from tfpaper.report import exports, style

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
TABLE = f"""
import pandas as pd
from tfpaper.report import Chapter
chapter = Chapter("pca/proof", {{}})
frame = pd.DataFrame({{"<b>": {[*TEXTS, "two" + chr(10) + "lines"]!r}}})
frame = frame.assign(year=2024, ok=True, day=pd.Timestamp("2024-05-01"), gap=pd.NaT)
chapter.table("mine", caption="Mine.")(lambda: frame.rename_axis("row"))
"""


def test_a_table_a_pasted_picture_and_a_glob(tmp_path):
    book = make_book(tmp_path / "copy", "pca/proof")
    (book / "book/own").mkdir()
    add_chapter(book, TABLE, "own/one")
    picture = shutil.copy(ROOT / "book/sparse/thumbnails/frog.png", book / "book/own")
    notebook = nbformat.read(path := book / "book/own/one.ipynb", 4)
    notebook.cells[0].source += "\n\n![pasted](attachment:my%20frog.png) ![beside](frog.png)"
    content = base64.b64encode(Path(picture).read_bytes()).decode()
    notebook.cells[0].attachments = {"my frog.png": {"image/png": content}}
    nbformat.write(notebook, path)
    toc = {"format": "jb-book", "root": "book/index", "chapters": [{"glob": "book/own/*"}]}
    (book / "_toc.yml").write_text(json.dumps(toc))

    for words in (["build"], ["run", "own/one"]):
        result = cli("--book", book, *words, "--out", words[0])
        assert result.exit_code == 0, result.output
        page = BeautifulSoup(Path(words[0], "html/book/own/one.html").read_text(), "html.parser")
        assert content in page.find(alt="pasted")["src"] and page.find(alt="beside")
    header, *rows = (
        [cell.get_text("\n" if cell.br else "") for cell in row.select("th, td")]
        for row in page.select("#mine tr")
    )
    assert header == ["row", "<b>", "year", "ok", "day", "gap"]
    assert [row[1] for row in rows] == [*TEXTS, "two\nlines"]
    assert rows[0][2:] == ["2024", "True", "2024-05-01", ""]
    assert "row" in pd.read_csv(next(Path("run").rglob("mine.csv")))


def typeset(table):
    """How wide the tabular is before any shrinking, as a share of an article's line."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    tabular = re.search(r"(?s)\\begin\{tabular.*\\end\{tabular\}", table)[0]
    packages = re.search(r"\\usepackage\{.*\}", table)[0]
    measure = rf"\sbox0{{{tabular}}}\typeout{{WIDTH \the\wd0 OF \the\linewidth}}"
    body = f"\\begin{{document}}\n{measure}\n{table}\\end{{document}}"
    Path("t.tex").write_text(f"\\documentclass{{article}}{packages}{body}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "t.tex"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0 and not re.search(r"Overfull \\hbox \(\d\d", done.stdout), (
        done.stdout
    )
    width, line = re.search(r"WIDTH ([\d.]+)pt ?OF ([\d.]+)pt", done.stdout).groups()
    return float(width) / float(line)


def test_an_export_compiles_and_fits_an_article():
    rows = [[text, "a sentence that goes on " * 8, "0.123"] for text in TEXTS]
    assert 0.8 < typeset(exports.latex(["[a]", "Words", "|cos|"], rows)) < 1.1


def test_a_dark_style_leaves_figures_dark_on_white():
    with mpl.rc_context(), mpl.style.context("dark_background"):
        style.use()
        figure, ((ax,),) = style.panels()
        ax.set_title("A title")
        pixels = Image.open(io.BytesIO(base64.b64decode(exports.encoded(figure)))).convert("L")
    assert np.median(pixels) == 255 and np.min(pixels) < 60


@pytest.mark.parametrize("scale", ["linear", "log", "symlog"])
def test_a_band_has_the_plain_mean_on_any_axis(scale):
    _, ((ax,),) = style.panels()
    ax.set_yscale(scale)
    style.band(ax, pd.DataFrame({"x": [1, 1, 2, 2], "y": [1, 100, 3, 5]}), "x", "y")
    assert ax.lines[0].get_ydata() == pytest.approx([50.5, 4])
    edge = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert sorted(set(edge.round(6))) == [1, 3, 5, 100]
