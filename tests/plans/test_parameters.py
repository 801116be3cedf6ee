"""Parameters as people type them and save them, and the refusal of those that cannot work."""

import codecs
import re
import shlex
import subprocess
import sys

import pytest
from conftest import ROOT, cli
from hypothesis import given
from hypothesis import strategies as st

from tfpaper import plans
from tfpaper.errors import ParameterError
from tfpaper.plans import notebooks
from tfpaper.plans.parameter_file import read_parameters
from tfpaper.plans.parameters import as_typed
from tfpaper.report.stamps import rerun_command


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("rate", "1e-3", 0.001),
        ("rate", " .5 ", 0.5),
        ("rate", "1/4", 0.25),
        ("rate", 1, 1.0),
        ("rate", "Auto", None),
        ("steps", "20_000", 20000),
        ("steps", "2e4", 20000),
        ("steps", 300.0, 300),
        ("centre", "false", False),
        ("centre", "False", False),
        ("centre", "no", False),
        ("centre", True, True),
        ("dims", "[5, 10]", (5, 10)),
        ("dims", "(5,10,)", (5, 10)),
        ("dims", "5,10", (5, 10)),
        ("dims", "5 10", (5, 10)),
        ("dims", "5", (5,)),
        ("dims", 5, (5,)),
        ("dims", range(5, 7), (5, 6)),
        ("seeds", "0-3", (0, 1, 2, 3)),
        ("seeds", "7, 0–1", (7, 0, 1)),
        ("seeds", ["0-1", "5"], (0, 1, 5)),
        ("panels", "['ranks', \"Depth\"]", ("ranks", "depth")),
    ],
)
def test_values_as_people_type_them(name, typed, value):
    read = getattr(plans.make_plan("pca/eigenvalues", {name: typed}, {}), name)
    assert read == value and type(read) is type(value)


@pytest.mark.parametrize(
    ("chapter", "name", "typed", "message"),
    [
        ("sparse/selection", "jstar", "4", "Did you mean j_star?"),
        ("sparse/selection", "seed", "4", "Did you mean seeds?"),
        ("sparse/selection", "j_star", "5", "from 1 to 4 (the smallest D)"),
        ("sparse/selection", "j_star", "0", "from 1 to"),
        ("sparse/selection", "steps", "0", "whole number from 1"),
        ("sparse/selection", "steps", "2.5", "whole number"),
        ("sparse/selection", "steps", "true", "whole number"),
        ("sparse/selection", "steps", "20,000", "whole number"),
        ("sparse/selection", "steps", "20.000", "thousands separator"),
        ("sparse/selection", "steps", "1e999999999", "whole number"),
        ("sparse/selection", "n", "10,000", "thousands separator"),
        ("sparse/selection", "eta", "nan", "a number above 0"),
        ("sparse/selection", "eta", "inf", "a number above 0"),
        ("sparse/selection", "eta", "1e300", "at most 1e+36"),
        ("pca/eigenvalues", "rate", "1e39", "at most 1e+36"),
        ("sparse/selection", "eta", "-1", "a number above 0"),
        ("sparse/selection", "eta", "1/0", "a number above 0"),
        ("sparse/selection", "eta", "0,5", "a number above 0"),
        ("sparse/selection", "eta", "fast", "a number above 0"),
        ("sparse/selection", "seeds", "[]", "a list"),
        ("sparse/selection", "seeds", "9-0", "a range must rise"),
        ("sparse/selection", "seeds", "0-999999999", "at most 10,000"),
        ("sparse/selection", "seeds", "0-9000,10000-19000", "at most 10,000"),
        ("sparse/selection", "seeds", "0-2,1", "repeated"),
        ("sparse/selection", "seeds", "1,1", "repeated"),
        ("sparse/selection", "D", "4,5,6", "2, 2 and 3 values"),
        ("sparse/selection", "n", "1e11", "GB of memory"),
        ("sparse/high-dimensions", "d", "1e6", "GB of memory"),
        ("sparse/cifar", "j_star", "50", "from 1 to 49"),
        ("sparse/cifar", "classes", "frog", "two classes"),
        ("sparse/dynamics", "map_eta", "0,5", "decimal point"),
        ("pca/eigenvalues", "k", "21", "from 1 to 20 (the covariance's rank"),
        ("pca/eigenvectors", "ks", "10", "from 1 to 9"),
        ("pca/eigenvalues", "width", "65", "multiple of the 2 heads"),
        ("pca/eigenvectors", "width", "66", "multiple of the 8 heads"),
        ("pca/eigenvalues", "steps", "0", "whole number from 1"),
        ("pca/eigenvalues", "centre", "maybe", "true or false"),
        ("pca/eigenvalues", "model", "no_such_module:f", "no module no_such_module"),
        ("pca/eigenvalues", "model", "$(touch x):`y`", "or an import path"),
        ("pca/construction", "k", "5", "from 1 to 4"),
    ],
)
def test_bad_values_are_refused_before_any_work(chapter, name, typed, message, tmp_path):
    result = cli("run", chapter, "-p", name, typed)
    assert result.exit_code == 2 and message in result.output
    assert not list(tmp_path.iterdir())


def test_a_misspelt_chapter_and_a_repeated_name():
    assert "Did you mean sparse/selection?" in cli("run", "selction").output
    assert "set twice" in cli("run", "sparse/selection", "-p", "D", 4, "-p", "D", 5).output


@pytest.mark.parametrize("words", [["--help"], ["list"], ["run", "pca/bounds", "-p", "x", "1"]])
def test_quick_answers_import_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "tfpaper", *words]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported and not imported & {"torch", "papermill", "pandas", "matplotlib"}


ALIASES = b"".join(b"k%d: &%d [%s]\n" % (i, i + 1, b"*%d," % i * 9) for i in range(12))
YAML = "# réglages\neta: 1e-3\nsteps: 20_000\nseeds: [5, 10]\n"
JSON = '{\n\t"eta": 1e-3,\n\t"steps": 20000,\n\t"seeds": [5, 10]\n}\n'
SAVED = {
    "plain": lambda text: text.encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "UTF-16, no mark": lambda text: text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "tabs": lambda text: text.replace(": ", ":\t").encode(),
    "pasted": lambda text: text.replace(" ", "\u00a0").replace('"eta"', "“eta”").encode(),
    "padded": lambda text: ("\n\n" + text.replace("\n", "  \n")).rstrip().encode(),
}


@pytest.mark.parametrize("text", [YAML, JSON])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(text, way, tmp_path):
    (path := tmp_path / "p.txt").write_bytes(SAVED[way](text))
    plan = plans.make_plan("sparse/selection", read_parameters(path), {})
    assert plan.given == {"eta": 0.001, "steps": 20000, "seeds": (5, 10)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"eta: 1\neta: 2\n", "'eta' is set twice"),
        (b'{"eta": 1, "eta": 2}', "'eta' is set twice"),
        (b"n: 1,500\n", r"1500 for one number, or \[1, 500\] for a list"),
        (b'{"n": "12 500"}', r"12500 for one number, or \[12, 500\]"),
        (b"n: " + b"[" * 500 + b"]" * 500, "nothing nested"),
        (b'{"n": ' + b"[" * 5000 + b"]" * 5000 + b"}", "nothing nested"),
        (b"a: &0 [1]\n" + ALIASES, "nothing nested"),
        (b"#" * 64_001, "at most 64 kB"),
        (b"# nothing\n", "is empty"),
        (b"eta = 1\n", "name: value"),
        (b"eta: 1\nseeds: [1, 2\nsteps: 3\n", "line 3"),
        (b"PK\x03\x04\x00\x01", "not a text file"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_broken_file_is_named_with_its_fault(content, message, tmp_path):
    (path := tmp_path / "p.yaml").write_bytes(content)
    with pytest.raises(ParameterError, match=f"p.yaml.*{message}"):
        read_parameters(path)


@pytest.mark.parametrize("null", ["null", "Null", "~", ""])
def test_null_means_auto(null, tmp_path):
    (path := tmp_path / "p.yaml").write_text(f"steps: {null}\ndims: [1,500]\ndepths: 1, 200\n")
    given = plans.make_plan(
        "pca/eigenvalues", read_parameters(path) | {"panels": "ranks"}, {}
    ).given
    assert (given["steps"], given["dims"], given["depths"]) == (None, (1, 500), (1, 200))


@given(
    st.sampled_from(["", "é", "größe €", "шаг обучения", "学習率", "η = 0.1 “small”", "🙂"]),
    st.sampled_from(["utf-8", "utf-16", "utf-16-be", "utf-16-le", "cp1252", "cp1251", "cp932"]),
    st.sampled_from(["d: 3", "d:\u00a03", "“d”: 3", '"d": ‘3’']),
)
def test_a_comment_in_any_script_leaves_the_values_alone(tmp_path_factory, comment, encoding, line):
    line = line if encoding.startswith("utf") or encoding == "cp1252" else "d: 3"
    path = tmp_path_factory.mktemp("file") / "p.yaml"
    path.write_bytes(f"# {comment}\n{line}\n".encode(encoding, "ignore"))
    assert read_parameters(path) == {"d": "3"}


def test_a_dry_run_prices_live_runs():
    *settings, total = cli("run", "sparse/selection", "--dry-run").output.splitlines()
    assert len(settings) == 2
    assert all(re.search(r"20 runs computed live +[1-9][\d.]* s,", line) for line in settings)
    assert "40 be computed live" in total and "about 0.0 s" not in total


def test_train_takes_parameters_and_then_needs_the_optional_seeds():
    words = "train", "pca/relu-softmax", "--dry-run"
    assert "0 of 8 runs" in cli(*words).output
    unpublished = 1000
    assert "8 of 16 runs" in cli(*words, "-p", "seeds", f"0,{unpublished}").output


def test_p_overrides_a_file(tmp_path):
    (tmp_path / "p.yaml").write_text("j_star: 9\n")
    assert cli("run", "sparse/selection", "-f", "p.yaml", "--dry-run").exit_code == 2
    assert (
        cli("run", "sparse/selection", "-f", "p.yaml", "-p", "j_star", 3, "--dry-run").exit_code
        == 0
    )
    assert "cannot read absent.yaml" in cli("run", "sparse/selection", "-f", "absent.yaml").output


@given(
    st.floats(1e-12, 1e6),
    st.lists(st.integers(0, 10**6), min_size=1, max_size=4, unique=True),
    st.lists(st.floats(1e-9, 1e3), min_size=1, max_size=3, unique=True),
)
def test_the_rerun_command_gives_the_same_plan(eta, seeds, rates):
    plan = plans.make_plan("sparse/dynamics", {"eta": eta, "seeds": seeds, "map_eta": rates}, {})
    words = shlex.split(rerun_command("sparse/dynamics", plan, fresh=False))[3:]
    again = plans.make_plan("sparse/dynamics", dict(zip(words[1::3], words[2::3], strict=True)), {})
    assert again.changed == plan.changed


def test_scale():
    def scale(given, cell):
        return plans.make_plan("sparse/selection", given, cell).scale

    assert scale({"j_star": "2", "device": "cpu"}, {}) == "paper"
    assert scale({"j_star": 3}, {}) == scale({}, {"j_star": 3}) == "custom"
    quick = plans.make_plan("sparse/selection", {"profile": "quick", "steps": 400}, {})
    assert (quick.scale, quick.steps, quick.seeds) == ("quick", 400, (0, 1))


def other_values(value):
    """Values near a default, of which a valid one should change something."""
    if isinstance(value, tuple):
        return [value[:-1], *((other, *value[1:]) for other in other_values(value[0]))]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, str):
        return ["softmax", "spiked", "cifar10", "cat", "json:loads"]
    return [3] if value is None else [value * 2, value + 1, value - 1, value / 2]


@pytest.mark.parametrize("chapter", notebooks.chapters(ROOT))
def test_each_parameter_is_declared_explained_and_has_an_effect(chapter):
    path = ROOT / "book" / f"{chapter}.ipynb"
    lines, rules = notebooks.defaults(path), plans.plan_type(chapter).rules()
    assert set(lines) == set(rules) and all(line.comment for line in lines.values())
    code = "\n".join(c["source"] for c in notebooks.load(path)["cells"] if c["cell_type"] == "code")
    usual = plans.make_plan(chapter, {}, {})
    keys = {run.spec.key for run in usual.runs() if not run.optional}
    fixed = {"model"} if chapter == "pca/relu-softmax" else set()  # it refuses any other
    for name in set(rules) - {"profile", "device", "start"} - fixed:  # a start has its own test
        assert rules[name].read(as_typed(getattr(usual, name))) == getattr(usual, name)
        changes = [f"plan.{name}" in code]
        for other in other_values(getattr(usual, name)):
            try:
                runs = plans.make_plan(chapter, {name: other}, {}).runs()
            except ParameterError:
                continue
            changes.append({run.spec.key for run in runs if not run.optional} != keys)
        assert any(changes), f"{name} changes no run, and the notebook never reads it"


def test_a_list_may_repeat_where_it_is_read_by_position():
    assert plans.make_plan("sparse/selection", {"d": "4,4"}, {}).d == (4, 4)


def test_the_chapter_that_swaps_the_attention_refuses_a_model_without_one():
    with pytest.raises(ParameterError, match="changes the attention of gpt2"):
        plans.make_plan("pca/relu-softmax", {"model": "mlp"}, {})
