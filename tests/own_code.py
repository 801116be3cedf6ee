"""A reader's own modules, and tiny runs of the book's experiments that use them."""

import itertools
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import tfpaper
from tfpaper import sparse
from tfpaper.runs import importing

SMALL = {"panels": "dimension", "dims": 3, "layers": 1, "width": 8, "n_test": 8, "batch_size": 4}
SMALL |= {"steps": 6, "seeds": 0}
CACHES = (f"empty-{number}" for number in itertools.count())


def row(**changes):
    return tfpaper.results("pca/eigenvalues", **SMALL | changes).iloc[-1]


def error(**changes):
    return row(**{"distribution": "mine:draw"} | changes).error


def forget_own_modules():
    """As a new process would."""
    here = str(Path.cwd())
    importing.forget({name for name in list(sys.modules) if here in str(importing._file_of(name))})


@contextmanager
def another_cache():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFPAPER_CACHE", str(Path(next(CACHES)).absolute()))
        yield


def from_nothing(ask):
    forget_own_modules()
    with another_cache():
        return ask()


def trained(capsys):
    return capsys.readouterr().err.count(" finished at step")


SPARSE = {"d": 2, "D": 3, "j_star": 2, "n": 10, "batch_size": 4, "n_test": 8, "seeds": 0}


SPARSE |= {"control": False, "eta": 0.05}


def sampler(scale, top="READS = []", file="mine.py", late=False):
    """With `late`, only the test set is scaled, which no replay of the first steps sees."""
    factor = f"({scale}) if shape[0] == 8 else 1" if late else scale
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(
        f"import functools, importlib, os, pathlib, sys\nimport numpy as np\n{top}\n"
        f"def draw(rng, *shape):\n    return ({factor}) * rng.normal(size=shape)\n"
    )


class AsWritten(torch.nn.Module):
    """Model (2.2) as a plain module."""

    def __init__(self, d, D):
        super().__init__()
        self.v = torch.nn.Parameter(torch.zeros(d + D))
        self.W = torch.nn.Parameter(torch.zeros(d + D, d + D))
        self.P = torch.tensor(sparse.encodings(D)).float()

    def tokens(self, X):
        return torch.cat([X, self.P.expand(len(X), -1, -1)], 2)

    def attention(self, X):
        return (self.tokens(X) @ self.W @ self.tokens(X).mT).softmax(1)

    def forward(self, X):
        return (self.attention(X).sum(2) * (self.tokens(X) @ self.v)).sum(1, keepdim=True)
