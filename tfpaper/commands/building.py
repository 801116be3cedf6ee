"""The commands that execute chapters: each plans, then trains, then runs notebooks."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from filelock import FileLock

from tfpaper import locations, markdown
from tfpaper.commands import notify
from tfpaper.commands.training import Options, plan_chapters, prepare
from tfpaper.plans import notebooks
from tfpaper.plans.plan import Plan
from tfpaper.runs import machine
from tfpaper.runs.progress import duration
from tfpaper.runs.spec import digest
from tfpaper.site import book, summaries
from tfpaper.site.execute import execute
from tfpaper.site.pages import ASSETS, Page

MOST_KERNELS = 4


@contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """An empty folder beside the output, so that a finished site moves in with one rename."""
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".tfpaper.lock"):
        stage = out.absolute() / "_tfpaper-stage"
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir()
        try:
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def _execute_all(
    planned: Mapping[str, Plan | None], options: Options, stage: Path, *, published_only: bool
) -> list[tuple[Page, dict[str, Any]]]:
    sources = notebooks.chapters(locations.book())

    def one(name: str) -> tuple[Page, dict[str, Any]]:
        given = dict(plan.given) if (plan := planned[name]) else {}
        if options.scheduler and plan:
            given["device"] = "auto"  # the flag was meant for the cluster's workers
        notebook, seconds = execute(name, sources[name], given, published_only=published_only)
        page = Page(name, stage, seconds)
        page.write(notebook, sources[name])
        notify(f"executed {name} in {duration(seconds)}")
        return page, notebook

    pool = ThreadPoolExecutor(min(options.jobs or machine.cores(), MOST_KERNELS))
    try:
        futures = [pool.submit(one, name) for name in planned]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def build(options: Options, out: Path) -> None:
    """Build the whole book into `out`/html."""
    planned = plan_chapters(notebooks.chapters(locations.book()), options)
    quick = any(plan and plan.profile == "quick" for plan in planned.values())
    published_only = not (options.fresh or quick)
    book.check_replaceable(out / "html")
    prepare(planned, options, published_only=published_only)
    if options.dry_run:
        return
    with _staging(out) as stage:
        done = _execute_all(planned, options, stage, published_only=published_only)
        pages = [page for page, _ in done]
        book.stage_book(locations.book(), stage, pages)
        book.install(book.render(stage, pages), out / "html")
    click.echo(f"The book is at {out / 'html' / 'index.html'}")


def run(chapter: str, given: Mapping[str, Any], options: Options, out: Path | None) -> None:
    """Rerun one chapter into `out`: its notebook, and its page under html/."""
    planned = plan_chapters([chapter], options, given)
    if out is None:
        settings = digest(plan.given if (plan := planned[chapter]) else {})[:8]
        out = Path("_build", "runs", f"{chapter.replace('/', '-')}-{settings}")
    source = notebooks.chapters(locations.book())[chapter]
    book.check_alone(out, locations.book())
    prepare(planned, options)
    if options.dry_run:
        return
    with _staging(out) as stage:
        [(page, notebook)] = _execute_all(planned, options, stage, published_only=False)
        book.stage_alone(locations.book(), stage, page)
        site = book.render(stage, [page])
        (site / book.RERUN_MARK).touch()
        (stage / source.name).write_text(json.dumps(notebook, indent=1))
        book.install(site, out / "html")
        (stage / source.name).replace(out / source.name)
    for claim in page.claims:
        click.echo(
            f"{claim['entry']['id']}: {markdown.verdict(claim['entry'])}. {claim['finding']}"
        )
    click.echo(f"Notebook: {out / source.name}\nPage: {out / 'html' / 'book' / chapter}.html")


def publish_claims() -> None:
    """Judge every claim on the published runs, and store the list beside them and in the README."""
    planned = plan_chapters(notebooks.chapters(locations.book()), Options())
    with tempfile.TemporaryDirectory() as stage:
        done = _execute_all(planned, Options(), Path(stage), published_only=True)
        locations.published().mkdir(exist_ok=True)
        draft = locations.published() / ".claims.json"
        draft.write_text(claims := book.claims_json([page for page, _ in done]), encoding="utf-8")
        if (readme := locations.book() / "README.md").is_file():
            _refresh_readme(readme, claims, Path(stage, ASSETS))
    click.echo(f"published {draft.replace(draft.with_name('claims.json')).name}")


def _refresh_readme(readme: Path, claims: str, assets: Path) -> None:
    """Rewrite its verdicts, and each figure that it shows as book/records/ANCHOR.png."""
    findings, text = summaries.readme_findings(json.loads(claims)), readme.read_text("utf-8")
    place = "(?s)<!-- findings -->.*<!-- end of findings -->"
    readme.write_text(re.sub(place, lambda _: findings, text), "utf-8")
    for picture in assets.glob("*.png"):
        if f"book/records/{picture.name}" in text:
            shutil.copyfile(picture, locations.published() / picture.name)
