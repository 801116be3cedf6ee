"""The check of a figure against its table finds each way in which a table can fall short."""

import subprocess
import sys

import drawn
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
    return "\n".join(drawn.lacks(figure, tables.csv(table), seeds))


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


@pytest.mark.processes
def test_the_command_checks_the_figures_of_a_chapter_as_it_runs():
    book = small_book()
    edit(book / "book/line.ipynb", r"figure, runs.curves(\"batch_loss\")", "figure, runs.metrics()")
    command = [sys.executable, drawn.__file__, "--book", book, "run", "line", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "line, line-loss: its table (run, rate" in done.stdout
    assert "panel 1: line 'rate 0.2'" in done.stdout
