"""`tfpaper compare`: train one setting under each choice, and make a page of the result."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from tfpaper import markdown, plans
from tfpaper._engine.commands import building, listing, notify, training
from tfpaper._engine.site.execute import execute
from tfpaper._engine.site.pages import Page
from tfpaper.plans import choices, notebooks
from tfpaper.runs.record import strict_json
from tfpaper.runs.spec import digest
from tfpaper.runs.stored import StoredRuns

CODE = "import tfpaper\n\nfound = tfpaper.compare({!r}, vary={!r}, **{!r})\nfound"


def compare(
    chapter: str,
    given: Mapping[str, Any],
    vary: Mapping[str, str],
    options: training.Options,
    out: Path | None,
) -> None:
    """Write the comparison's notebook into `out`, and its page under html/."""
    among = choices.choices(chapter, {**given, **options.parameters}, vary)
    plan, name = among[-1].plan, f"{chapter}-compared"
    typed = strict_json({key: plan.given[key] for key in (*given, *options.parameters)})
    file = f"{name.replace('/', '-')}.ipynb"
    out = building.checked_folder(out, name, file, digest([typed, vary]))
    stored = StoredRuns(notify, published=plan.profile == "paper", command=options.command)
    runs = [run for choice in among for run in choice.runs]
    if options.scheduler is None:
        plans.check_memory(run.spec for run in runs)
    if options.dry_run:
        listing.list_runs({chapter: runs}, stored, fresh=options.fresh)
        return
    training.train([run.spec for run in runs if not run.spec.live], stored, options, plan.device)
    if options.scheduler and plan.device != "cpu":
        typed["device"] = "auto"  # the flag was meant for the cluster's workers
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as stage:
        title, call = (
            f"# A comparison in {markdown.literal(chapter)}",
            CODE.format(chapter, vary, typed),
        )
        source = Path(folder, file)
        source.write_text(notebooks.composed(title, [call], "hide-input"), "utf-8")
        notebook, seconds = execute(name, source, {}, as_published=False, command=options.command)
        (page := Page(name, Path(stage), seconds)).write(notebook, source)
        click.echo(page.answer)
        building.install_alone(page, notebook, out, file)
