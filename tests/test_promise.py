"""Whatever a call returns is what it would return with an empty cache."""

import itertools
import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, cli, edit, make_book
from test_experiments import guides_book

import tfpaper
from tfpaper import plans
from tfpaper._engine.commands import records
from tfpaper.runs import queue, sources, watching
from tfpaper.runs.loop import Loop
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.stored import StoredRuns

SMALL = {"panels": "dimension", "dims": 3, "layers": 1, "width": 8, "n_test": 8, "batch_size": 4}
SMALL |= {"steps": 6, "seeds": 0}
CACHES = (f"empty-{number}" for number in itertools.count())


def row(**changes):
    return tfpaper.results("pca/eigenvalues", **SMALL | changes).iloc[-1]


def error(**changes):
    return row(**{"distribution": "mine:draw"} | changes).error


def forget_own_modules():
    """As a new process would."""
    here = str(Path.cwd())
    sources._forget({name for name in list(sys.modules) if here in str(sources._file_of(name))})


@contextmanager
def another_cache():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFPAPER_CACHE", str(Path(next(CACHES)).absolute()))
        yield


def from_nothing(ask):
    forget_own_modules()
    with another_cache():
        return ask()


def trained(capsys):
    return capsys.readouterr().err.count(" finished at step")


def sampler(scale, top="", file="mine.py", late=False):
    """With `late`, only the test set is scaled, which no replay sees."""
    factor = f"({scale}) if shape[0] == 8 else 1" if late else scale
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(
        f"import functools, importlib, os, pathlib, sys\nimport numpy as np\n{top}\n"
        f"def draw(rng, *shape):\n    return ({factor}) * rng.normal(size=shape)\n"
    )


WAYS_TO_READ = {
    "a table": ("np.loadtxt('table.csv')", ""),
    "a table, on import": ("T", "T = float(open('table.csv').readline())"),
    "a table, once": ("once()", "once = functools.cache(lambda: np.loadtxt('table.csv'))"),
    "a table beside it": ("float(pathlib.Path(__file__).with_name('table.csv').read_text())", ""),
    "a variable": ("float(os.environ['SCALE'])", ""),
    "a variable, on import": ("T", "T = float(os.getenv('SCALE'))"),
    "a helper on the path": ("helper.T", "sys.path.append('lib')\nimport helper"),
    "a helper by name": ("importlib.import_module('hel' + 'per').T", "sys.path.append('lib')"),
}


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:.*ignored in")
@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_what_a_reader_s_code_reads_is_part_of_its_runs(way, monkeypatch, capsys):
    def provide(value):
        Path("table.csv").write_text(f"{value}\n")
        Path("lib/helper.py").write_text(f"T = {value}\n")
        monkeypatch.setenv("SCALE", str(value))

    Path("lib").mkdir()
    sampler(*WAYS_TO_READ[way], late=True)
    provide(1)
    first = error(seeds="0-1")
    provide(2)
    second = error(seeds=1)
    assert first != second == from_nothing(lambda: error(seeds=1))
    capsys.readouterr()
    for value, expected in ((1, first), (2, second)):
        provide(value)
        assert error(seeds=1) == expected
        forget_own_modules()
        assert error(seeds=1) == expected and not trained(capsys)


def test_a_module_that_the_reader_imported_first_still_shows_what_it_read(monkeypatch):
    sampler("T", "T = np.loadtxt('table.csv')", late=True)
    Path("table.csv").write_text("1")
    for file in ("mine.py", "table.csv"):
        os.utime(file, (0, 0))
    monkeypatch.syspath_prepend(Path.cwd())
    __import__("mine")
    first = error()
    Path("table.csv").write_text("2")
    assert first != error() == from_nothing(error)


def test_a_log_that_the_code_writes_is_no_input_and_a_comment_is_no_edit(capsys):
    sampler(
        "log()", "def log():\n    pathlib.Path('log').write_text(str(os.times()))\n    return 1"
    )
    first = row(distribution="mine:draw")
    capsys.readouterr()
    edit(Path("mine.py"), "def draw", "# a remark\ndef draw")
    assert row(distribution="mine:draw").equals(first) and not trained(capsys)
    assert tfpaper.load(first.key)


def test_an_installed_package_that_a_parameter_names_is_followed_under_a_live_kernel(monkeypatch):
    site = Path("venv/site-packages").absolute()
    sampler("T", "from .sizes import T", site / "theirs/__init__.py", late=True)
    (site / "theirs/sizes.py").write_text("T = 1")
    monkeypatch.syspath_prepend(site)
    first = error(distribution="theirs:draw")
    (site / "theirs/sizes.py").write_text("T = 2")
    second = error(distribution="theirs:draw")
    assert first != second == from_nothing(lambda: error(distribution="theirs:draw"))


@pytest.mark.parametrize("where", ["target", "."])
def test_another_distribution_is_no_part_of_a_run_whatever_its_folder(where, monkeypatch):
    sampler("1", "import vendored", "project/mine.py")
    (target := Path("project", where).absolute()).mkdir(exist_ok=True)
    (target / "vendored.py").write_text("VERSION = 1")
    (target / "vendored-1.dist-info").mkdir()
    (target / "vendored-1.dist-info/RECORD").write_text("vendored.py,,\n")
    monkeypatch.chdir("project")
    monkeypatch.syspath_prepend(target)
    sources.imported("mine")
    assert set(sources.loaded(sources.closure("mine"))) == {"mine"}
    del sys.modules["vendored"]


def test_published_runs_stay_current_with_a_dependency_in_another_folder(tmp_path):
    import pydantic

    (target := tmp_path / "target").mkdir()
    (target / "pydantic").symlink_to(Path(pydantic.__file__).parent)
    code = "import pydantic, tfpaper; print(pydantic.__file__); tfpaper.results('sparse/cifar')"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (target, ROOT)))}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.returncode == 0 and b"target" in done.stdout and not done.stderr, done.stderr


@pytest.mark.parametrize(("name", "value"), [("TAIL", 3), ("tail", lambda: 3)])
def test_a_run_under_a_patch_is_not_served_without_it(name, value, capsys):
    sampler("TAIL * tail()", "TAIL = 1\ndef tail(): return 1", late=True)
    setattr(sources.imported("mine"), name, value)
    patched = error()
    forget_own_modules()
    assert patched != (clean := error()) == from_nothing(error)
    capsys.readouterr()
    setattr(sources.imported("mine"), name, value)
    assert error() == patched != clean and not trained(capsys)


def test_a_patch_that_no_file_shows_is_seen_by_the_replay(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(tfpaper.pca.data.SAMPLERS, "spiked", tfpaper.pca.data.heavy_tailed)
        patched = error(distribution="spiked")
    assert (
        patched
        != error(distribution="spiked")
        == from_nothing(lambda: error(distribution="spiked"))
    )


@contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting", [lambda: torch.autocast("cpu"), torch.no_grad, torch.inference_mode, doubles]
)
def test_the_settings_around_a_call_do_not_reach_its_run(setting):
    with setting():
        inside = row().error
    assert inside == row().error == from_nothing(lambda: row().error)


def test_the_global_generators_are_seeded_for_a_run_and_given_back(capsys):
    sampler("np.random.rand() + random.random() + float(torch.rand(1))", "import random, torch")
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    first = error()
    assert states[:2] == (random.getstate(), np.random.get_state()[1].tolist())
    assert states[2] == torch.get_rng_state().tolist()
    random.random(), np.random.rand(), torch.rand(1), capsys.readouterr()
    assert error() == first and not trained(capsys) and from_nothing(error) == first


def test_code_that_never_repeats_gives_a_new_run_each_time():
    sampler("1 + np.random.default_rng().random()")
    assert error() != error()


def test_a_run_is_good_only_while_all_that_it_starts_from_are():
    a = row().key
    b = row(start=a).key
    last = row(start=b)
    store = StoredRuns(print).runs
    (record := store.get(name := store.names(a)[0])).weights["read_out.bias"] += 1
    store.put(record, name)  # as if a GPU had trained it again
    with pytest.raises(ValueError, match="starts from is stale"):
        tfpaper.load(last.key)
    assert row(start=b).error != last.error


def test_training_on_from_a_run_is_the_longer_run():
    first, whole = row(steps=4), row(steps=7)
    second = row(steps=3, start=first.key)
    assert second.error == whole.error != row(steps=3, start=first.key, rate=0.1).error
    assert tfpaper.curves(second.key).step.tolist() == [5, 6, 7]


OWN = """
import torch
from torch import nn
from torch.optim import lr_scheduler as schedules

def hinge(outputs, labels):
    return (1 - outputs * labels).relu().square().mean()

def momentum(parameters, rate):
    return torch.optim.SGD(parameters, rate, momentum=0.9)

def hooked(parameters, rate):
    optimiser = torch.optim.SGD(parameters, rate)
    schedule = schedules.StepLR(optimiser, 9, 0.1)
    optimiser.register_step_post_hook(lambda *_: schedule.step())
    return optimiser

def flat(*sizes):
    outputs = sizes[2] if len(sizes) == 3 else 1
    return nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.LazyLinear(outputs))

class Counting(nn.Sequential):
    calls = 0

    def __init__(self, N, D, outputs):
        super().__init__(nn.Flatten(), nn.Linear(N * D, outputs))

    def forward(self, X):
        self.calls += self.training
        return super().forward(X) * (2 if self.calls > 9 else 1)

class Noisy(Counting):
    def forward(self, X):
        import numpy as np
        return nn.Sequential.forward(self, X) + np.random.rand()
"""
SPARSE = {"d": 2, "D": 3, "j_star": 2, "n": 10, "batch_size": 4, "n_test": 8, "seeds": 0}
SPARSE |= {"control": False, "eta": 0.05}


def in_slices(spec):
    record = None
    while record is None or record.status == "running":
        record = Loop(spec, Inputs(), "cpu").advance(record, seconds=0)
    assert record.metrics == pytest.approx(
        Loop(spec, Inputs(), "cpu").advance().metrics, rel=0, abs=0, nan_ok=True
    )
    return record


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize(
    ("chapter", "own", "resumes"),
    [
        ("pca/eigenvalues", {"optimiser": "mine:hooked"}, False),
        ("pca/eigenvalues", {"model": "mine:Counting"}, False),
        ("pca/eigenvalues", {"model": "mine:Noisy"}, True),
        ("pca/eigenvalues", {"model": "mine:flat", "optimiser": "mine:momentum"}, True),
        ("sparse/high-dimensions", {"model": "mine:flat", "optimiser": "mine:momentum"}, True),
        ("sparse/high-dimensions", {"optimiser": "mine:hooked"}, False),
        ("sparse/transfer", {"optimiser": "mine:momentum", "loss": "mine:hinge"}, True),
    ],
)
def test_a_run_is_resumed_only_if_that_is_exact(chapter, own, resumes):
    Path("mine.py").write_text(OWN)
    given = {
        "pca/eigenvalues": SMALL | {"steps": 12},
        "sparse/high-dimensions": SPARSE | {"epochs": 4},
        "sparse/transfer": {"steps": 4, "samples": 4, "eta": 0.01, "n_test": 8},
    }[chapter]
    record = in_slices(next(plans.make_plan(chapter, given | own, {}).runs()).spec)
    assert record.provenance.get("resumes", False) == resumes


def test_the_user_is_told_of_a_run_that_cannot_be_resumed(monkeypatch, capsys):
    Path("mine.py").write_text(OWN)
    monkeypatch.setattr(queue, "FIRST_SLICE_SECONDS", 0)
    assert row(model="mine:Counting", steps=12).status == "finished"
    assert "starts again if it is stopped" in capsys.readouterr().err


SCHEDULED = """
import torch
from torch.optim.lr_scheduler import ConstantLR, MultiStepLR, SequentialLR
from tfpaper.runs.torch_recipes import TorchRecipe

class Descent(TorchRecipe):
    @classmethod
    def make_model(cls, spec):
        return torch.nn.LazyLinear(1)

    def make_optimiser(self):
        optimiser = torch.optim.Adam(self.model.parameters(), self.spec.rate)
        parts = [ConstantLR(optimiser), MultiStepLR(optimiser, [2])]
        self.schedule = SequentialLR(optimiser, parts, [8])
        return optimiser

    def loss(self, t):
        return (self.model(torch.randn(4, 1)) - 3).square().mean()

    def step(self, t):
        loss = super().step(t)
        self.schedule.step()
        return loss

    def evaluate(self):
        return {"error": self.model.bias.item()}, {}
"""


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_lazy_model_under_a_chain_of_schedules_resumes(monkeypatch):
    monkeypatch.setenv("TFPAPER_BOOK", str(book := guides_book()))
    with (book / "book/line_plan.py").open("a") as module:
        module.write(SCHEDULED)
    spec = next(plans.make_plan("line", {"steps": 12}, {}).runs()).spec
    assert in_slices(spec).provenance["resumes"]


def test_a_sparse_chapter_trains_with_a_reader_s_loss_and_optimiser_and_goes_on_from_a_run():
    from test_bending import AsWritten

    Path("mine.py").write_text(OWN)
    own = SPARSE | {"loss": "mine:hinge", "optimiser": "mine:momentum", "batch_size": 10}
    own |= {"seeds": [0, 1]}
    first = tfpaper.results("sparse/high-dimensions", epochs=3, **own)
    second = tfpaper.results("sparse/high-dimensions", epochs=2, start=list(first.key), **own)
    for seed, key in enumerate(second.key):
        streams = (tfpaper.streams.stream(seed, name) for name in ("v_star", "train"))
        v_star = tfpaper.sparse.unit_vector(2, next(streams))
        drawn = tfpaper.sparse.group_sparse(10, 3, v_star, j_star=2, sigma=0.25, rng=next(streams))
        (X, y), model = map(torch.tensor, drawn), AsWritten(2, 3)
        optimiser = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9)
        for _ in range(5):
            optimiser.zero_grad()
            (1 - model(X)[:, 0] * y).relu().square().mean().backward()
            optimiser.step()
        torch.testing.assert_close(tfpaper.load(key).weights, dict(model.named_parameters()))
    with pytest.raises(ValueError, match="start has seed = 0, and a run here has 1"):
        tfpaper.results("sparse/high-dimensions", start=first.key[0], **own)


def test_one_more_epoch_takes_up_the_batches_where_they_were():
    def run(**given):
        return tfpaper.results("sparse/high-dimensions", **SPARSE | given).iloc[0]

    assert run(epochs=1, start=run(epochs=3).key).test_loss == run(epochs=4).test_loss


def test_stored_numbers_are_read_by_key_whatever_became_of_their_code(capsys):
    sampler("1")
    first = row(distribution="mine:draw")
    assert tfpaper.metrics(first.key).stale.tolist() == [False]
    sampler("2")
    found = tfpaper.metrics([first.key]).iloc[0]
    assert found.stale and found.error == first.error and tfpaper.curves(first.key).stale.all()
    Path("mine.py").unlink()
    forget_own_modules(), capsys.readouterr()
    assert len(curves := tfpaper.curves(first.key)) == 6 and curves.stale.isna().all()
    with pytest.raises(ValueError, match="code that is absent: there is no module mine") as caught:
        tfpaper.load(first.key)
    assert "stale" not in (str(caught.value) + capsys.readouterr().err).lower()


def test_a_co_author_with_the_same_files_elsewhere_trains_nothing(monkeypatch, capsys, tmp_path):
    top = "T = np.loadtxt(pathlib.Path(__file__).with_name('a.csv'))"
    sampler("T * np.loadtxt('b.csv')", top, "ours/mine.py")
    monkeypatch.chdir("ours")
    Path("a.csv").write_text("2"), Path("b.csv").write_text("3")
    first = error()
    forget_own_modules(), sys.path.remove(str(Path.cwd())), capsys.readouterr()
    monkeypatch.chdir(Path.cwd().rename(tmp_path / "theirs"))
    shutil.copytree(tmp_path / "cache/runs", tmp_path / "their-cache/runs")
    monkeypatch.setenv("TFPAPER_CACHE", str(tmp_path / "their-cache"))
    assert error() == first and not trained(capsys)


STEP = "self.spec.rate * 2 * (errors"


@pytest.fixture
def copies(monkeypatch):
    """Two copies of the guide's experiment. Its late steps read a number and a file."""
    one = guides_book()
    late = "self.spec.rate * (1.0 * gain() if t > 12 else 2) * (errors"
    edit(one / "book/line_plan.py", STEP, late)
    with (one / "book/line_plan.py").open("a") as module:
        module.write("\nimport pathlib\nIDLE = 0\n")
        module.write(
            "def gain(): return float(pathlib.Path(__file__).with_name('g').read_text())\n"
        )
    (one / "book/g").write_text("1.0")
    for part in ("pca", "sparse"):
        shutil.rmtree(one / "book" / part)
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
    assert "another book's code stay stale" in cli("accept").output
    monkeypatch.setenv("TFPAPER_BOOK", str(one))
    edit(one / "book/line_plan.py", "IDLE = 0", "IDLE = 1")
    assert "accepted 1 runs" in cli("accept").output
    capsys.readouterr(), line()
    assert not trained(capsys)
    monkeypatch.setenv("TFPAPER_BOOK", str(other))
    line()
    assert trained(capsys) == 1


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


@pytest.mark.parametrize("seed", range(3))
def test_no_history_of_edits_accepts_copies_and_kills_changes_an_answer(seed, copies, monkeypatch):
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


def test_each_check_of_a_tiny_model_is_made_once_for_a_variant(monkeypatch):
    row(seeds="0-3")
    recipe, calls = sources.imported("tfpaper.book.pca.supervised").SupervisedRecipe, []
    usual = recipe.tiny_run_ends
    monkeypatch.setattr(recipe, "tiny_run_ends", lambda spec: calls.append(spec) or usual(spec))
    row(seeds="0-3")
    assert len(calls) == 1


def test_publish_names_only_a_few_of_the_runs_that_no_chapter_uses(copies, capsys):
    stored = StoredRuns(print)
    for run in plans.make_plan("line", {"steps": 1, "seeds": "0-4"}, {}).runs():
        stored.published.put(Loop(run.spec, Inputs(), "cpu").advance())
    records.publish_runs()
    (said,) = (x for x in capsys.readouterr().out.splitlines() if "No chapter" in x)
    assert "and 7 more" in said


def test_a_page_finds_the_table_that_its_command_read(tmp_path, monkeypatch, capsys):
    sampler("np.loadtxt('table.csv')")
    Path("table.csv").write_text("2")
    first = error()
    monkeypatch.setenv("_TFPAPER_CALLER", str(tmp_path))  # a kernel works in its chapter's folder
    monkeypatch.chdir(ROOT / "book/pca")
    sources._forget({"mine"}), capsys.readouterr()
    assert error() == first and not trained(capsys)


def test_a_large_file_is_hashed_by_its_content():
    Path("large").write_bytes(bytes(2 * 10**6))
    first = watching.digest(Path("large"))
    Path("large").write_bytes(bytes(2 * 10**6 + 1))
    assert first != watching.digest(Path("large")) != watching.ABSENT
