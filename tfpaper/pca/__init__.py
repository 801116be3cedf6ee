"""The PCA paper's data, model, controls and training, and its theorem as a program."""

from tfpaper.pca.solver import constructed_eigenvectors

__all__ = ["constructed_eigenvectors"]
