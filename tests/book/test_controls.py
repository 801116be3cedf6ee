"""Controls take the model's test, and learning rates are chosen by one rule."""

import json

import numpy as np
import pytest
from conftest import ROOT, claims
from evidence import CIFAR, DIMENSION, VALUES, VECTORS, made_up
from tfpaper.book.pca import tuning

from tfpaper import plans
from tfpaper.report import kernel
from tfpaper.report.controls import stopped_at
from tfpaper.report.results import Runs
from tfpaper.runs.record import Record

ENTRIES = json.loads((ROOT / "book/records/claims.json").read_bytes())


def test_every_experiment_has_met_a_control_and_every_number_has_a_label():
    for entry in ENTRIES:
        if entry["verdict"] in ("reproduced", "partly", "not reproduced", "inconclusive"):
            assert entry["controls"] and "not tested" not in entry["controls"].values(), entry["id"]
        lengths = {len(value) for value in entry["measured"].values() if isinstance(value, list)}
        assert lengths <= {len(entry["rows"])}, entry["id"]


@pytest.mark.parametrize("direction", [1, -1])
def test_a_control_is_judged_on_its_own_scores(direction):
    def fill(r):
        return {"error": r.D, "trace/error": 50 + direction * r.D, "constant/error": 100 - r.D}

    found = claims.P3(made_up(VALUES, fill, **DIMENSION))
    assert found.verdict == "reproduced" and found.controls["the best constant"] == "not reproduced"
    assert found.answer.endswith("a guess with no PCA shows it too.") == (direction == 1)


def test_the_constant_keeps_its_sign_and_the_longest_sample_is_excused_from_it():
    scores = {"cosine": 0.99, "constant/cosine": 0.1, "constant/abs_cosine": 0.99}
    runs = made_up(VECTORS, lambda r: scores | {"longest/abs_cosine": 0.91}, D=5, **DIMENSION)
    found = claims.P6(runs)
    assert (
        list(found.controls.values()) == ["not reproduced", "partly"]
        and "control" not in found.answer
    )


@pytest.mark.parametrize(("noisy", "verdict"), [(0.88, "reproduced"), (0.5, "not reproduced")])
def test_another_model_can_stand_in_as_the_control(noisy, verdict):
    runs = made_up(CIFAR, lambda r: {"test_accuracy": noisy if r.model == "noisy" else 0.9})
    assert list(claims.S8(runs).controls.values()) == [verdict]


def test_a_run_that_is_stopped_early_keeps_the_value_that_it_had():
    runs = made_up("sparse/selection", lambda r: {"cosine": lambda t: t}, seed=0)
    (stopped,) = stopped_at(3)(runs)
    assert stopped.mean("cosine") == 3 and runs.mean("cosine") == 400
    assert list(stopped.records[0].curve("cosine")[1][:5]) == [1, 2, 3, 3, 3]


@pytest.mark.parametrize(
    ("losses", "chosen"),
    [
        ({5e-3: 1, 1e-3: 2}, 5e-3),
        ({5e-3: 2, 1e-3: 1}, None),
        ({1e-3: 2, 1e-4: 1}, None),
        ({5e-3: 2, 1e-3: 1, 3e-4: 3}, 1e-3),
        ({5e-3: np.nan, 1e-3: 3, 3e-4: 2, 1e-4: 1}, 1e-4),
    ],
)
def test_a_rate_is_chosen_once_it_has_no_untried_neighbour(losses, chosen):
    pairs = []
    for run in plans.make_plan(VECTORS, {"dims": 5, "panels": "dimension"}, {}).runs():
        if run.labels["panel"] == "rates" and (loss := losses.get(run.spec.rate)):
            values = [
                -9 * loss,
                loss * (-1) ** run.spec.seed,
            ]  # early steps and other seeds mislead
            curves = {"batch_loss": {"step": [19_000, 20_000], "value": values}}
            pairs.append((run, Record({}, "finished" if loss > 0 else "diverged", curves=curves)))
    best = tuning.tuned(Runs(pairs))
    assert [run.spec.rate for run, _ in best.pairs] == [chosen] * (3 if chosen else 0)


def test_ten_eigenvalues_use_the_rate_that_the_rule_chose_on_images_too():
    runs = kernel.as_published(VALUES)
    used = {record.key for record in tuning.voting(runs.where(panel="ranks")).records}
    chosen = tuning.tuned(runs.where(panel="rank-rates"))
    assert len(used) == 3 and {record.key for record in chosen.records} == used
    tested = kernel.as_published("pca/real-data").where(panel="eigenvalues", data="synthetic")
    assert {record.key for record in tuning.voting(tested).records} == used


def test_the_unscaled_reading_divides_the_eigenvalue_labels_alone():
    runs = plans.make_plan("pca/readings", {"readings": "unscaled"}, {}).runs()
    seen = {(r.spec.target, r.spec.distribution, r.spec.rate, r.spec.labels_over_D) for r in runs}
    assert seen == {
        ("eigenvalues", "unscaled", 1e-3, True),
        ("eigenvectors", "unscaled", 1e-3, False),
    }


def test_a_rate_is_judged_by_the_last_thousand_steps():
    curve = {"step": [500, 1000, 1500, 2000, 2500], "value": [9, 9, 9, 1, 2]}
    assert tuning.late_loss(Record({}, "finished", curves={"batch_loss": curve})) == 1.5
