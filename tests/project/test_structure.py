"""The shape of the project: one-way imports, clean notebooks, and a guide whose examples run."""

import ast
import doctest
import graphlib
import json
import re
import shlex
import shutil
import subprocess
import sys

import nbformat
import pytest
from conftest import ROOT, cli

from tfpaper import plans
from tfpaper._engine.outline import outline
from tfpaper._engine.site.summaries import readme_findings
from tfpaper.plans import notebooks
from tfpaper.runs import sources

PACKAGE, CHAPTERS = ROOT / "tfpaper", notebooks.chapters(ROOT)
LIBRARY = {"errors", *sources.LIBRARY}
BASE = {"entries", "errors", "files", "locations", "markdown", "outline"}
MAY_IMPORT = {
    "arrays": {"errors"},
    "pca": {"arrays", "errors", "products", "streams"},
    "sparse": {"arrays", "errors", "products", "streams"},
    "images": {"catalogue", "errors", "locations"},
    "estimators": LIBRARY,
    "runs": BASE | {"book", "plugins", "streams"},
    "plugins": BASE | {"runs"},
    "plans": BASE | {"runs"},
    "report": BASE | {"runs", "plans", "streams"},
    "site": BASE | {"runs", "plans"},
    "commands": BASE | {"runs", "plans", "images", "catalogue", "site"},
    "experiments": BASE | {"runs", "plans", "commands"},
    "cli": BASE | {"plans", "commands", "experiments", "site"},
    "__main__": {"cli"},
}
ONLY_IN = {"matplotlib": {"report"}, "IPython": {"report"}, "papermill": {"site"}}


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def part_of(module):
    return module.replace("._engine.", ".").split(".")[1]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_imports_point_one_way():
    graph = {name: set(imports(path)) for name, path in MODULES.items() if name != "tfpaper"}
    graphlib.TopologicalSorter({name: used - {name} for name, used in graph.items()}).prepare()
    for name, used in graph.items():
        part = part_of(name)
        ours = {part_of(other) for other in used if other.startswith("tfpaper.")}
        assert ours - {part} <= MAY_IMPORT.get(part, BASE), name
        libraries = {other.split(".")[0] for other in used}
        assert all(part in ONLY_IN[library] for library in libraries & set(ONLY_IN)), name


@pytest.mark.processes
def test_the_library_loads_no_engine():
    code = """
import sys, tfpaper.pca, tfpaper.sparse
from tfpaper.estimators import GroupAttentionClassifier, TransformerPCA
X = [[0, 1], [2, 1], [1, 5]]
TransformerPCA(1).fit(X), GroupAttentionClassifier().fit(X, [0, 1, 1])
print(*{name.split(".")[1] for name in sys.modules if name.startswith("tfpaper.")})
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "pca" in loaded and set(loaded) <= LIBRARY


def test_the_engine_names_no_claim_and_no_chapter():
    entries = json.loads((ROOT / "book/records/claims.json").read_bytes())
    names = {entry["id"] for entry in entries} | set(CHAPTERS) | {"j_star", "D", "eigenvectors"}
    for name, path in MODULES.items():
        if not sources.in_library(name):
            nodes = ast.walk(ast.parse(path.read_text()))
            assert not names & {n.value for n in nodes if isinstance(n, ast.Constant)}, name


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_fingerprint_follows_only_what_a_recipe_uses(name):
    for modules in {run.spec.modules for run in plans.make_plan(name, {}, {}).runs()}:
        used = set(sources.closure(*modules))
        assert not used & {"tfpaper.pca.construction", "tfpaper.pca.solver", "tfpaper.pca"}
        if name in ("pca/eigenvalues", "sparse/selection"):
            assert not {module for module in used if module.endswith(("scheduled", "expectation"))}


@pytest.mark.parametrize(
    ("line", "whole"),
    [
        ("from tfpaper.pca import Trainer as T", False),
        ("from tfpaper.pca.training import adam", False),
        ("from tfpaper import pca", True),
        ("from tfpaper.pca import *", True),
        ("import tfpaper.pca.data", True),
    ],
)
def test_a_fingerprint_follows_all_that_an_import_gives_access_to(line, whole, tmp_path):
    (tmp_path / "mine.py").write_text(line)
    used = sources.closure("mine")
    assert "tfpaper.pca.training" in used and ("tfpaper.pca.solver" in used) == whole


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_is_clean(name):
    notebook = nbformat.read(CHAPTERS[name], 4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    assert [i for i, c in enumerate(code) if "parameters" in c.metadata.get("tags", [])] == [0]
    nodes = (node for cell in code[1:] for node in ast.walk(ast.parse(cell.source)))
    assigned = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    assert not assigned & set(plans.plan_type(name).rules())


def test_chapters_share_the_runs_that_they_say_they_share():
    def keys(*names):
        runs = (run for name in names for run in plans.make_plan(name, {}, {}).runs())
        return {run.spec.key for run in runs if run.labels["panel"] != "script"}

    borrowed = {key for key in keys("pca/convergence", "pca/real-data") if "supervised" in key}
    assert borrowed <= keys("pca/eigenvalues", "pca/eigenvectors")


def prose():
    pages = [ROOT / "README.md", *(ROOT / "book").rglob("*.md")]
    cells = [cell for path in CHAPTERS.values() for cell in notebooks.load(path)["cells"]]
    return [path.read_text() for path in pages] + [cell["source"] for cell in cells]


def test_each_rerun_command_in_the_book_is_accepted(tmp_path):
    guide = (ROOT / "book/guide/extending.md").read_text()
    (tmp_path / "mine.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", guide, re.S)[:3])
    )
    (tmp_path / "mine.yaml").write_text(re.search(r"```yaml\n(.*?)```", "".join(prose()), re.S)[1])
    lines = "\n".join(prose()).replace("\\\n", " ").splitlines()
    commands = [
        shlex.split(line, comments=True)
        for line in lines
        if re.match("tfpaper (run|sweep|compare) ", line)
    ]
    assert len(commands) > 10
    for command in commands:
        result = cli(*command[1:], "--dry-run")
        assert result.exit_code == 0, (command, result.output)


def test_the_api_examples_run():
    text = (ROOT / "book/guide/api.md").read_text().replace("```", "\n")
    test = doctest.DocTestParser().get_doctest(text, {}, "api.md", None, 0)
    outcome = doctest.DocTestRunner().run(test)
    assert outcome.attempted > 10 and not outcome.failed


def test_the_readme_lists_the_published_verdicts():
    claims = json.loads((ROOT / "book/records/claims.json").read_text())
    assert readme_findings(claims, outline(ROOT)) in (ROOT / "README.md").read_text()


@pytest.mark.processes
def test_a_failed_first_install_leaves_no_environment_behind(tmp_path):
    for name in ("Makefile", "constraints.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (python := tmp_path / "python").write_text('#!/bin/sh\n[ "$1" = -c ] || mkdir -p .venv/bin\n')
    python.chmod(0o755)  # it makes an environment in which nothing can be installed
    command = ["make", "install", f"PYTHON={python}"]
    assert subprocess.run(command, capture_output=True).returncode
    assert not (tmp_path / ".venv").exists()
    (tmp_path / ".venv").mkdir()
    assert subprocess.run(command, capture_output=True).returncode
    assert (tmp_path / ".venv").exists()


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_links_to_no_anchor_on_another_page(name):
    """A rerun builds the chapter alone, and would fail on such a link."""
    text = "\n".join(cell.source for cell in nbformat.read(CHAPTERS[name], 4).cells)
    for anchor in re.findall(r"\]\(#([\w-]+)\)", text):
        assert f'"{anchor}"' in text or f"({anchor})=" in text, anchor


@pytest.mark.processes
def test_reading_the_plans_loads_nothing_that_draws():
    code = f"""
import sys, tfpaper.plans
for name in {list(CHAPTERS)}:
    tfpaper.plans.make_plan(name, {{}}, {{}})
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "tfpaper.report.claims" in loaded and not {"matplotlib", "IPython"} & set(loaded)
