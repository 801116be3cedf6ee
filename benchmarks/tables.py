"""TransformerPCA beside scikit-learn's PCA: time and memory as the rows grow, and the columns."""

import statistics
import time
import tracemalloc

import numpy as np
from sklearn.decomposition import PCA

from tfpaper.estimators import TransformerPCA
from tfpaper.runs import machine

RIVALS = {
    "PCA": PCA(4),
    "PCA, full SVD": PCA(4, svd_solver="full"),
    "learned": TransformerPCA(4),
    "constructed": TransformerPCA(4, "constructed"),
}


def by_rows() -> None:
    """The rivals take turns. Memory is the peak of NumPy's arrays, beyond the table itself."""
    for rows in (10_000, 100_000):
        X = np.random.default_rng(0).standard_normal((rows, 30)) * 0.8 ** np.arange(30)
        times: dict[str, list[float]] = {name: [] for name in RIVALS}
        for _ in range(8):
            for name, rival in RIVALS.items():
                started = time.thread_time()
                rival.fit(X)
                times[name].append(time.thread_time() - started)
        for name, rival in RIVALS.items():
            tracemalloc.start()
            rival.fit(X)
            peak = tracemalloc.get_traced_memory()[1] / X.nbytes
            tracemalloc.stop()
            own, usual = (statistics.median(times[key][1:]) for key in (name, "PCA, full SVD"))
            print(f"{rows:,} {name}: {1e3 * own:.0f} ms, {own / usual:.2f} x, {peak:.1f} tables")


def by_columns() -> None:
    """The time of a component, from one fit of four components of a table with 1,000 rows."""
    for columns in (100, 300, 784):
        X = np.random.default_rng(0).standard_normal((1000, columns))
        started = time.thread_time()
        TransformerPCA(4).fit(X * 0.99 ** np.arange(columns))
        print(f"{columns} columns: {(time.thread_time() - started) / 4:.2f} s a component")


if __name__ == "__main__":
    with machine.repeatable():
        by_rows()
        by_columns()
