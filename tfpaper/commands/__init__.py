"""What the commands do. `tfpaper.cli` reads their arguments."""

import click


def notify(message: str) -> None:
    """Tell the user something that is not a command's result."""
    click.echo(message, err=True)
