"""Attention over groups of columns, as a classifier of tables."""

from collections.abc import Mapping
from itertools import islice
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from tfpaper.arrays import whole
from tfpaper.errors import ParameterError
from tfpaper.estimators.guards import all_or_nothing, check_columns, columns_of
from tfpaper.sparse.grouped import GroupedAttention

NUMBERS: dict[str, Any] = {"dtype": np.float64, "accept_sparse": "csr"}


def _dense(table: Any) -> Any:
    return table.toarray() if issparse(table) else table


def _by_name(groups: Any, columns: list[Any] | None, width: int) -> list[Any]:
    """The group of each column, from a mapping or a Series."""
    keys = list(groups.keys())
    if keys == list(range(width)) and not set(keys) & set(columns or ()):
        return [groups[key] for key in keys]  # these keys are positions, and no names
    if columns is None:
        raise ParameterError(
            "groups names columns, but X has no column names. Give a list, or a DataFrame: in a "
            'Pipeline, earlier steps keep the names after set_output(transform="pandas").'
        )
    if len(set(keys)) < len(keys):
        raise ParameterError("groups names a column twice")
    return [groups.get(column) for column in columns]


def _sources(encoder: Any, width: int) -> list[int]:
    """The column behind each of an encoder's outputs: the longest whose name begins theirs."""
    names = getattr(encoder, "feature_names_in_", [f"x{index}" for index in range(width)])
    places = {name: place for place, name in enumerate(names)}
    steps = [f"{name}__" for name in getattr(encoder, "named_transformers_", ())]

    def source(output: str) -> int:
        step = next((step for step in steps if output.startswith(step)), "")
        name = output.removeprefix(step)
        while name and name not in places:
            name = name.rpartition("_")[0]
        if not name:
            raise ParameterError(f"the encoder's output {output!r} is named after no column of X")
        return places[name]

    return list(map(source, encoder.get_feature_names_out()))


def _group_names(groups: Any, columns: list[Any] | None, width: int) -> list[Any]:
    if groups is None:
        return list(range(width))
    if isinstance(groups, Mapping | pd.Series):
        groups = _by_name(groups, columns, width)
    names = groups.tolist() if hasattr(groups, "tolist") else groups
    if isinstance(names, str | set) or not np.iterable(names) or len(names := list(names)) != width:
        raise ParameterError(f"groups must name a group for each of the {width} columns of X")
    names = [name.item() if hasattr(name, "item") else name for name in names]
    for column, name in zip(columns or range(width), names, strict=True):
        if pd.isna(name) is True:
            raise ParameterError(f"groups gives no group for column {column!r}")
    return names


class GroupAttentionClassifier(ClassifierMixin, BaseEstimator):
    r"""Attention over groups of columns, trained from zero for two classes.

    With the standardised columns of group g as :math:`x_g`, the log-odds are

    .. math:: f = b + D \sum_{g=1}^D \frac{a_g}{\sqrt{p_g}} \langle v_g, x_g \rangle, \qquad
        a = \operatorname{softmax}(s)

    Here :math:`p_g` is the group's size over that of the smallest. As in the group lasso, it keeps
    a wide group from winning by its width. Unlike the paper's model, this one attends by position
    alone, and each group has its own value vector. So several groups can matter, and time and
    memory are linear in the table's size.

    Args:
        groups: Each column's group, as a list, or as a mapping or Series from a DataFrame's
            column names. Groups may differ in size. With `None`, each column is a group.
        eta: The size of plain steps, or `"auto"` for steps that choose their own size. If the
            loss ends above that of guessing, `fit` raises `ValueError`.
        steps: Full-batch steps. Stopping early is the only regularisation.
        encoder: A transformer such as `OneHotEncoder(handle_unknown="ignore")`, or a
            `ColumnTransformer` that holds one. A copy is fitted to X, and all that it makes of a
            column stays in that column's group. Sparse output, like a sparse X, is made dense.

    Attributes:
        groups_: The groups' names, sorted.
        group_scores_: Their shares of :math:`a_g / \sqrt{p_g}`, which for groups of one size is
            the attention. They rank the groups and test nothing: some group leads on pure noise.
        classes_: The two labels.
        loss_curve_: The training loss before each step.
    """

    def __init__(
        self, groups: Any = None, eta: float | str = "auto", steps: int = 100, encoder: Any = None
    ) -> None:
        self.groups, self.eta, self.steps, self.encoder = groups, eta, steps, encoder

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Take `steps` steps of full-batch descent. If it fails, an earlier fit stays in use."""
        with all_or_nothing(self):
            self._fit(X, y)
        return self

    def _fit(self, X: ArrayLike, y: ArrayLike) -> None:
        validate_data(self, X, y, skip_check_array=True)
        self._encoder = None if self.encoder is None else clone(self.encoder)
        encoded = X if self._encoder is None else self._encoder.fit_transform(X, y)
        table, labels = check_X_y(encoded, y, **NUMBERS, estimator=self)
        check_classification_targets(labels)
        classes, index = np.unique(labels, return_inverse=True)
        if len(classes) != 2:
            raise ParameterError(
                f"Only binary classification is supported, and y has {len(classes)} class(es)."
            )
        eta, steps = self.eta, whole(self.steps, "steps")
        if eta != "auto" and not (isinstance(eta, Real) and 0 < float(eta) < np.inf):
            raise ParameterError(f'eta must be "auto" or a number above 0, not {eta!r}')
        self._columns = columns_of(X)
        names = _group_names(self.groups, self._columns, self.n_features_in_)
        if self._encoder is not None:
            names = (self._columns or names) if self.groups is None else names
            names = [names[place] for place in _sources(self._encoder, len(names))]
        try:
            order = {name: place for place, name in enumerate(sorted(set(names)))}
        except TypeError as error:
            raise ParameterError(f"the names in groups must be sortable: {error}") from error
        self._scaler = StandardScaler().set_output(transform="default")
        data = self._scaler.fit_transform(_dense(table)), 2.0 * index - 1
        self.model_ = GroupedAttention.at_zero(np.array([order[name] for name in names]))
        descent = self.model_.descent(*data, None if eta == "auto" else float(eta))
        losses = list(islice(descent, steps))
        if not self.model_.loss(*data) <= losses[0] + 1e-9:
            raise ParameterError(
                f'at eta = {eta} the loss ends above that of guessing. Lower it, or use "auto".'
            )
        self.groups_ = pd.Series(list(order)).to_numpy()
        self.group_scores_ = self.model_.shares / self.model_.shares.sum()
        self.classes_, self.loss_curve_ = classes, losses

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """The model's output f: the log-odds of the second of `classes_`."""
        check_is_fitted(self, "classes_")
        if self._encoder is None:
            table = validate_data(self, X, **NUMBERS, reset=False)
        else:
            table = check_array(self._encoder.transform(X), **NUMBERS, estimator=self)
        check_columns(X, self._columns)
        return self.model_(self._scaler.transform(_dense(table)))

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The probability of each of `classes_`, (n, 2)."""
        return expit(self.decision_function(X)[:, None] * [-1, 1])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likelier class of each row."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]
