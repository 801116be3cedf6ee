"""What a reader takes away: figures, tables and numbers."""

import base64
import io
import re
import shutil
import subprocess
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader
from small import TEXTS

from tfpaper._engine.site import macros
from tfpaper.report import exports, style, tables

NEEDS_LATEX = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
ESTIMATES = [
    {"id": "M1", "estimate": {"label": "a\nlead", "value": 0.97, "low": 0.9581, "high": 0.9819}},
    {"id": "M12", "estimate": {"label": "5% of x̄", "value": -3.2e-7, "low": None, "high": None}},
    {"id": "T1", "estimate": None},
]


@pytest.fixture(autouse=True)
def styled():
    with mpl.rc_context():
        style.use()
        yield


def three_panels():
    figure, axes = style.panels(1, 3, sharey=True)
    for ax in axes[0]:
        ax.plot([0, 1], label="a line")
    axes[0, 0].set_ylabel(r"$\alpha$")
    axes[0, 1].set_title("a setting")
    style.legend(figure)
    return figure


def typeset(body, preamble="", options="twocolumn"):
    """pdflatex's log and exit status for an article."""
    start = rf"\documentclass[{options}]{{article}}\usepackage{{graphicx,{tables.PACKAGES}}}"
    column = r"\setlength\textwidth{6.75in}\setlength\columnsep{0.25in}" * bool(options)
    Path("t.tex").write_text(
        f"{start}{column}{preamble}\\begin{{document}}\n{body}\n\\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "t.tex"]
    done = subprocess.run(command, capture_output=True, errors="replace", stdin=subprocess.DEVNULL)
    return done.stdout, done.returncode


def printed(path):
    """The size in points of each piece of text on a PDF's first page, and its picture's scale."""
    sizes, scales = {}, []
    PdfReader(path).pages[0].extract_text(
        visitor_text=lambda text, cm, tm, font, size: sizes.update({text.strip(): size}),
        visitor_operand_before=lambda name, _, cm, tm: name == b"Do" and scales.append(cm[0]),
    )
    return {text: size for text, size in sizes.items() if text}, scales


@NEEDS_LATEX
@pytest.mark.processes
def test_a_two_column_paper_takes_a_figure_a_table_and_a_macro_and_no_label_is_small():
    figure = three_panels()
    figure.axes[2].text(0, 1, "a remark", fontsize=6)
    files = exports.figure_files(figure, for_site=True, for_phones=True)
    Path("column.pdf").write_bytes(base64.b64decode(files["-column.pdf"]))
    frame = pd.DataFrame({"Method in words": ["a name that goes on " * 3, "b", "c"]})
    header, *rows = tables.as_text(frame.assign(Accuracy=[0.976, 0.97, 1.0], Seeds=20))
    Path("numbers.tex").write_text(macros.numbers(ESTIMATES))
    body = [
        r"It is \claimvalue{M1} (\claimlow{M1} to $\claimhigh{M1}$).",
        r"\noindent\includegraphics[width=\columnwidth]{column}",
        tables.latex(header, rows),
    ]
    log, status = typeset("\n\n".join(body), r"\input{numbers}")
    assert status == 0 and "Overfull" not in log, log
    (sheet,) = PdfReader("t.pdf").pages
    text = " ".join(sheet.extract_text().split())
    assert "Itis0.970(0.958to0.982)" in text.replace(" ", "")
    assert all(part in text for part in ("0.976", "0.970", "1.000", "a remark", "a setting"))
    sizes, scales = printed("t.pdf")
    assert scales[0] == pytest.approx(1, abs=1e-3) and min(sizes.values()) == 7 == sizes["a remark"]
    assert [round(size) for text, size in sizes.items() if "1.000" in text] == [10]


@NEEDS_LATEX
@pytest.mark.processes
def test_a_macro_keeps_its_power_and_an_absent_one_is_an_error():
    Path("numbers.tex").write_text(macros.numbers(ESTIMATES))
    assert typeset(r"\claimvalue{M12}", r"\input{numbers}")[1] == 0
    assert "".join(PdfReader("t.pdf").pages[0].extract_text().split()).startswith("−3.2×10−7")
    log, status = typeset(r"\claimlow{M12}", r"\input{numbers}")
    assert status and "numbers.tex has no low of M12" in log


@NEEDS_LATEX
@pytest.mark.parametrize("options", ["", "twocolumn"])
@pytest.mark.processes
def test_a_table_of_any_text_compiles_and_fits_the_line(options):
    book = "".join(path.read_text() for path in (ROOT / "book").glob("*/*.py"))
    signs = [*sorted(set(re.findall(r"[^\0-~]", book))), "x̄", "λ̂", "Xᵀ", "ℝ", "vᵢ", "é", "中"]
    rows = [[text, "a sentence that goes on " * 8, "0.123"] for text in TEXTS]
    exported = [
        tables.latex(["[a]", "Words", "|cos|"], rows),
        *(tables.latex(["Sign", "Value"], [[sign, "1 ± 2"]]) for sign in signs),
    ]
    assert all(table.isascii() and "resizebox" not in table for table in exported)
    assert "".join(exported).count("[U+") == 1  # the one that pdflatex has no font for
    log, status = typeset("\n".join(exported), options=options)
    assert status == 0 and "Overfull \\hbox" not in log, log


def overflows(files):
    """The names of the tables that overflow the narrowest line that they claim to fit."""
    body = []
    for number, (name, table) in enumerate(files.items()):
        Path(f"{number}.tex").write_text(table)
        width = 345 if "table*" in table.splitlines()[0] else 229.5  # the article class's own
        line = rf"\hsize={width}pt \linewidth=\hsize"
        body.append(rf"\typeout{{TABLE {name}}}{{{line}\input{{{number}}}\par}}\clearpage")
    log, status = typeset("\n".join(body), options="")
    assert status == 0, log
    parts = log.split("\nTABLE ")[1:]
    assert len(parts) == len(files)
    return [part.split()[0] for part in parts if "Overfull \\hbox" in part]


@NEEDS_LATEX
@pytest.mark.site
def test_each_table_of_the_book_fits_the_line():
    files = {path.stem: path.read_text() for path in ROOT.glob("_build/html/_downloads/*/*.tex")}
    assert files, "there is no built book: run `make book`"
    assert overflows(files) == []


@NEEDS_LATEX
@pytest.mark.processes
def test_a_table_with_many_columns_or_long_words_is_cut_to_fit():
    numbers = [f"0.{number}234" for number in range(10, 40)]
    files = {
        "many": tables.latex(["Method", *["Accuracy"] * 30], [["ours", *numbers]]),
        "long": tables.latex(["a", "b"], [["W" * 90, "path/" * 30]]),
        "alone": tables.latex(["a"], [["m" * 90]]),
        "uncut": "%\n" + r"\noindent\mbox{" + "wide " * 20 + "}",
    }
    for count in range(2, 12):
        for word in ("MWM", "Adaptive", "0.91 ± 0.02", "100%", "λ₁‖x‖"):
            files[f"t{len(files)}"] = tables.latex([f"{word} {word}"] * count, [[word] * count])
    assert overflows(files) == ["uncut"]
    assert files["many"].count("{}ours &") == files["many"].count("toprule") > 1
    assert re.findall(r"0\.\d+234\b", files["many"]) == numbers


@pytest.mark.parametrize(
    ("columns", "first_row"),
    [
        ([[0.999994, 0.9], [0.9996, 0.3]], ["0.99999", "0.99960"]),
        ([[0.0105, 0.5], [0.000714, 0.5]], ["0.010500", "0.000714"]),
        ([[0.85, 0.9], [1.0, 1.0], [12.5, 3.0]], ["0.85", "1.00", "12.5"]),
        ([[1, 0], [20000.0, None], [0.25, 0.5]], ["1", "20,000", "0.25"]),
        ([[0.5, 3e-9], [0.002, 0.1], [0.9999, 0.9]], ["5.00e-1", "2.00e-3", "0.9999"]),
    ],
)
def test_a_table_has_one_format_for_like_numbers(columns, first_row):
    frame = pd.DataFrame(dict(zip("abc", columns, strict=False)))
    assert tables.as_text(frame)[1] == first_row
    by_rate = frame.set_axis(pd.Index([0.00003, 0.1], name="rate"))
    assert tables.as_text(by_rate)[1][1:] == first_row


def test_a_table_that_is_too_wide_for_a_column_says_so():
    assert "table*" not in tables.latex(["a"] * 4, [["0.123"] * 4])
    assert "table*" in tables.latex(["a"] * 9, [["0.123"] * 9])


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5))
def test_a_column_is_even_and_true_and_its_download_is_exact(values):
    frame = pd.DataFrame({"x": values})
    shown = [cell for (cell,) in tables.as_text(frame)[1:]]
    assert not any(cell.startswith("-") for cell in shown)
    cells = [cell.replace(",", "").replace("−", "-") for cell in shown]
    assert list(map(float, cells)) == pytest.approx(values, rel=5e-3, abs=0)
    assert len({len(cell.partition("e")[0].partition(".")[2]) for cell in cells if cell != "0"}) < 2
    assert list(map(float, tables.csv(frame).split()[1:])) == values


def test_a_pdf_has_no_type_3_font():
    sheet = PdfReader(io.BytesIO(base64.b64decode(exports.encoded(three_panels(), "pdf")))).pages[0]
    fonts = sheet["/Resources"]["/Font"]
    assert {fonts[name]["/Subtype"] for name in fonts} == {"/Type0"}


def test_a_phone_gets_one_column_with_every_label():
    narrow = exports.narrow(wide := three_panels())
    narrow.draw_without_rendering()
    assert wide.get_figwidth() == 8 and not wide.axes[2].get_ylabel()
    assert len({round(ax.get_position().x0, 3) for ax in narrow.axes}) == 1
    for ax in narrow.axes:
        assert (ax.get_title(), ax.get_ylabel()) == ("a setting", r"$\alpha$")
        pixels = ax.get_yticklabels()[0].get_fontsize() / 72 * 358 / narrow.get_figwidth()
        assert pixels > 10.5


def test_a_second_y_axis_stays_on_its_panel():
    figure, (panels,) = style.panels(1, 2)
    for ax in panels:
        ax.set_ylabel("loss")
        ax.twinx().plot([100, 200])
    narrow = exports.narrow(figure)
    narrow.draw_without_rendering()
    first, second, *twins = narrow.axes
    assert first.get_position().y0 > second.get_position().y1
    for ax, twin in zip((first, second), twins, strict=True):
        assert np.allclose(ax.get_position(), twin.get_position()) and not twin.get_ylabel()
        assert not twin.yaxis.get_tick_params()["labelleft"]


@pytest.mark.parametrize("rows", [1, 3, 5])
def test_a_column_s_figure_fits_a_page(rows):
    figure, axes = style.panels(rows, 2)
    figure.colorbar(axes[0, 0].imshow(np.eye(2)), label="weight")
    files = exports.figure_files(figure, for_site=True, for_phones=False)
    (sheet,) = PdfReader(io.BytesIO(base64.b64decode(files["-column.pdf"]))).pages
    assert sheet.mediabox.width == 3.25 * 72 and sheet.mediabox.height <= 8 * 72
    assert "weight" in sheet.extract_text() and "-narrow.png" not in files


@NEEDS_LATEX
@pytest.mark.processes
def test_a_paper_uses_two_files_of_numbers_and_is_told_if_they_clash():
    Path("one.tex").write_text(macros.numbers(ESTIMATES))
    Path("two.tex").write_text(
        macros.numbers([{"id": "M1", "estimate": {"label": "", "value": 5}}])
    )
    both = r"\input{one}\def\claimset{mine}\input{two}"
    assert typeset(r"\claimvalue{M1} and \claimvalue[mine]{M1}.", both)[1] == 0
    assert "".join(PdfReader("t.pdf").pages[0].extract_text().split()).startswith("0.970and5.")
    log, status = typeset("", r"\input{one}\input{two}")
    assert status and "two files give the value of M1" in log
