"""The PCA paper's data, model and training, and its theorem as a program.

Draw data sets (count, N, D), label them, make a model, take steps, and evaluate.
"""

from tfpaper.pca.data import eigenvalues, eigenvectors, gaussian, heavy_tailed, spiked
from tfpaper.pca.metrics import evaluate
from tfpaper.pca.model import ATTENTION, Transformer
from tfpaper.pca.solver import constructed_eigenvectors
from tfpaper.pca.training import Trainer

__all__ = [
    "ATTENTION",
    "Trainer",
    "Transformer",
    "constructed_eigenvectors",
    "eigenvalues",
    "eigenvectors",
    "evaluate",
    "gaussian",
    "heavy_tailed",
    "spiked",
]
