"""A sweep's rows say which point of the grid they belong to, and its file is never a stranger's."""

import io
from pathlib import Path

import pandas as pd
from conftest import cli

SHORT = "-p", "steps", 3, "-p", "seeds", 0, "--jobs", 1


def swept(chapter, *words):
    result = cli("sweep", chapter, *SHORT, *words)
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


def test_a_varied_column_holds_the_grid_s_value_and_a_shared_run_is_under_each_point():
    small = "-p", "samples", 2, "-p", "sizes", 2, "-p", "limit", 2, "-p", "D", 4
    table = swept("sparse/transfer", *small, "--vary", "eta", "0.1,0.5")
    transfer, shared = (table[table.panel == name] for name in ("transfer", "sample-size"))
    assert set(transfer.eta) == {0.1, 0.5} and transfer.eta.equals(transfer["source.eta"])
    assert set(transfer["run.eta"]) == {0.001}
    assert shared.groupby("key").eta.agg(sorted).tolist() == [[0.1, 0.5]] * 5


def test_lists_can_be_varied():
    table = swept("sparse/selection", "--vary", "D", "[6,4],[8,5]", "--csv", "-")
    assert table["run.D"].tolist() == [6, 4, 8, 5] and not Path("-").exists()
    assert table["D"].tolist() == ["(6, 4)", "(6, 4)", "(8, 5)", "(8, 5)"]


def test_the_device_cannot_be_varied():
    result = cli("sweep", "sparse/selection", "--vary", "device", "cpu,cuda")
    assert result.exit_code == 2 and "no part of a run" in result.output


def test_only_a_table_that_a_sweep_wrote_is_written_over():
    words = "sweep", "sparse/selection", *SHORT, "--csv", "notes.csv", "--vary", "eta"
    for eta in (0.1, 0.2):
        assert cli(*words, eta).exit_code == 0 and set(pd.read_csv("notes.csv").eta) == {eta}
    Path("notes.csv").write_text("my notes")
    result = cli(*words, 0.3)
    assert result.exit_code == 2 and "would be overwritten" in result.output
    assert "to train" not in result.output and Path("notes.csv").read_text() == "my notes"
