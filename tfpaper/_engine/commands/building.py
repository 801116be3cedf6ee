"""The commands that execute chapters: each plans, then trains, then runs notebooks."""

import json
import re
import shutil
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import psutil

from tfpaper import locations
from tfpaper._engine import entries, files
from tfpaper._engine.commands import notify
from tfpaper._engine.commands.training import Options, plan_chapters, prepare
from tfpaper._engine.outline import outline
from tfpaper._engine.site import book, colab, output, pdf, sharing, summaries
from tfpaper._engine.site.execute import execute
from tfpaper._engine.site.pages import ASSETS, Page
from tfpaper.errors import TfpaperError
from tfpaper.plans import notebooks
from tfpaper.plans.plan import Plan
from tfpaper.runs import machine
from tfpaper.runs.progress import duration
from tfpaper.runs.spec import digest

MOST_KERNELS = 4


def _execute_all(
    planned: Mapping[str, Plan | None], options: Options, stage: Path
) -> list[tuple[Page, dict[str, Any]]]:
    sources = notebooks.chapters(locations.book())

    def one(name: str) -> tuple[Page, dict[str, Any]]:
        given = dict(plan.given) if (plan := planned[name]) else {}
        if options.scheduler and plan and plan.device != "cpu":
            given["device"] = "auto"  # the flag was meant for the cluster's workers
        notebook, seconds = execute(
            name, sources[name], given, as_published=options.as_published, command=options.command
        )
        page = Page(name, stage, seconds)
        page.write(notebook, sources[name])
        notify(f"executed {name} in {duration(seconds)}")
        return page, notebook

    kernels = min(options.jobs or machine.cores(), MOST_KERNELS)
    pool = ThreadPoolExecutor(kernels)
    others, futures = set(psutil.Process().children(recursive=True)), {}
    try:
        # Long chapters go first, so that no core waits long for the last.
        for name in sorted(planned, key=lambda name: -sources[name].stat().st_size):
            futures[name] = pool.submit(one, name)
        for future in as_completed(futures.values()):
            future.result()
        return [futures[name].result() for name in planned]
    finally:  # after a failure or an interruption, the other kernels need not finish
        pool.shutdown(wait=False, cancel_futures=True)
        while running := [future for future in futures.values() if not future.done()]:
            for kernel in set(psutil.Process().children(recursive=True)) - others:
                with suppress(psutil.NoSuchProcess):
                    kernel.kill()
            wait(running, timeout=0.2)


def build(options: Options, out: Path, *, as_pdf: bool = False) -> None:
    """Build the whole book into `out`/html, where the PDF goes too."""
    planned = plan_chapters(notebooks.chapters(locations.book()), options)
    quick = any(plan and plan.profile == "quick" for plan in planned.values())
    if not (options.fresh or quick):
        options = replace(options, as_published=True)
        planned = plan_chapters(planned, options)
    output.check(out, output.WHOLE_BOOK)
    config = sharing.read_config(locations.book())
    book.check(locations.book())
    if colab.on_github(config) and not colab.button(locations.book(), config):
        notify("The chapters get no Colab button until `tfpaper publish` brings colab/ up to date.")
    if as_pdf:
        pdf.browser()
    if not options.as_published:
        entries.read(locations.published())
    prepare(planned, options)
    if options.dry_run:
        return
    with tempfile.TemporaryDirectory() as folder:
        done = _execute_all(planned, options, stage := Path(folder))
        pages = [page for page, _ in done]
        book.stage_book(locations.book(), stage, pages)
        built = book.render(stage, pages)
        if as_pdf:
            pdf.write(built / "html")
        output.install(built, out, output.WHOLE_BOOK)
    click.echo(f"The book is at {out / 'html' / 'index.html'}")
    if as_pdf:
        click.echo(f"The PDF is at {out / 'html' / pdf.NAME}")


def checked_folder(out: Path | None, name: str, file: str, settings: str) -> Path:
    """Where a lone page and its notebook will go. What would stop that is refused now."""
    out = out or Path("_build", "runs", f"{name.replace('/', '-')}-{settings[:8]}")
    if out.resolve().is_relative_to((locations.book() / "book").resolve()):
        raise TfpaperError(f"{out} is inside the book's sources: choose another --out")
    output.check(out, name, file)
    return out


def install_alone(page: Page, notebook: dict[str, Any], out: Path, file: str) -> None:
    """Build one staged page, and put it in `out` with its executed notebook."""
    book.stage_alone(locations.book(), page.stage, page)
    beside = [entry for entry in entries.read(out / "html") if entry["chapter"] != page.name]
    built = book.render(page.stage, [page], beside)
    (built / file).write_text(json.dumps(notebook, indent=1))
    output.install(built, out, page.name)
    click.echo(f"Notebook: {out / file}\nPage: {out / 'html' / 'book' / page.name}.html")


def run(chapter: str, given: Mapping[str, Any], options: Options, out: Path | None) -> None:
    """Rerun one chapter into `out`: its notebook, and its page under html/."""
    planned = plan_chapters([chapter], options, given)
    sources = notebooks.chapters(locations.book())
    file = sources[chapter].name
    if [source.name for source in sources.values()].count(file) > 1:
        file = f"{chapter.replace('/', '-')}.ipynb"
    out = checked_folder(
        out, chapter, file, digest(plan.given if (plan := planned[chapter]) else {})
    )
    entries.read(locations.published())  # so that a damaged list shows before any training
    prepare(planned, options)
    if options.dry_run:
        return
    with tempfile.TemporaryDirectory() as stage:
        [(page, notebook)] = _execute_all(planned, options, Path(stage))
        for claim in page.claims:
            entry = claim["entry"]
            click.echo(f"{entry['id']}: {entries.verdict(entry)}. {entry['answer']}")
            for note in entry["notes"]:
                click.echo(f"    {note}")
        install_alone(page, notebook, out, file)


def publish_claims() -> None:
    """Judge every claim on the published runs, and store the verdicts and the prose beside them."""
    options, config = Options(as_published=True), sharing.read_config(locations.book())
    planned = plan_chapters(notebooks.chapters(locations.book()), options)
    with tempfile.TemporaryDirectory() as stage:
        done = _execute_all(planned, options, Path(stage))
        locations.published().mkdir(exist_ok=True)
        claims = book.claims_json([page for page, _ in done])
        passages = {page.name: page.prose for page, _ in done if page.prose}
        text = json.dumps(passages, indent=1, ensure_ascii=False)
        files.replace(locations.published() / "prose.json", f"{text}\n")
        files.replace(locations.published() / "claims.json", claims)
        if (readme := locations.book() / "README.md").is_file():
            _refresh_readme(readme, claims, Path(stage, ASSETS))
    click.echo("published claims.json")
    if colab.on_github(config):
        colab.write(locations.book(), config)
        click.echo("published colab/")


def _refresh_readme(readme: Path, claims: str, assets: Path) -> None:
    """Rewrite its verdicts, and each figure that it shows as book/records/ANCHOR.png."""
    findings = summaries.readme_findings(json.loads(claims), outline(readme.parent))
    text = readme.read_text("utf-8")
    place = "(?s)<!-- findings -->.*<!-- end of findings -->"
    files.replace(readme.resolve(), re.sub(place, lambda _: findings, text))
    for picture in assets.glob("*.png"):
        if f"book/records/{picture.name}" in text:
            shutil.copyfile(picture, locations.published() / picture.name)
