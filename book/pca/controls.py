"""The dull guesses that take the same test as the paper's trained models."""

from typing import Any

from tfpaper.plans.plan import Compared
from tfpaper.report.claims import Control
from tfpaper.report.controls import altered, scores_of
from tfpaper.runs.record import Record


def _with_loss(record: Record, metrics: dict[str, float], loss: float) -> dict[str, Any]:
    """A guess does not learn, so it has one loss from the first step to the test."""
    steps = record.curve("batch_loss")[0].tolist()
    curves = {"batch_loss": {"step": steps, "value": [loss] * len(steps)}}
    return {"metrics": metrics | {"test_loss": loss}, "curves": curves}


def scored_by(*controls: str) -> Control:
    """A control's scores in place of the model's. One that has no sign is excused from it."""

    def changes(record: Record) -> dict[str, Any]:
        metrics = dict(record.metrics)
        for metric, value in scores_of(record, *controls):  # a signed cosine comes last
            metrics[metric] = metrics[metric.removeprefix("abs_")] = value
        loss = metrics["error"] if "error" in metrics else 1 - metrics["cosine"]
        return _with_loss(record, metrics, loss)

    return altered(changes)


def _on_the_first_batch(record: Record) -> dict[str, Any]:
    loss = record.first_losses[0]
    return _with_loss(record, record.metrics | {"error": loss, "cosine": 1 - loss}, loss)


CONSTANT = {"the best constant": scored_by("constant")}
FOR_VALUES = CONSTANT | {"the trace": scored_by("trace")}
FOR_VECTORS = CONSTANT | {"the unsigned longest sample": scored_by("longest")}
FOR_BOTH = CONSTANT | {"the trace and the longest sample": scored_by("trace", "longest")}
UNTRAINED = {"the models before any step": altered(_on_the_first_batch)}
EASY_TREND = "This trend says little about the model, because a guess with no PCA shows it too."
BY_COSINE: Compared = {
    "score": "cosine",
    "name": "signed cosine",
    "control": ("the best constant vector", "constant/cosine"),
}
