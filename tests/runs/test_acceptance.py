"""Edits, `tfpaper accept` and the cache, in two copies of a book that share it."""

import random
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import cli, edit, make_book
from own_code import SMALL, SPARSE, another_cache, error, forget_own_modules, sampler, trained
from small import small_book

import tfpaper
from tfpaper import plans
from tfpaper._engine.commands import records
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.stored import StoredRuns

STEP = "self.spec.rate * 2 * (errors"


@pytest.fixture
def copies(monkeypatch):
    """Two copies of the guide's experiment. Its late steps read a number and a file."""
    plan = (one := small_book()) / "book/line_plan.py"
    edit(plan, STEP, "self.spec.rate * (1.0 * gain() if t > 12 else 2) * (errors")
    edit(plan, "READS = []", "READS = ['g']")
    with plan.open("a") as module:
        module.write("\nimport pathlib\nIDLE = 0\n")
        module.write(
            "def gain(): return float(pathlib.Path(__file__).with_name('g').read_text())\n"
        )
    (one / "book/g").write_text("1.0")
    monkeypatch.setenv("TFPAPER_BOOK", str(one))
    return one, shutil.copytree(one, one.with_name("other-book"))


def line(seeds=0):
    return tfpaper.results("line", rates=0.05, steps=16, seeds=seeds).error.tolist()


def by_hand(gain, seed):
    w = tfpaper.streams.stream(seed, "weights").normal()
    for t in range(16):
        x = tfpaper.streams.stream(seed, "train", t).normal(size=32)
        w -= 0.05 * (gain if t > 12 else 2) * ((w - 3) * x * x).mean()
    return abs(w - 3)


def test_accept_in_one_copy_is_no_word_on_another_s_runs(copies, monkeypatch, capsys):
    one, other = copies
    line()
    monkeypatch.setenv("TFPAPER_BOOK", str(other))
    edit(other / "book/line_plan.py", "IDLE = 0", "IDLE = 1")
    assert "another project's code stay stale" in cli("accept").output
    monkeypatch.setenv("TFPAPER_BOOK", str(one))
    edit(one / "book/line_plan.py", "IDLE = 0", "IDLE = 2")
    assert "accepted 1 runs" in cli("accept").output
    capsys.readouterr(), line()
    assert not trained(capsys)
    monkeypatch.setenv("TFPAPER_BOOK", str(other))
    line()
    assert trained(capsys) == 1


def test_the_command_that_a_message_advises_works_and_outlives_a_new_name(monkeypatch, capsys):
    sampler("1", file="project/mine.py")
    monkeypatch.chdir("project")
    first = error()
    edit(Path("mine.py"), "def draw", "def another(): ...\ndef draw")
    with pytest.raises(ValueError, match="tfpaper accept") as caught:
        tfpaper.load(StoredRuns(print).runs.keys()[0])
    advised = shlex.split(re.search("`tfpaper (.*?)`", str(caught.value))[1])
    assert "accepted 1 runs" in cli(*advised).output
    forget_own_modules(), sys.path.remove(str(Path.cwd())), capsys.readouterr()
    monkeypatch.chdir(Path.cwd().rename(Path.cwd().with_name("renamed")))
    assert error() == first and not trained(capsys)


def test_after_edits_that_were_undone_the_advice_still_leads_to_the_first_run(capsys):
    def with_scale(code, table):
        Path("scale.txt").write_text(table)
        sampler(f"{code} * np.loadtxt('scale.txt')", top="READS = ['scale.txt']")

    found = [(with_scale(*edits), error())[1] for edits in [(1, "1"), (2, "1"), (1, "3")]]
    with_scale("1.0", "1")
    with pytest.raises(ValueError, match="tfpaper accept") as caught:
        tfpaper.load(StoredRuns(print).runs.keys()[0])
    advised = shlex.split(re.search("`tfpaper (.*?)`", str(caught.value))[1])
    refused = cli("accept")
    assert refused.exit_code == 1 and f"tfpaper {shlex.join(advised)}" in refused.output
    assert cli(*advised).exit_code == 0
    capsys.readouterr()
    assert error() == found[0] and not trained(capsys)


def test_the_cache_removes_this_project_s_stale_runs_and_no_other(copies, monkeypatch, capsys):
    one, other = copies
    for book, idle, seeds in ((other, 1, 0), (one, 0, [0, 1]), (one, 2, 0)):
        monkeypatch.setenv("TFPAPER_BOOK", str(book))
        edit(book / "book/line_plan.py", "IDLE = 0", f"IDLE = {idle}")
        line(seeds)

    def counts(*flags):
        found = re.findall(r"(\d+) runs .* MB  (\w+)", cli("cache", *flags).output)
        return {state: int(count) for count, state in found}

    assert counts() == {"current": 1, "stale": 2, "of": 1}
    assert counts("--remove-stale")["removed"] == 2 and counts() == {"current": 1, "of": 1}
    monkeypatch.setenv("TFPAPER_BOOK", str(other))
    capsys.readouterr(), line()
    assert not trained(capsys)


def test_a_pair_does_not_hold_backwards(copies, capsys):
    plan = copies[0] / "book/line_plan.py"
    line(0)
    edit(plan, "(1.0 * gain()", "((1.0 + self.spec.seed) * gain()")  # seed 0 is as it was
    assert cli("accept").exit_code == 0 and line(1) == pytest.approx([by_hand(2, 1)])
    edit(plan, "((1.0 + self.spec.seed) * gain()", "(1.0 * gain()")
    assert "accepted" not in cli("accept").output
    capsys.readouterr()
    assert line([0, 1]) == pytest.approx([by_hand(1, 0), by_hand(1, 1)]) and trained(capsys) == 1


def test_a_copy_that_is_training_takes_nothing_from_another(copies, monkeypatch):
    one, other = copies
    edit(other / "book/line_plan.py", "(1.0 * gain()", "(0.5 * gain()")
    expected = line([0, 1, 2])
    monkeypatch.setenv("TFPAPER_BOOK", str(other))
    line([1, 2])
    spec = next(plans.make_plan("line", {"rates": 0.05, "steps": 16}, {}).runs()).spec
    with ThreadPoolExecutor() as pool, StoredRuns(print).checked_out(spec, fresh=False):
        monkeypatch.setenv("TFPAPER_BOOK", str(one))
        assert pool.submit(line, [0, 1, 2]).result(timeout=60) == expected


class Killed(BaseException):
    pass


@pytest.mark.parametrize("listed", ["READS = ['g']", ""])
@pytest.mark.parametrize("seed", range(3))
def test_no_history_of_edits_accepts_copies_and_kills_changes_an_answer(
    seed, listed, copies, monkeypatch
):
    for book in copies:
        edit(book / "book/line_plan.py", "READS = ['g']", listed)
    rng, undo = random.Random(seed), {book: [] for book in copies}
    now = {book: {"code": 1.0, "data": 1.0, "idle": 0} for book in copies}
    template = (copies[0] / "book/line_plan.py").read_text()

    def become(book, state):
        text = template.replace("(1.0 * gain()", f"({state['code']} * gain()")
        (book / "book/line_plan.py").write_text(text.replace("IDLE = 0", f"IDLE = {state['idle']}"))
        (book / "book/g").write_text(str(state["data"]))
        now[book] = state

    def killed(seeds):
        advance, left = Loop.advance, iter(range(rng.randrange(1, 20)))

        def mortal(loop, record, _):
            if next(left, None) is None:
                raise Killed
            return advance(loop, record, 0)

        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Loop, "advance", mortal)
            line(seeds)

    for _ in range(16):
        monkeypatch.setenv("TFPAPER_BOOK", str(book := rng.choice(copies)))
        seeds, move = rng.sample(range(3), 2), rng.choice([*now[book], "undo", "undo", "kill"])
        if move == "undo":
            become(book, undo[book].pop() if undo[book] else now[book])
        elif move == "kill":
            killed(seeds)
            if listed:  # with no list, a checkpoint is trusted if its first steps repeat
                continue
        else:
            undo[book].append(now[book])
            become(book, now[book] | {move: rng.choice([0.5, 1.0, 1.5])})
        if move == "idle" or rng.random() < 0.3:  # truthful, or else it must be refused
            cli("accept")
        gain = now[book]["code"] * now[book]["data"]
        assert (found := line(seeds)) == pytest.approx([by_hand(gain, one) for one in seeds])
        with another_cache():
            assert line(seeds) == found


TINY_BOOKS = {
    "sparse/high-dimensions": SPARSE | {"epochs": 2, "seeds": [0], "j_star": [2]},
    "pca/eigenvalues": SMALL | {"panels": ["dimension"], "dims": [3], "seeds": [0], "steps": 3},
}


@pytest.mark.parametrize(
    ("chapter", "file", "old", "new", "said"),
    [
        ("sparse/high-dimensions", "descent", 'X, y)["loss"]', 'X, -y)["loss"]', "the curve"),
        ("sparse/high-dimensions", "descent", "*self.test))", "*self.train))", "test_"),
        (
            "sparse/high-dimensions",
            "descent",
            "metrics, {**",
            "metrics | {'x': 0}, {**",
            "x is new",
        ),
        ("pca/eigenvalues", "supervised", "self.batches[t]", "self.batches[min(t, 3)]", "was"),
    ],
)
def test_accept_compares_a_short_run_whole(chapter, file, old, new, said, tmp_path, monkeypatch):
    book = make_book(tmp_path / "copy", chapter, **TINY_BOOKS[chapter])
    monkeypatch.setenv("TFPAPER_BOOK", str(book))
    tfpaper.results(chapter)
    path = book / "book" / chapter.split("/")[0] / f"{file}.py"
    edit(path, "\nclass ", "\nIDLE = 0\nclass ")
    assert "compared from start to end: " + chapter[:3] in cli("accept").output
    edit(path, old, new)
    result = cli("accept")
    assert result.exit_code == 1 and "from start to end" in result.output and said in result.output


def test_accept_refuses_a_contest_that_is_scored_on_other_data(tmp_path, monkeypatch):
    book = make_book(tmp_path / "copy", "sparse/against-the-lasso")
    monkeypatch.setenv("TFPAPER_BOOK", str(book))
    spec = next(plans.make_plan("sparse/against-the-lasso", {}, {}).runs()).spec
    spec = spec.model_copy(update={"n": 12, "d": 2, "D": 2, "trials": 1, "n_test": 50})
    StoredRuns(print).published.put(Loop(spec, Inputs(), "cpu").advance())
    edit(
        book / "book/sparse/contest.py",
        '(model, *test)["accuracy"]',
        '(model, *validation)["accuracy"]',
    )
    result = cli("accept")
    assert result.exit_code == 1 and "accuracy was" in result.output


def test_publish_names_only_a_few_of_the_runs_that_no_chapter_uses(copies, capsys):
    stored = StoredRuns(print)
    for run in plans.make_plan("line", {"steps": 1, "seeds": "0-4"}, {}).runs():
        stored.published.put(Loop(run.spec, Inputs(), "cpu").advance())
    records.publish_runs()
    (said,) = (x for x in capsys.readouterr().out.splitlines() if "No chapter" in x)
    assert "and 7 more" in said
