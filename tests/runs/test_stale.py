"""After an edit, no command or call gives a number that today's code would not."""

import ast
import io
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT, cli, edit, finish, make_book, start, tiny_pca
from small import small_book

import tfpaper
from tfpaper import plans
from tfpaper._engine.commands import records
from tfpaper.report import Chapter, kernel
from tfpaper.runs import acceptance, importing, sources
from tfpaper.runs.loop import Loop
from tfpaper.runs.normal_form import code_digest
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.stored import StoredRuns

STEP = "        self.w = self.w - self.spec.rate * 2 * (errors * x).mean()\n"
ONE = {"rates": 0.01, "seeds": 0}


@pytest.fixture
def line(monkeypatch):
    """The guide's experiment. Its late steps, which no replay sees, read numbers in four places."""
    book = small_book()
    (book / "book/near.py").write_text("from .far import FAR\nNEAR = 1.0 * FAR\n")
    (book / "book/far.py").write_text("FAR = 1.0\n")
    Path("helper.py").write_text("HELP = 1.0\n")
    late = "1.0 * near.NEAR * helper.HELP * self.spec.gain if t > 50 else 1"
    plan = book / "book/line_plan.py"
    edit(plan, STEP, STEP.replace("* 2 *", f"* ({late}) *"))
    edit(plan, "    rate: PositiveFloat\n", "    rate: PositiveFloat\n    gain: float = 1.0\n")
    edit(plan, "from pydantic", "import helper\nfrom . import near\nfrom pydantic")
    edit(book / "book/line.ipynb", "[0.05, 0.2]", "[0.01]")
    edit(book / "book/line.ipynb", "[0, 1, 2]", "[0]")
    monkeypatch.setenv("TFPAPER_BOOK", str(book))
    return book / "book"


def the_spec():
    return next(plans.make_plan("line", {}, {}).runs()).spec


def by_hand(gain):
    """The guide's descent, as a literal loop."""
    w = tfpaper.streams.stream(0, "weights").normal()
    for t in range(100):
        x = tfpaper.streams.stream(0, "train", t).normal(size=32)
        w -= 0.01 * (gain if t > 50 else 1) * ((w - 3) * x * x).mean()
    return abs(w - 3)


def swept():
    return pd.read_csv(io.StringIO(cli("sweep", "line", "--vary", "steps", 100).stdout)).error[0]


def published():
    cli("train", "line")
    records.publish_runs()
    return kernel.as_published("line").mean("error")


ASKERS = [
    lambda: tfpaper.results("line").error[0],
    lambda: kernel.gather(plans.make_plan("line", {}, {}), print).mean("error"),
    swept,
    published,
]


@pytest.mark.parametrize("seed", range(4))
def test_no_command_or_call_gives_the_old_number(seed, line):
    rng, key = random.Random(seed), the_spec().key
    places = {
        (line / "line_plan.py", "({} * near"): 1.0,
        (line / "line_plan.py", "float = {}"): 1.0,
        (line / "near.py", "NEAR = {}"): 1.0,
        (line / "far.py", "FAR = {}"): 1.0,
        (Path("helper.py"), "HELP = {}"): 1.0,
    }
    gain = 1
    for path, form in rng.sample(list(places), len(places)):
        assert published() == pytest.approx(by_hand(gain))
        gain *= (value := rng.choice([0.7, 1.2]))
        edit(path, form.format(1.0), form.format(value))
        with pytest.raises(ValueError, match="Stale"):
            tfpaper.load(key)
        assert "would train" in cli("train", "--dry-run").output
        assert "not yet run" in cli("build", "--dry-run").output
        assert cli("verify").exit_code == 1 and not kernel.as_published("line")
        assert kernel.gather(plans.make_plan("line", {}, {}, published=True), print).missing
        assert rng.choice(ASKERS)() == pytest.approx(by_hand(gain))
        assert abs(tfpaper.load(key)["w"][0] - 3) == pytest.approx(by_hand(gain))


def test_comments_docstrings_and_layout_make_nothing_stale(line):
    published()
    edit(line / "line_plan.py", "How a run takes a step", "The way that a run steps")
    edit(line / "far.py", "FAR = 1.0", "# a remark\nFAR = (\n    1.00\n)")
    assert "none to train" in cli("train").output and cli("verify").exit_code == 0


@pytest.mark.parametrize("flags", [[], ["--fresh"]])
def test_a_checkpoint_of_other_code_waits_for_that_code(flags, line):
    loop, record = Loop(the_spec(), Inputs(), "cpu"), None
    for _ in range(70):
        record = loop.advance(record, seconds=0)
    StoredRuns(print).checkpoints.put(record)
    edit(line / "far.py", "1.0", "0.5")
    assert "resumes" not in cli("train", *flags).output
    assert tfpaper.results("line").error[0] == pytest.approx(by_hand(0.5))
    edit(line / "far.py", "0.5", "1.0")
    assert "resumes from step 70" in cli("train", *flags).output
    assert tfpaper.results("line").error[0] == pytest.approx(by_hand(1))


def test_accept_keeps_runs_through_a_chain_of_edits_and_refuses_a_mismatch(line, tmp_path):
    published()
    assert "No stored run is stale" in cli("accept").output
    for name in "AB":
        edit(line / "far.py", "FAR = 1.0", f"FAR = 1.0\n{name} = 0")
        assert cli("accept").exit_code == 0 and "none to train" in cli("train").output
    assert len(acceptance.read(line / "records")) == 2 and cli("verify").exit_code == 0
    edit(line / "line_plan.py", "3 * x", "4 * x")
    result = cli("accept")
    assert result.exit_code == 1 and "error was" in result.output
    assert "would train" in cli("train", "--dry-run").output


def test_accept_leaves_the_runs_of_an_earlier_edit_unless_they_are_named(line):
    earlier = tfpaper.results("line", seeds=1).key[0]
    record = plans.newest(earlier)
    edit(line / "far.py", "FAR", "IDLE = 0\nFAR")
    later = tfpaper.results("line").key[0]
    edit(line / "far.py", "IDLE", "UNUSED")
    for _ in range(2):
        assert record.provenance["source"] in cli("accept").output
    assert tfpaper.load(later)
    with pytest.raises(ValueError, match="Stale"):
        tfpaper.load(earlier)
    assert cli("accept", "0123").exit_code == 2
    assert cli("accept", record.provenance["source"]).exit_code == 0 and tfpaper.load(earlier)


def test_a_run_accepted_in_the_cache_is_published_with_its_pair(line, tmp_path):
    cli("train")
    edit(line / "far.py", "FAR", "UNUSED = 0\nFAR")
    cli("accept")
    records.publish_runs()
    shutil.rmtree(tmp_path / "cache")
    assert cli("verify").exit_code == 0


def test_a_notebook_refuses_the_runs_of_code_that_was_edited_since(line):
    chapter = Chapter("line", {})
    old = chapter.runs()
    edit(line / "far.py", "1.0", "0.5")
    with pytest.raises(ValueError, match="the code changed"):
        chapter.table("anchor", old, caption="")(old.metrics)
    assert chapter.runs().mean("error") == pytest.approx(by_hand(0.5))
    with pytest.raises(ValueError, match="Run them again"):
        chapter.table("anchor", old, caption="")(old.metrics)


def test_a_file_that_a_model_imports_is_part_of_its_runs(tmp_path, monkeypatch):
    Path("sizes.py").write_text("WIDTH = 2")
    layers = "nn.Flatten(), nn.Linear(N * D, WIDTH), nn.Linear(WIDTH, k)"
    imports = "from torch import nn\nfrom sizes import WIDTH\nREADS = []"
    Path("mine.py").write_text(f"{imports}\ndef f(N, D, k): return nn.Sequential({layers})")
    monkeypatch.setenv("TFPAPER_BOOK", str(tiny_pca(tmp_path / "copy", model="mine:f")))
    key = tfpaper.results("pca/eigenvalues").key[0]
    edit(Path("sizes.py"), "2", "9")
    assert tfpaper.results("pca/eigenvalues").key[0] == key
    assert tfpaper.load(key)[1].out_features == 9


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("tfpaper/pca/metrics.py", "float(table.mean())", "float(table.median())"),
        ("tfpaper/pca/model.py", "self.read_in(X) +", "2 * self.read_in(X) +"),
        ("book/pca/supervised.py", "self.batches[t])", "self.batches[min(t, 10)])"),
    ],
)
@pytest.mark.processes
def test_an_edit_to_the_library_or_a_recipe_of_the_book_is_seen(file, old, new, tmp_path):
    copy = make_book(tmp_path / "copy", "pca/eigenvalues")
    shutil.copytree(ROOT / "tfpaper", copy / "tfpaper")
    key = next(plans.make_plan("pca/eigenvalues", {}, {}).runs()).spec.key
    shutil.copytree(ROOT / "book/records" / key, copy / "book/records" / key)
    shutil.copy(ROOT / "book/records" / acceptance.FILE, copy / "book/records")
    code = f"""
import pathlib, tfpaper
tfpaper.load({key!r})
path = pathlib.Path({file!r})
path.write_text(path.read_text().replace({old!r}, {new!r}))
tfpaper.load({key!r})
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=copy, capture_output=True, text=True)
    assert "line 6" in done.stderr and ("Restart" if "tfpaper/" in file else "Stale") in done.stderr
    assert "Stale" in finish(start("train", "--dry-run", cwd=copy))


def test_a_process_does_not_train_with_a_library_that_was_edited_under_it(monkeypatch):
    importing.imported("tfpaper.pca.model")
    monkeypatch.setitem(importing._in_memory, "tfpaper.pca.model", "of an earlier version")
    with pytest.raises(tfpaper.errors.TfpaperError, match=r"model\.py was edited .* Restart"):
        tfpaper.results("pca/eigenvalues")


def test_a_claim_is_no_part_of_a_recipe_and_the_published_runs_are_not_stale():
    book = StoredRuns(print, cache=False)
    for key in book.published.keys():  # noqa: SIM118
        record, spec = records.opened(book.published, key)
        assert book.objection(record, spec) is None, "run `tfpaper accept`, or train it again"
    for modules in book._origins:
        assert not [name for name in sources.closure(*modules) if name.endswith("_plan")]


SAMPLE = '''
"""A docstring."""
from . import a as b
class C(D, metaclass=E):
    async def f(self, x: int = 1, /, *y, z=None, **w) -> "C":
        match x:
            case [1, *rest] | {"k": None}:
                return f"{x!r:>{z}} {y:.2f}" "é" f"{w=}" f"{x:{z}}", b"\\0", 1e-3, ..., x[1:, ::2]
        try:
            return [i async for i in y if (j := i)], lambda: (yield), {**w}
        except* ValueError as error:
            raise C from None
'''


@pytest.mark.processes
def test_the_normal_form_is_the_same_under_every_python():
    """Another Python is tried wherever one is on PATH or under pyenv. All are held to the pin."""
    assert code_digest(ast.parse(SAMPLE))[:16] == "e239d6e2cc8cb914"
    found = [shutil.which(f"python3.{minor}") for minor in range(11, 15)]
    found += Path.home().glob(".pyenv/versions/3.1[1-4].*/bin/python")
    module = (ROOT / "tfpaper/runs/normal_form.py").read_text()
    for python in filter(None, found):
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            code = f"{module}\nprint(code_digest(ast.parse({SAMPLE!r})))"
            said = subprocess.check_output([python, "-I", "-c", code], text=True)
            assert said.strip() == code_digest(ast.parse(SAMPLE)), python


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x = 1", "x = 1.0"),
        ("x = 0", "x = None"),
        ("{**a, b: c}", "{a: c, **b}"),
        ("f(a)", "f(a=a)"),
    ],
)
def test_the_normal_form_tells_code_apart(one, other):
    assert code_digest(ast.parse(one)) != code_digest(ast.parse(other))
