"""The `tfpaper` command. Each subcommand imports what it needs, so that help comes at once."""

import atexit
import gc
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from tfpaper import __version__, locations
from tfpaper.errors import OUT_OF_MEMORY, ParameterError, TfpaperError

FOLDER = click.Path(file_okay=False, path_type=Path)
DEVICES = click.Choice(["auto", "cpu", "cuda", "mps"])
DATASETS = ["mnist", "fashion-mnist", "cifar10"]


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a command as Ctrl-C does."""


def _terminate(*_: Any) -> None:
    raise _Terminated


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has Greek
        usual = signal.signal(signal.SIGTERM, _terminate)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (TfpaperError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, ParameterError) else 1)
        except MemoryError:
            click.echo(f"Error: {OUT_OF_MEMORY}", err=True)
            ctx.exit(1)
        except KeyboardInterrupt as error:
            click.echo("\nInterrupted. The same command resumes from the checkpoints.", err=True)
            ctx.exit(143 if isinstance(error, _Terminated) else 130)
        finally:
            signal.signal(signal.SIGTERM, usual)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
@click.option("--book", type=FOLDER, help="Work on a copy of the book, made by `tfpaper copy`.")
def main(book: Path | None) -> None:
    """Build, rerun and check the tfpaper book.

    TFPAPER_DATA names the folder of data sets, and TFPAPER_CACHE the folder of your own runs.
    """
    atexit.register(gc.freeze)  # or Python scans all that torch imported before it exits
    if book:
        os.environ["TFPAPER_BOOK"] = str(book.absolute())


def _training_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--yes", "-y", is_flag=True, help="Do not ask before long training."),
        click.option("--dry-run", is_flag=True, help="List the runs and their cost, and stop."),
        click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster."),
        click.option("--jobs", type=click.IntRange(1), help="Runs at once [all cores]."),
        click.option("--device", type=DEVICES, help="Where to train [auto: CUDA, or else CPU]."),
        click.option("--fresh", is_flag=True, help="Train again, whatever is stored."),
        click.option("--profile", type=click.Choice(["paper", "quick"]), help="Scale [paper]."),
    ):
        command = option(command)
    return command


def _parameter_options(command: Callable[..., None]) -> Callable[..., None]:
    about = "Read parameters from a YAML or JSON file. -p overrides it."
    for option in (
        click.option("-f", "files", multiple=True, type=click.Path(path_type=Path), help=about),
        click.option(
            "-p", "pairs", nargs=2, multiple=True, metavar="NAME VALUE", help="Set a parameter."
        ),
    ):
        command = option(command)
    return command


def _vary(*, required: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    about = "A parameter and its values, as 5,10 or 0-9. Give several for a grid."
    return click.option(
        "--vary", nargs=2, multiple=True, required=required, metavar="NAME VALUES", help=about
    )


def _parameters(
    pairs: list[tuple[str, str]], files: list[Path], vary: Sequence[tuple[str, str]] = ()
) -> dict[str, Any]:
    from tfpaper.plans.parameter_file import read_parameters

    names = [name for name, _ in (*pairs, *vary)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ParameterError(f"{twice[0]!r} is set twice. Give a list as one value: 5,10")
    given = {name: value for file in files for name, value in read_parameters(file).items()}
    return {name: x for name, x in given.items() if name not in names} | dict(pairs)


@main.command("list")
@click.argument("chapter", required=False)
def list_(chapter: str | None) -> None:
    """List the chapters, or one chapter's parameters."""
    from tfpaper.plans import notebooks

    paths = notebooks.chapters(locations.book())
    if chapter is None:
        width = max(map(len, paths), default=0)
        for name, path in paths.items():
            click.echo(f"{name:{width}}  {notebooks.title(path)}")
        return
    chapter = notebooks.chapter_name(chapter, locations.book())
    from tfpaper import plans

    rules = plans.plan_type(chapter).rules() if plans.has_plan(chapter) else {}
    for name, default in notebooks.defaults(paths[chapter]).items():
        shown = default.value if isinstance(default.value, str) else json.dumps(default.value)
        about = [default.comment, f"({rules[name].allowed})" if name in rules else ""]
        click.echo(f"{name} = {shown}\n    {' '.join(about).strip()}")


@main.command()
@click.argument("chapter")
@_parameter_options
@click.option("--out", type=FOLDER, help="Output folder [a new one in _build/runs].")
@_training_options
def run(
    chapter: str, pairs: list[tuple[str, str]], files: list[Path], out: Path | None, **flags: Any
) -> None:
    """Rerun one chapter, into a notebook and a page."""
    from tfpaper._engine.commands import building, training
    from tfpaper.plans import notebooks

    given = _parameters(pairs, files)
    chapter = notebooks.chapter_name(chapter, locations.book())
    building.run(chapter, given, training.Options(**flags), out)


@main.command()
@click.argument("chapter")
@_parameter_options
@_vary(required=False)
@click.option("--out", type=FOLDER, help="Output folder [a new one in _build/runs].")
@_training_options
def compare(
    chapter: str,
    pairs: list[tuple[str, str]],
    files: list[Path],
    vary: list[tuple[str, str]],
    out: Path | None,
    **flags: Any,
) -> None:
    """Find out in minutes whether a change helps, on one setting and three seeds.

    It sets the change that -p gives beside the book's runs, or the choices of --vary beside each
    other.
    """
    from tfpaper._engine.commands import comparing, training
    from tfpaper.plans import notebooks

    given = _parameters(pairs, files, vary)
    chapter = notebooks.chapter_name(chapter, locations.book())
    comparing.compare(chapter, given, dict(vary), training.Options(**flags), out)


@main.command()
@click.option("--out", type=FOLDER, default="_build", help="The site goes in html/ here [_build].")
@click.option("--pdf", is_flag=True, help="Also print the whole book to html/tfpaper.pdf.")
@_training_options
def build(out: Path, pdf: bool, **flags: Any) -> None:
    """Execute every chapter, then build the site.

    It shows the published runs and trains none, unless --fresh or --profile quick is given.
    """
    from tfpaper._engine.commands import building, training

    building.build(training.Options(**flags), out, as_pdf=pdf)


@main.command()
@click.argument("chapters", nargs=-1)
@_parameter_options
@_training_options
def train(
    chapters: list[str], pairs: list[tuple[str, str]], files: list[Path], **flags: Any
) -> None:
    """Train the missing runs of some or all chapters, seed 0 first."""
    from tfpaper._engine.commands import training
    from tfpaper.plans import notebooks

    book, options = locations.book(), training.Options(**flags)
    names = [notebooks.chapter_name(name, book) for name in chapters or notebooks.chapters(book)]
    training.prepare(training.plan_chapters(names, options, _parameters(pairs, files)), options)


@main.command()
@click.argument("chapter")
@_vary(required=True)
@_parameter_options
@click.option(
    "--csv",
    type=click.Path(dir_okay=False, allow_dash=True),
    default="-",
    help="[-: standard output]",
)
@_training_options
def sweep(
    chapter: str,
    vary: list[tuple[str, str]],
    pairs: list[tuple[str, str]],
    files: list[Path],
    csv: str,
    **flags: Any,
) -> None:
    """Train a chapter's runs over a grid of parameters, and write one row for each run."""
    from tfpaper._engine import experiments
    from tfpaper._engine.commands import training
    from tfpaper._engine.site import output

    given, options = _parameters(pairs, files, vary), training.Options(**flags)
    if csv != "-":
        output.check_file(Path(csv))
    table = experiments.over_grid(chapter, given, dict(vary), options)
    if options.dry_run:
        return
    if csv == "-":
        table.to_csv(sys.stdout, index=False, lineterminator="\n")  # the stream adds any \r
    else:
        output.write_file(Path(csv), table.to_csv(index=False).encode())


@main.command()
def publish() -> None:
    """Copy the book's finished runs and claims to book/records."""
    from tfpaper._engine.commands import building, records

    if locations.book().is_relative_to(locations.PACKAGE):
        raise TfpaperError("publish writes to the book: use a checkout, or a copy and --book")
    records.publish_runs()
    building.publish_claims()


@main.command()
@click.option("--full", metavar="RUN", help="Retrain this run and compare the end results.")
@click.option("--no-skip", is_flag=True, help="Fail if a run's data set is absent.")
@click.option("--device", type=DEVICES, default="auto", help="Where --full trains [auto].")
def verify(full: str | None, no_skip: bool, device: str) -> None:
    """Check the published runs against today's code."""
    from tfpaper._engine.commands import records

    if full is None:
        records.verify(allow_skips=not no_skip)
    else:
        records.verify_in_full(full, device)


@main.command()
@click.argument("fingerprints", nargs=-1)
def accept(fingerprints: list[str]) -> None:
    """Keep the stored runs after an edit that changes no result.

    It compares a short run of each kind from start to end, replays the first steps of all, and
    refuses on a mismatch. Runs of older code, or another project's, need their fingerprints named.
    """
    from tfpaper._engine.commands import accepting

    accepting.accept(fingerprints)


@main.command()
@click.option("--remove-stale", is_flag=True, help="Delete this project's stale runs.")
def cache(remove_stale: bool) -> None:
    """Show the size of the cache, and how much of it is stale."""
    from tfpaper._engine.commands import caching

    caching.survey(remove_stale=remove_stale)


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(DATASETS))
@click.option("--mirror", metavar="URL", help="A server laid out like the data folder.")
def data(names: list[str], mirror: str | None) -> None:
    """Download the data sets. No other command uses the internet."""
    from tfpaper._engine.commands.download import download

    download(names or DATASETS, mirror)


@main.command()
@click.argument("folder", type=FOLDER)
@click.option("--empty", is_flag=True, help="Start a book of your own, from one small experiment.")
def copy(folder: Path, empty: bool) -> None:
    """Make an editable copy of the book in a new folder."""
    if folder.exists() and any(folder.iterdir()):
        raise TfpaperError(f"{folder} is not empty: choose a new folder")
    source = locations.installed_book()
    if folder.resolve().is_relative_to(source / "book"):
        raise TfpaperError(f"{folder} is inside the book: choose a folder outside it")
    from tfpaper._engine.commands import copying

    (copying.start if empty else copying.copy)(source, folder)
    click.echo(f"Edit the chapters in {folder / 'book'}, and pass `--book` before a command.")
