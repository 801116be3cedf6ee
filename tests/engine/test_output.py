"""Output folders: only what tfpaper wrote, and nobody has changed since, is replaced."""

import itertools
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from conftest import ROOT, add_chapter, cli, contents, write_toc
from small import small_book

from tfpaper._engine.site import output
from tfpaper.errors import TfpaperError

OUT = Path("out")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def install(files, owner="A"):
    shutil.rmtree("built", ignore_errors=True)
    write(Path("built"), files)
    output.install(Path("built"), OUT, owner)


def held(folder=OUT):
    files = (path for path in contents(folder) if not path.name.startswith(".tfpaper"))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_rebuild_removes_its_own_files_and_keeps_the_user_s():
    install({"html/a": "1", "html/old/b": "1", "html/edited": "1"})
    mine = {"html/CNAME": "mine", "html/.git/HEAD": "mine", "html/edited": "mine"}
    write(OUT, mine)
    install({"html/a": "2"})
    assert held() == mine | {"html/a": "2"} and not (OUT / "html/old").exists()


@pytest.mark.parametrize("name", ["a.ipynb", "html/new"])
def test_a_file_in_the_way_is_named_and_nothing_changes(name):
    install({"a.ipynb": "1", "html/a": "1"})
    write(OUT, {name: "mine"})
    before = held()
    with pytest.raises(TfpaperError, match=f"{name} would be overwritten"):
        install({"a.ipynb": "2", "html/a": "2", "html/new": "2"})
    assert held() == before


@pytest.mark.parametrize("how", ["raises", "is killed"])
@pytest.mark.processes
def test_an_interrupted_install_leaves_one_whole_site_and_the_next_goes_through(how, monkeypatch):
    def site(version):
        return {"html/a": f"{version}", "html/b": f"{version}", f"html/only/{version}": ""}

    def stop_after(calls):
        def hook(function):
            def counted(*arguments, **options):
                result = function(*arguments, **options)
                if not next(left):
                    os._exit(9) if how == "is killed" else interrupt()
                return result

            return counted

        left = itertools.count(calls, -1)
        for owner, name in ((shutil, "copyfile"), (Path, "rename"), (Path, "replace")):
            monkeypatch.setattr(owner, name, hook(getattr(owner, name)))

    install(site(0))
    write(OUT, mine := {"html/CNAME": "mine"})
    for version in range(1, 14):
        if not (child := os.fork()):
            with suppress(KeyboardInterrupt):
                stop_after(version - 1)
                install(site(version))
            os._exit(0)
        os.waitpid(child, 0)
        if (OUT / "html").exists():  # or it was killed between the two renames
            now = {f"html/{name}": text for name, text in held(OUT / "html").items()}
            assert now == site(now["html/a"]) | mine
    install(site(99))
    assert held() == site(99) | mine


def interrupt():
    raise KeyboardInterrupt


def test_a_site_with_no_list_of_its_files_is_refused():
    write(OUT, old := {"html/.buildinfo": "0", "html/.nojekyll": "", "html/claims.json": "[]"})
    with pytest.raises(TfpaperError, match="would be overwritten"):
        output.check(OUT, output.WHOLE_BOOK)
    assert held() == old


def test_no_folder_is_taken_for_a_site_by_mistake():
    write(OUT, mine := {"html/thesis.html": "years of work", "html/claims.json": "[]"})
    assert "claims.json would be overwritten" in cli("build", "--out", OUT).output
    assert "not empty" in cli("copy", OUT).output
    assert "book's sources" in cli("run", "sparse/selection", "--out", ROOT / "book/sparse").output
    assert held() == mine
    install({"html/claims.json": "[]"}, output.WHOLE_BOOK)
    assert "whole book" in cli("run", "sparse/selection", "--out", OUT).output


def test_a_table_is_in_the_same_list_as_a_site_and_needs_no_cache(tmp_path):
    install({"html/a": "1"})
    for content in (b"1", b"2"):
        output.write_file(OUT / "runs.csv", content)
        install({"html/a": content.decode()})
    assert held() == {"html/a": "2", "runs.csv": "2"} and not (tmp_path / "cache").exists()
    shutil.copy(OUT / "runs.csv", OUT / "kept.csv")
    with pytest.raises(TfpaperError, match="would be overwritten"):
        output.write_file(OUT / "kept.csv", b"3")


@pytest.mark.processes
def test_reruns_share_a_folder_and_an_edited_notebook_is_safe():
    book = small_book()
    write_toc(add_chapter(book, "print(1)"), "mine", "line")
    for chapter in ("line", "mine", "mine"):
        assert cli("--book", book, "run", chapter, "--out", OUT).exit_code == 0
    assert (OUT / "html/book/line.html").exists()
    assert (OUT / "html/_images/line-loss.webp").exists()
    assert len(json.loads((OUT / "html/claims.json").read_bytes())) == 1
    assert "of M1" in (OUT / "html/numbers.tex").read_text()

    (OUT / "mine.ipynb").write_text("my edits")
    result = cli("--book", book, "run", "mine", "--out", OUT)
    assert result.exit_code == 1 and "mine.ipynb would be overwritten" in result.output
    assert (OUT / "mine.ipynb").read_text() == "my edits"


@pytest.mark.processes
def test_chapters_of_one_file_name_keep_their_own_notebooks():
    book = small_book()
    for folder in ("pca", "sparse"):
        (book / "book" / folder).mkdir()
        add_chapter(book, f"print('of {folder}')", f"{folder}/twin")
    write_toc(book, "pca/twin", "sparse/twin")
    assert cli("--book", book, "build").exit_code == 0
    for folder in ("pca", "sparse"):
        page = Path(f"_build/html/book/{folder}/twin.html")
        link = BeautifulSoup(page.read_text(), "html.parser").select_one(".offer a")["href"]
        assert f"of {folder}" in (page.parent / link).read_text()
        assert cli("--book", book, "run", f"{folder}/twin", "--out", OUT).exit_code == 0
    for folder in ("pca", "sparse"):
        assert f"of {folder}" in (OUT / f"{folder}-twin.ipynb").read_text()
