"""Made-up and published evidence for the tests of claims."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from conftest import ROOT
from tfpaper.book.pca.sign_free_runs import RATIOS

from tfpaper import plans
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record
from tfpaper.runs.store import Store

VERDICTS = ["reproduced", "partly", "not reproduced"]
LEARNED = {"train_loss": 0, "test_loss": 0, "abs_cosine": 1, "constant/error": 1}
LEARNED |= {"constant/cosine": -1e3, "longest/abs_cosine": 0, "trace/error": 1}
LEARNED |= {f"ratio {ratio}/abs_cosine_1": 1 for ratio in RATIOS}


def made_up(chapter, fill, given=None, **where):
    """A chapter's real plan, whose records hold what `fill(spec and labels)` says."""
    pairs = []
    for run in plans.make_plan(chapter, given or {}, {}).runs():
        if Runs([(run, None)]).where(**where).pairs and not run.optional:
            record = Record(run.spec.described(), "finished", metrics=dict(LEARNED))
            record.first_losses = [1]
            for name, value in fill(SimpleNamespace(**{**dict(run.spec), **run.labels})).items():
                if callable(value):
                    steps = sorted(run.spec.marks - {0})
                    record.curves[name] = {"step": steps, "value": list(map(value, steps))}
                    record.metrics[name] = value(steps[-1])
                elif name.startswith("["):
                    record.arrays[name.strip("[]")] = value
                else:
                    record.metrics[name] = value
            pairs.append((run, record))
    return Runs(pairs)


def row_at(r, share, row=None):
    S = np.full((r.D, r.D), (1 - share) / max(r.D - 1, 1))
    S[(row or r.j_star) - 1] = share
    return {"attention": share, "[attention]": S}


def ranks(name, values):
    return {
        f"{c}{name}_{i}": v for i, v in enumerate(values, 1) for c in ("", "trace/", "constant/")
    }


SELECTION, HIGH, CIFAR = "sparse/selection", "sparse/high-dimensions", "sparse/cifar"
VALUES, VECTORS, ATTENTION = "pca/eigenvalues", "pca/eigenvectors", "pca/relu-softmax"
PAPER, DIMENSION, DEPTH = {"panel": "paper"}, {"panel": "dimension"}, {"panel": "depth"}
IMAGES = {"panel": ["eigenvalues", "eigenvectors"]}


def table(**columns):
    return pd.DataFrame(columns)


def published(chapter, **where):
    store, runs = Store(ROOT / "book/records"), plans.make_plan(chapter, {}, {}).runs()
    return Runs([(run, store.get(run.spec.key)) for run in runs]).where(**where)
