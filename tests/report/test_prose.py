"""Prose is written by hand, and the build fails once it is no longer true."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from conftest import ROOT, cli, edit, make_book
from small import page, words

from tfpaper import locations
from tfpaper._engine.outline import Outline
from tfpaper._engine.site import summaries
from tfpaper._engine.site.pages import Page
from tfpaper.errors import TfpaperError
from tfpaper.plans import notebooks
from tfpaper.report import Chapter, prose
from tfpaper.report.claims import Finding
from tfpaper.runs.store import Store

CHAPTERS = notebooks.chapters(ROOT)


@pytest.mark.processes
def test_a_published_number_reaches_its_sentence_and_a_false_sentence_fails_the_build():
    cli("copy", "--empty", book := Path("my-book"))
    store = Store(book / "book/records")

    def build(error):
        for record in map(store.get, store.keys()):
            if record.spec["rate"] == 0.05:
                record.metrics["error"] = error
                store.put(record)
        return cli("--book", book, "build")

    assert build(0.007).exit_code == 0
    assert "than the 0.007 of" in words(page("_build", "line").select_one(".answer"))
    failed = build(0.0)
    assert failed.exit_code == 1 and "`answer` no longer holds" in failed.output
    assert "assert fast < slow" in failed.output


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("selection_plan.py", "enough: float = 0.9,", "enough: float = 0.9999,"),
        ("selection.ipynb", "steps = 400", "steps = 40"),
    ],
)
def test_an_edited_copy_is_held_to_its_prose(file, old, new, monkeypatch):
    book = make_book(Path("my-book").absolute(), "sparse/selection")
    edit(book / "book/sparse" / file, old, new)
    monkeypatch.setenv("TFPAPER_BOOK", str(book))
    monkeypatch.setenv(locations.AS_PUBLISHED, "1")
    cell = notebooks.defaults(book / "book/sparse/selection.ipynb")
    chapter = Chapter("sparse/selection", {name: line.value for name, line in cell.items()})
    chapter.findings["S4"] = Finding("partly", "")
    assert chapter.plan.scale == "custom"
    with pytest.raises(TfpaperError, match="takes S4 for 'reproduced'"):
        chapter.prose(S4="reproduced")(lambda: "Yes, on every one of 20 seeds.")
    with pytest.raises(TfpaperError, match=r"must be rewritten: .* raises KeyError"):
        chapter.prose()(lambda: chapter.findings["S1"].text)


def test_a_passage_fails_with_the_verdict_that_it_tells_of():
    findings = {"M1": Finding("partly", "")}
    assert prose.checked(lambda: "\n    In part.\n", {"M1": "partly"}, findings) == "In part."
    with pytest.raises(TfpaperError, match="takes M1 for 'reproduced'"):
        prose.checked(lambda: "Yes.", {"M1": "reproduced"}, findings)


@pytest.mark.parametrize("checked", [True, False])
def test_a_page_quotes_numbers_and_is_held_to_its_verdicts(checked):
    entry = next(
        e for e in json.loads((ROOT / "book/records/claims.json").read_bytes()) if e["id"] == "S4"
    )
    own = entry | {
        "verdict": "partly",
        "ours": False,
        "answer": "",
        "measured": {"attention": [0.6, 0.7]},
        "rows": ["a", entry["rows"][0]],
    }
    claim = {"entry": own, "checked": checked, "basis": "", "anchor": "", "gauges": []}

    def filled(text):
        return summaries.fill(text, "mine.md", [Page("mine", Path(), 0, [claim])], Outline())

    expected = 0.7 if checked else round(entry["measured"]["attention"][0], 3)
    assert (
        filled(f"<!-- S4 is partly -->It is <!-- S4 attention at {entry['rows'][0]} -->.")
        == f"It is {expected}."
    )
    assert (
        filled("`<!-- S4 is partly -->` <!-- Q7 later -->")
        == "`<!-- S4 is partly -->` <!-- Q7 later -->"
    )
    assert filled(f"<!-- S4 attention at {entry['rows'][0]} | .0% -->") == f"{expected:.0%}"
    with pytest.raises(TfpaperError, match="does not measure"):
        filled("<!-- S4 atention -->")
    if checked:
        with pytest.raises(TfpaperError, match=r"mine\.md must be rewritten"):
            filled("<!-- S4 is reproduced -->")


def test_each_passage_is_published_for_reruns_to_show():
    stored = json.loads((ROOT / "book/records/prose.json").read_bytes())
    for name, path in CHAPTERS.items():
        code = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
        written = re.findall(r"@chapter\.prose\(.*?\)\ndef (\w+)", code, re.S)
        assert sorted(written) == sorted(stored.get(name, {})), name


def test_most_chapters_have_an_exercise_that_is_solved_in_code():
    cells = (nbformat.read(path, 4).cells for path in CHAPTERS.values())
    assert sum(any("solution" in c.metadata.get("tags", []) for c in own) for own in cells) >= 10
