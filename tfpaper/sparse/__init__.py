"""The group-sparse paper's data, model and training.

A batch `X` has shape (n, D, d): row j of an example is group j, the transpose of the paper's
d x D matrix. Groups are numbered from 1.
"""

from tfpaper.sparse.baselines import Logistic
from tfpaper.sparse.data import encodings, group_sparse, unit_vector
from tfpaper.sparse.metrics import evaluate, mean_attention
from tfpaper.sparse.model import Transformer
from tfpaper.sparse.training import descend

__all__ = [
    "Logistic",
    "Transformer",
    "descend",
    "encodings",
    "evaluate",
    "group_sparse",
    "mean_attention",
    "unit_vector",
]
