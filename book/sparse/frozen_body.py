"""A test of what a model has kept: a new read-out, fitted to its frozen features."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from tfpaper import sparse
from tfpaper.arrays import Array
from tfpaper.streams import stream

TASKS = 3  # new tasks whose scores are averaged, and as many again that choose the penalty
RIDGES = (0.003, 0.03, 0.3, 3)
Task = tuple[Array, Array]


def new_tasks(
    seed: int, name: str, size: int, d: int, D: int, group: int, scale: float
) -> list[Task]:
    """Tasks of Definition 3.1, each with its own direction and a margin of one deviation.

    Their labels alternate, so that even a few examples have both.
    """
    tasks: list[Task] = []
    labels = np.where(np.arange(size) % 2, -1.0, 1.0)
    for rng in (stream(seed, name, index) for index in range(TASKS)):
        direction = sparse.unit_vector(d, rng)
        X, y = sparse.group_sparse(
            size, D, direction, j_star=group, sigma=scale, margin=scale, rng=rng
        )
        tasks.append((X.astype(float) * (y * labels)[:, None, None], labels))  # -X has the label -y
    return tasks


def read_out_accuracy(H: Array, y: Array, few: int, ridge: float) -> float:
    """Fit a ridge-logistic read-out to the first `few` rows of features, and score the others."""
    H = H - H[:few].mean(0)
    H = H / (np.sqrt((H[:few] ** 2).sum(1).mean()) or 1)  # so that a penalty means the same to all
    # A weight on the loss sets the penalty: scikit-learn's own name for it changes in 1.10.
    read_out = LogisticRegression().fit(H[:few], y[:few], sample_weight=1 / ridge)
    return float(np.mean(read_out.predict(H[few:]) == y[few:]))


def transferred(
    features: Callable[[Array], Array], few: int, tuning: Sequence[Task], tested: Sequence[Task]
) -> tuple[float, float]:
    """The mean accuracy on the `tested` tasks, and the penalty that the `tuning` tasks chose."""
    tuning, tested = ([(features(X), y) for X, y in tasks] for tasks in (tuning, tested))

    def accuracy(tasks: Sequence[Task], ridge: float) -> float:
        return float(np.mean([read_out_accuracy(H, y, few, ridge) for H, y in tasks]))

    ridge = max(RIDGES, key=lambda ridge: accuracy(tuning, ridge))
    return accuracy(tested, ridge), ridge
