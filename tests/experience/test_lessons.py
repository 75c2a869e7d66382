import math

import numpy as np
import pytest

from greenroom.experience.lessons import UNEVENTFUL, Evidence, draw_lesson
from greenroom.tracking.saved_run import Series


def lesson(metrics, status="success", unit="steps", error=None):
    """Values are logged 1,000 steps apart. None takes a healthy run's metric away."""
    series = {
        name: Series(1000.0 * np.arange(1, len(values) + 1), np.array(values, float))
        for name, values in ({"train/return_mean": [1, 2]} | metrics).items()
        if values is not None
    }
    return draw_lesson(Evidence(series, status, 4000, unit, error))


@pytest.mark.parametrize(
    ("metrics", "run", "expected"),
    [
        ({"learner/value_loss": [1, 9, math.nan, math.nan]}, {}, "Diverged at step 3,000"),
        ({"learner/loss": [1, 0.5, 400, 900]}, {"unit": "updates"}, "Diverged at update 3,000"),
        ({}, {"status": "error", "error": "The loss is not finite."}, "Diverged at step 4,000"),
        ({"learner/validation_loss": [3, 1, 1.5, 2]}, {}, "Validation loss rose after step 2,000"),
        ({"wait/actors_share": [0.7, 0.9]}, {}, "Actors waited 80% of the time"),
        ({"wait/learner_share": [0.9], "wait/actors_share": [0]}, {}, "The learner waited 90%"),
        ({"train/return_mean": None, "learner/kl": [0]}, {}, "No episode ended in 4,000 steps"),
        ({"eval/return_mean": [-900, -100, -800]}, {}, "Return peaked at -100 at step 2,000"),
        ({"eval/success_rate": [0, 0]}, {}, "No episode succeeded"),
        ({"eval/return_mean": [1, 2, 3]}, {"status": "failed"}, "still improving"),
        ({}, {"status": "error", "error": "Traceback (most\n  File\nKeyError: 3"}, "KeyError: 3"),
    ],
)
def test_a_lesson_names_what_the_figures_show(metrics, run, expected):
    assert expected in lesson(metrics, **run)


@pytest.mark.parametrize(
    ("metrics", "run"),
    [
        ({"learner/validation_loss": [3, 1, 1.02, 1.5]}, {}),
        ({"learner/loss": [0.01, 5, 9]}, {}),
        ({"learner/explained_variance": [math.nan]}, {}),
        ({"eval/return_mean": [100, 103, 99]}, {}),
        ({"wait/actors_share": [0.9, 0.1, 0.1]}, {}),
        ({"eval/success_rate": [0, 0], "train/success_rate": [0, 0.1]}, {}),
        ({"train/return_mean": None, "learner/loss": [2, 1]}, {"unit": "updates"}),
    ],
)
def test_noise_and_healthy_figures_teach_nothing(metrics, run):
    assert lesson(metrics, **run) == UNEVENTFUL


def test_a_tasks_own_nan_is_not_called_divergence():
    assert "Diverged" not in lesson({}, "error", error="Actor 1: the reward is NaN.")
