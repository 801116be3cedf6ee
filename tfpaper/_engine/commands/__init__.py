"""What the commands do. `tfpaper._engine.cli` reads their arguments."""

import click


def notify(message: str) -> None:
    """Tell the user something that is not a command's result."""
    click.echo(message, err=True)
