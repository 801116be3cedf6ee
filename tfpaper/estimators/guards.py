"""What both estimators promise beyond scikit-learn's own checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tfpaper.errors import ParameterError


@contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """A fit that is refused or interrupted leaves the estimator as it was."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def columns_of(X: Any) -> list[Any] | None:
    """A DataFrame's column labels."""
    return list(X.columns) if hasattr(X, "columns") else None


def check_columns(X: Any, fitted: list[Any] | None) -> None:
    """Refuse other columns than those of `fit`. scikit-learn compares only labels that are text."""
    if fitted and columns_of(X) not in (None, fitted):
        raise ParameterError("X must have the columns that it had in fit, in the same order")
