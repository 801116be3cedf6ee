"""`python -m tfpaper`."""

import sys
from pathlib import Path

# As under the `tfpaper` command, a file such as random.py in this folder shadows no module.
if Path(sys.path[0]) == Path.cwd() != Path(__file__).parent.parent:
    del sys.path[0]

from tfpaper._engine.cli import main

main(prog_name="tfpaper")
