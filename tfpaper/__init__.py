"""The library behind the tfpaper book, and the engine that runs its experiments.

- `pca`, `sparse` and `estimators`: the models, data and metrics.
- `plans`, `runs` and `report`: what an experiment imports, for its parameters, runs and figures.
- `book`: the experiments, which lie beside their chapters.
- `_engine`: private. The command line and the site.
"""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfpaper._engine.experiments import curves, held_out, load, metrics, results, sweep
    from tfpaper.report.comparison import compare

__all__ = ["compare", "curves", "held_out", "load", "metrics", "results", "sweep"]
__version__ = "0.2.0"
IMPORTED = time.time()  # a file that is newer may differ from its module in this process


def __getattr__(name: str) -> Any:
    """These are imported on first use, so that `import tfpaper` is instant."""
    if name not in __all__:
        raise AttributeError(f"module 'tfpaper' has no attribute {name!r}")
    home = "report.comparison" if name == "compare" else "_engine.experiments"
    return getattr(import_module(f"tfpaper.{home}"), name)
