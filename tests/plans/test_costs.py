"""What a command says of its cost, before it trains."""

import re
import shlex

import click
import pytest
from conftest import cli
from small import small_book

import tfpaper
from tfpaper import plans
from tfpaper._engine.commands import training
from tfpaper.plans import costs
from tfpaper.report import kernel
from tfpaper.runs import queue
from tfpaper.runs.stored import StoredRuns

LONG = "pca/eigenvectors", "-p", "rate", "2e-3"


class Begun(Exception):
    pass


@pytest.fixture
def no_training(monkeypatch):
    def begin(*_, **__):
        raise Begun

    monkeypatch.setattr(queue, "train", begin)


def test_a_dry_run_has_a_line_for_each_setting_and_counts_a_shared_run_once():
    lines = cli("train", *LONG, "-p", "panels", "dimension,count", "--dry-run").output.splitlines()
    assert [line.split(":")[0] for line in lines if line[0] != " "][:2] == ["dimension", "count"]
    assert re.match(r"  D = 5 +3 runs would train +\d+ min", lines[1])
    assert lines[-1].startswith("24 of 24 runs would train") and len(lines) == 11


def test_a_like_run_s_time_takes_the_place_of_the_estimate(monkeypatch):
    monkeypatch.setenv("TFPAPER_BOOK", str(small_book()))
    key, stored = tfpaper.results("line", rates=0.1, seeds=0).key[0], StoredRuns(print)
    (record := plans.newest(key)).provenance["seconds"] = 77
    stored.runs.put(record, *stored.runs.names(key))
    like, unlike = (next(plans.make_plan("line", {"steps": n}, {}).runs()).spec for n in (100, 9))
    assert costs.seconds([like, unlike], stored) == {like: 77, unlike: unlike.seconds}


def test_a_notebook_says_the_cost_at_once_with_a_cheaper_command_that_works(no_training, capsys):
    with pytest.raises(Begun):
        kernel.gather(plans.make_plan("pca/eigenvectors", {"rate": 2e-3}, {}), print)
    cost, command = capsys.readouterr().out.splitlines()
    assert " h on one core" in cost
    assert "3 of 6 runs would train" in cli(*shlex.split(command)[1:], "--dry-run").output


@pytest.mark.parametrize(
    ("terminal", "yes", "outcome"),
    [(True, False, click.Abort), (True, True, Begun), (False, False, Begun)],
)
def test_only_a_terminal_is_asked(terminal, yes, outcome, no_training, monkeypatch, capsys):
    for stream in ("stdin", "stderr"):
        monkeypatch.setattr(f"sys.{stream}.isatty", lambda: terminal)
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: "n")
    options = training.Options(yes=yes, jobs=1)
    with pytest.raises(outcome):
        training.prepare(training.plan_chapters(LONG[:1], options, {"rate": 2e-3}), options)
    assert "tfpaper compare pca/eigenvectors -p rate 0.002" in capsys.readouterr().err


def test_no_comparison_is_offered_for_a_choice_of_setting():
    plan = plans.make_plan("pca/eigenvectors", {"N": 5, "dims": 10}, {})
    assert costs.warning(3600, plan) == "This training takes about 60 min on one core."
