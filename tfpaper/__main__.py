"""`python -m tfpaper`."""

from tfpaper.cli import main

main(prog_name="tfpaper")
