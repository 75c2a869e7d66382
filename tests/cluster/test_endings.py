"""Runs that are interrupted, or that cannot go on."""

import os
import signal
import time

import pytest

import greenroom
from greenroom.checkpoints.loading import load_saved_policy
from tests.cluster.jobs import ROUND, ROUNDS, Job, said
from tests.running import QUIET, launch, metrics, started, summary, wait_for
from tests.tasks import gym_words

pytestmark = pytest.mark.slow

TINY = [
    *QUIET,
    "run_dir=run",
    "rollout={envs: 2, shard_size: 2, steps: 4}",
    "learner.minibatch_size=8",
]


@pytest.mark.parametrize(
    ("number", "cluster"),
    [(signal.SIGINT, "local"), (signal.SIGTERM, "local"), (signal.SIGINT, "inline")],
)
def test_a_signal_saves_and_exits_and_the_resume_ends_the_same(
    number, cluster, references, tmp_path
):
    job = Job("Plain", tmp_path)
    job.set("hold")
    with started(
        *job.words, f"cluster={cluster}", "checkpoint.every=null", cwd=tmp_path
    ) as process:
        job.go_on(process, 2)
        os.killpg(process.pid, number)  # to the whole group, as a terminal or a scheduler does
        assert process.wait() == 130
        assert not said(process, "Traceback")
    stopped = summary(job.run_dir)
    assert stopped["status"] == "stopped" and (job.run_dir / "curves.png").exists()
    job.set("hold", False)
    resumed = greenroom.train([f"resume={job.run_dir}", "cluster=inline"])
    assert resumed["resumed_from_step"] == stopped["steps"] > 0
    assert job.outcome() == references["Plain"]


def test_a_tasks_exception_ends_the_run_with_its_own_error_last(tmp_path):
    result = launch(*gym_words("Counting", fault="raise", fault_at=30), *TINY, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == (
        "error: actor 0: shard 0: step 30: the task's step raised ZeroDivisionError: "
        "the gearbox jammed"
    )
    assert "tasks.py" in result.stderr
    assert summary(tmp_path / "run")["status"] == "error"
    assert (tmp_path / "run" / "report.html").exists()


def test_a_task_that_crashes_every_actor_ends_the_run_with_the_first_failure(tmp_path):
    result = launch(*gym_words("Counting", fault="crash"), *TINY, "faults.retries=1", cwd=tmp_path)
    assert result.returncode == 1
    assert "gave up after 2 failures" in result.stderr.splitlines()[-1]
    assert "The first: actor 0 (process" in result.stderr.splitlines()[-1]


def test_a_stuck_actor_is_replaced_and_a_stuck_evaluator_never_holds_training_up(
    references, tmp_path
):
    job = Job("Plain", tmp_path)
    job.set("hold")
    job.set("hang evaluators")
    words = [
        "actors.count=2",
        "faults.stalled_seconds=4",
        "faults.retries=100",
        f"eval.every={ROUND}",
    ]
    with started(*job.words, *words, cwd=tmp_path) as process:
        wait_for(lambda: len(job.pids("actor")) == 2, process)
        stuck = job.pids("actor")[0]
        job.set(f"hang {stuck}")
        job.set("hold", False)
        wait_for(lambda: job.rounds() == ROUNDS, process)
        assert said(process, f"(process {stuck} on") and said(process, "is stuck")
        job.set("hang evaluators", False)
        assert process.wait() == 0
    scores = metrics(job.run_dir, "eval/return_mean")
    assert [row["step"] for row in scores] == [ROUND, ROUND * ROUNDS]
    assert scores[-1]["eval/skipped_rounds"] == ROUNDS - 2
    assert job.outcome() == references["Plain"]


def test_free_running_does_not_wait_for_a_slow_actor_and_bounds_the_lag(tmp_path):
    job = Job("Plain", tmp_path)
    job.set("hold")
    words = ["actors.count=2", "rollout.free_running=true", "learner.max_lag=2"]
    with started(*job.words, *words, cwd=tmp_path) as process:
        wait_for(lambda: len(job.pids("actor")) == 2, process)
        late = job.pids("actor")[0]
        job.set(f"hang {late}")
        job.go_on(process, 5)
        job.set(f"hang {late}", False)
        job.go_on(process, 3)
        job.set("hold", False)
        assert process.wait() == 0
    rows = metrics(job.run_dir, "lag/max")
    assert max(row["lag/max"] for row in rows) <= 2
    assert rows[-1]["lag/dropped_steps"] == 3 * 8 * rows[-1]["lag/dropped_rollouts"] > 0
    assert rows[-1]["step"] == ROUND * ROUNDS
    dropped = [rows[-1][f"lag/actor_{number}_dropped_rollouts"] for number in (0, 1)]
    assert sum(dropped) == rows[-1]["lag/dropped_rollouts"]
    for row in rows:
        own = [lag for name, lag in row.items() if name.startswith("lag/actor") and "mean" in name]
        assert min(own) <= row["lag/mean"] <= max(own)


def test_with_a_target_training_waits_for_evaluation_and_ends_on_the_earliest_snapshot(tmp_path):
    job = Job("Plain", tmp_path)
    job.set("hang evaluators")
    with started(*job.words, f"eval.every={ROUND}", "eval.target=1", cwd=tmp_path) as process:
        wait_for(lambda: job.rounds() >= 8 and job.pids("evaluator"), process)
        time.sleep(1)
        assert job.rounds() == 8
        job.set("hang evaluators", False)
        assert process.wait() == 0
    result, saved = summary(job.run_dir), load_saved_policy(job.run_dir)
    assert (result["steps"], saved.step, job.rounds()) == (ROUND, ROUND, 1)
    assert saved.snapshot.sha256() == result["weights_sha256"]
