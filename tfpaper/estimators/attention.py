"""The group-sparse paper's transformer as a classifier of tables."""

from collections.abc import Mapping
from itertools import count, islice
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from tfpaper.errors import ParameterError
from tfpaper.sparse import Transformer, descend, evaluate, inputs, mean_attention
from tfpaper.sparse.fitting import SIGMA, balanced_descent


class GroupAttentionClassifier(ClassifierMixin, BaseEstimator):
    """One layer of attention over groups of columns, trained from zero for two classes.

    `groups` names each column's group: in a list, or in a mapping from a DataFrame's column
    names. With None, each column is a group. `eta` is the size of the paper's plain steps, or
    "auto" for steps that choose their own sizes. `group_scores_` is the share of attention that
    each of the sorted `groups_` receives on the training rows.
    """

    def __init__(self, groups: Any = None, eta: float | str = "auto", steps: int = 100) -> None:
        self.groups, self.eta, self.steps = groups, eta, steps

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _group_names(self) -> list[Any]:
        names, width = self.groups, self.n_features_in_
        columns = getattr(self, "feature_names_in_", range(width))
        by_name = isinstance(names, pd.Series) and set(columns) <= set(names.index)
        if isinstance(names, Mapping) or by_name:
            names = [names.get(column) for column in columns]
        names = range(width) if names is None else names
        if isinstance(names, str) or not np.iterable(names) or len(names := list(names)) != width:
            raise ParameterError(f"groups must name a group for each of the {width} columns of X")
        if missing := [c for c, name in zip(columns, names, strict=True) if pd.isna(name) is True]:
            raise ParameterError(f"groups gives no group for column {missing[0]!r}")
        return list(names)

    def _tokens(self, table: NDArray[np.float64]) -> Tensor:
        """(n, D, d): standardised to the paper's deviation, with short groups padded by zeros."""
        tokens = np.zeros((len(table), self.model_.D, self.model_.d))
        tokens[:, *self._places] = SIGMA * np.asarray(self._scaler.transform(table))
        return torch.from_numpy(tokens)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Take `steps` steps of full-batch descent."""
        table, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        classes, index = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            raise ParameterError(
                f"Only binary classification is supported, and y has {len(classes)} class(es)."
            )
        eta, steps, names = self.eta, inputs.count(self.steps, "steps"), self._group_names()
        if eta != "auto" and not (isinstance(eta, Real) and 0 < float(eta) < np.inf):
            raise ParameterError(f'eta must be "auto" or a number above 0, not {eta!r}')
        try:
            order = sorted(set(names))
        except TypeError as error:
            raise ParameterError(f"the names in groups must be sortable: {error}") from error
        rows = pd.Series([order.index(name) for name in names])
        self.groups_, self._scaler = pd.Series(order).to_numpy(), StandardScaler().fit(table)
        self._places = rows.to_numpy(), rows.groupby(rows).cumcount().to_numpy()
        self.model_ = Transformer(self._places[1].max() + 1, len(order), dtype=torch.float64)
        data = self.model_, self._tokens(table), torch.tensor(2.0 * index - 1)
        plain = (descend(*data, float(eta)) for _ in count())
        losses = list(
            map(float, islice(balanced_descent(*data) if eta == "auto" else plain, steps))
        )
        if not evaluate(*data)["loss"] <= losses[0] + 1e-9:
            raise ParameterError(
                f'at eta = {eta} the loss ends above that of guessing. Lower it, or use "auto".'
            )
        self.group_scores_ = mean_attention(*data[:2]).mean(1).numpy()
        self.classes_, self.loss_curve_ = classes, losses
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """The model's output f: the log-odds of the second of `classes_`."""
        check_is_fitted(self, "classes_")
        tokens = self._tokens(validate_data(self, X, dtype=np.float64, reset=False))
        return torch.cat([self.model_(part) for part in tokens.split(1024)]).numpy()

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The probability of each of `classes_`, (n, 2)."""
        return expit(self.decision_function(X)[:, None] * [-1, 1])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likelier class of each row."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]
