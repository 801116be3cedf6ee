"""The two papers' models as scikit-learn estimators. Rows are samples."""

from tfpaper.estimators.attention import GroupAttentionClassifier
from tfpaper.estimators.pca import TransformerPCA

__all__ = ["GroupAttentionClassifier", "TransformerPCA"]
