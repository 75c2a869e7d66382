import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from greenroom.checkpoints.loading import load_saved_policy
from greenroom.commands import eval as eval_command
from robots.errors import InputError, TaskError
from robots.metrics import mean_metrics, sum_metrics
from tests.gauges import GAUGE, TINY
from tests.running import metrics, summary, train

RUN = [*GAUGE, *TINY, "total_steps=256", "eval.every=32", "eval.episodes=2", "learner.lr=0.01"]
TASKS = ["tasks.train=[{id:a,params:{length:2}},{id:b,params:{length:6}}]", "tasks.condition=id"]
BY_ERROR = ["eval.metric=error", "eval.better=lower"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    train(run_dir := tmp_path_factory.mktemp("gauge"), *RUN, *TASKS, *BY_ERROR)
    return run_dir


def test_metrics_are_means_over_the_steps_that_had_a_value(finished, capsys):
    final = summary(finished)["eval"]
    # The short episode's row plays on while the long one ends, and those steps must not count.
    assert (final["metrics"]["count"], final["metrics"]["last_count"]) == ((3 + 21) / 8, 4)
    assert final["tasks"]["a"]["metrics"]["count"] == 1.5
    assert final["metrics"]["reward/aim"] * 4 == pytest.approx(final["return_mean"])
    assert "never" not in final["metrics"]
    assert metrics(finished, "eval/metrics/count")[-1]["eval/metrics/count"] == 3
    rounds = metrics(finished, "train/metrics/last_count")
    assert len(rounds) == 8
    assert all(row["train/metrics/last_count"] == row["train/length_mean"] for row in rounds)
    assert "<td>reward/aim</td>" in (finished / "report.html").read_text()
    capsys.readouterr()
    eval_command.main([f"checkpoint={finished}"])
    assert json.loads(capsys.readouterr().out)["metrics"] == final["metrics"]


def test_a_metric_ranks_and_stops_downwards(finished, tmp_path):
    errors = {r["step"]: r["eval/metrics/error"] for r in metrics(finished, "eval/metrics/error")}
    assert load_saved_policy(finished / "best").step == min(errors, key=errors.get)
    assert summary(finished)["best"]["score"] == min(errors.values())
    target = sorted(errors.values())[3]
    first = min(step for step, error in errors.items() if error <= target)
    stopped = train(tmp_path, *RUN, *TASKS, *BY_ERROR, f"eval.target={target}")
    assert (stopped["status"], stopped["steps"]) == ("success", first) and first > 32


def test_a_wrong_name_lists_the_known_ones(tmp_path):
    with pytest.raises(
        InputError, match=r"eval.metric=eror.*mean error\?.*return_mean.*reward/aim"
    ):
        train(tmp_path, *RUN, "eval.metric=eror")


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    arrays(float, (5, 3), elements=st.floats(-9, 9) | st.just(np.nan)),
    arrays(bool, (5, 3)),
    st.integers(1, 4),
)
def test_the_mean_is_the_same_however_the_steps_are_split(values, counted, cut):
    steps = [{"x": row} for row in values]
    parts = [sum_metrics(steps[:cut], counted[:cut]), sum_metrics(steps[cut:], counted[cut:])]
    known = values[counted & ~np.isnan(values)]
    assert mean_metrics(parts) == pytest.approx({"x": known.mean()} if len(known) else {})


def test_a_metric_of_another_shape_is_named():
    with pytest.raises(TaskError, match="metric feet must be one number for each robot"):
        sum_metrics([{"feet": np.zeros((3, 4))}], np.ones((1, 3), bool))
