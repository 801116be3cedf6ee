"""A sweep's rows say which point of the grid they belong to, and its file is never a stranger's."""

import io
import os
from pathlib import Path

import pandas as pd
import pytest
from conftest import cli

import tfpaper
from tfpaper._engine import experiments, files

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


def test_standard_output_has_no_blank_rows_on_windows(monkeypatch):
    monkeypatch.setattr(os, "linesep", "\r\n")  # there, the stream itself makes \r\n of each \n
    written = cli("sweep", "sparse/selection", *SHORT, "--vary", "eta", 0.1).stdout_bytes
    assert written.count(b"\n") == 3 and b"\r" not in written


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


def test_a_sweep_has_only_the_runs_that_it_asks_for_whatever_else_is_stored():
    small = "-p", "panels", "dimension", "-p", "dims", 4, "-p", "width", 8, "-p", "n_test", 8
    for _ in range(2):
        table = swept("pca/eigenvalues", *small, "--vary", "rate", "0.001,0.01")
        assert table.rate.tolist() == [0.001, 0.01] and set(table.panel) == {"dimension"}
    one = swept("pca/eigenvalues", *small, "--vary", "batch_size", 64)  # a reading has 0.001 too
    assert one.rate.tolist() == [0.005]


def test_a_grid_beyond_the_limit_is_refused_before_any_point_is_planned(monkeypatch):
    monkeypatch.setattr(experiments, "_plan", pytest.fail)
    grid = "--vary", "seeds", "0-9999", "--vary", "steps", "1-10000", "--dry-run"
    result = cli("sweep", "sparse/selection", *grid)
    assert result.exit_code == 2 and "at most 10,000 points" in result.output
    with pytest.raises(ValueError, match="at most 10,000 points"):
        tfpaper.sweep("sparse/selection", vary={"steps": range(1, 10**12)})


def test_a_file_that_cannot_be_written_whole_stays_as_it_was(monkeypatch):
    def half(path, content):
        path.write_text(content[:2].decode())
        raise OSError("the disk is full")

    Path("t.csv").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(OSError, match="full"):
        files.replace(Path("t.csv"), b"later")
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]
