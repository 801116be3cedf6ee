"""The checks of figures and tables find each way in which they can fall short."""

import subprocess
import sys

import drawn
import held
import numpy as np
import pandas as pd
import pytest
from conftest import edit
from small import small_book

from tfpaper.report import style, tables

SEEDS = pd.DataFrame(
    {"model": model, "D": D, "seed": seed, "error": np.pi / D * (1 + seed**2) + len(model)}
    for model in ("ours", "rival")
    for D in (2, 4, 8)
    for seed in range(3)
)


def lacks(figure, table, seeds=()):
    return "\n".join(held.figure_lacks(figure, tables.csv(table), seeds))


@pytest.mark.parametrize(
    ("table", "missed"),
    [
        (SEEDS, ""),
        (SEEDS[SEEDS.model == "ours"], "line 'rival'"),
        (SEEDS.drop(columns="model"), "line 'ours'"),
        (SEEDS.groupby(["model", "D"])[["error"]].mean(), "range 'ours'"),
        (SEEDS.drop(columns="seed"), "a column `seed`"),
        (SEEDS.assign(D=SEEDS["D"] - 1), "line 'ours'"),
        (SEEDS.assign(D=np.log10(SEEDS["D"])), "line 'ours'"),
        (SEEDS.round(3), "line 'ours'"),
        (SEEDS.rename(columns={"error": 0}), "a name for each column"),
    ],
)
def test_a_table_must_hold_each_series_and_seed_at_its_real_values(table, missed):
    figure, ((ax,),) = style.panels()
    for model, own in SEEDS.groupby("model"):
        style.band(ax, own, "D", "error", label=model)
    found = lacks(figure, table, seeds=range(3))
    assert missed in found and bool(missed) == bool(found)


@pytest.mark.parametrize(
    ("draw", "columns"),
    [
        (lambda ax: ax.axhline(7, label="control"), {"control": [7]}),
        (lambda ax: ax.plot(5, 6, "*"), {"x": [5], "y": [6]}),
        (lambda ax: ax.scatter([1, 2], [3, 4]), {"x": [1, 2], "y": [3, 4]}),
        (lambda ax: ax.bar(["a", "b"], [0.25, 0.5]), {"x": ["a", "b"], "y": [0.25, 0.5]}),
        (lambda ax: style.heat_map(ax, np.array([[0.1, 0.9]])), {"j": [1, 2], "S": [0.1, 0.9]}),
        (
            lambda ax: (ax.plot([1, 2], [3, 4]), ax.set_xticks([1, 2], [10, 100])),
            {"D": [10, 100], "y": [3, 4]},
        ),
    ],
)
def test_each_kind_of_mark_is_read_back(draw, columns):
    figure, ((ax,),) = style.panels()
    draw(ax)
    table = pd.DataFrame(columns)
    assert not lacks(figure, table)
    for name in table.select_dtypes("number"):
        assert lacks(figure, table.assign(**{name: table[name] - 1})), name


def summary(numbers):
    errors = numbers.groupby(["model", "D"])["error"]
    cells = errors.agg(lambda x: f"{x.mean():.2f} ± {x.std():.2f} ({x.median():.3f}) of {len(x)}")
    return tables.as_text(cells.unstack())


@pytest.mark.parametrize(
    ("download", "missed"),
    [
        (SEEDS, ""),
        (SEEDS[SEEDS.model == "ours"], "9.19"),
        (SEEDS.drop(columns="model"), "8.19"),
        (SEEDS.groupby(["model", "D"])[["error"]].mean(), "3.27"),
        (SEEDS.round(1), "7.142"),
    ],
)
def test_a_download_must_hold_each_number_in_a_cell(download, missed):
    found = " ".join(held.table_lacks(summary(SEEDS), tables.csv(download)))
    assert missed in found and bool(missed) == bool(found)


@pytest.mark.parametrize(
    ("cell", "lacking"),
    [
        ("P3: −0.123", ""),
        ("0.123", "0.123"),
        ("−0.124", "-0.124"),
        ("[−12.3%, 2,122]", ""),
        ("2,123", "2,123"),
        ("3.1e-9", ""),
        ("3.1e-8", "3.1e-8"),
        ("D = 64", ""),
        ("D = 32", "32"),
    ],
)
def test_a_number_is_read_to_the_digits_shown(cell, lacking):
    download = pd.DataFrame({"setting": "D = 64", "x": [-0.12345, 2122, 3.14e-9]})
    found = held.table_lacks([["x"], [cell]], tables.csv(download))
    assert found == [f"under 'x': {lacking}"] * bool(lacking)


@pytest.mark.processes
def test_the_command_checks_the_figures_and_tables_of_a_chapter_as_it_runs():
    book = small_book()
    faulty = (
        r"figure.text(0.99, 0.5, 'a remark')\n    return figure, runs.metrics()\n"
        r"import pandas\n@chapter.table('line-few', caption='Few.')\ndef _():\n"
        r"    return pandas.DataFrame({'x': ['1.5 or 2.5']}), pandas.DataFrame({'x': [1.5]})"
    )
    edit(book / "book/line.ipynb", r"return figure, runs.curves(\"batch_loss\")", faulty)
    command = [sys.executable, drawn.__file__, "--book", book, "run", "line", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    for fault in (
        "line, line-few:\n  its download (x) lacks\n    under 'x': 2.5\n",
        "line, line-loss:\n  at full width, 'a remark' is clipped\n",
        "in a column, 'a remark' is clipped\n  its download (run, rate",
        "panel 1: line 'rate 0.2'",
    ):
        assert fault in done.stdout, done.stdout + done.stderr
