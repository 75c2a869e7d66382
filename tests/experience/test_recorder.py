import fcntl
import json
import math
import os
import shutil
import socket
from contextlib import contextmanager

import numpy as np
import pytest
from msgspec.structs import replace

from greenroom.experience.ending import close_abandoned
from greenroom.experience.hints import hints
from greenroom.experience.history import History
from greenroom.experience.ledger import Ledger
from greenroom.experience.records import DatasetRef, RecordedScore


@contextmanager
def alive(run_dir):
    with (run_dir / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def hints_for(lab, caplog, name, **setup):
    caplog.clear()
    lab.submit(name, **setup)
    return caplog.messages


def test_a_record_holds_what_the_run_tried_and_what_came_of_it(lab):
    read, left = DatasetRef("/data/demos", "f1"), DatasetRef("/data/rehearsal", "f2")
    recorder = lab.submit("a", lr=0.5, datasets=[read], parent="elder")
    scores = {"return_mean": np.float32(2.5), "success_rate": math.nan}
    recorder.ended(
        {
            "status": "success",
            "steps": 100,
            "eval": scores | {"tasks": {"first": scores}},
            "checkpoint": "/saved/step_100",
            "datasets": [{"path": left.path, "fingerprint": left.fingerprint}],
        }
    )
    assert lab.lines() == [("a", "submitted"), ("a", "success")]
    (run,) = lab.history().ended()
    assert (run.robot, run.policy, run.algorithm) == ("arm", "policies.Mlp", "learner.PPO")
    assert (run.tasks, run.settings, run.parent) == (("first",), {"learner.lr": 0.5}, "elder")
    assert (run.datasets, run.datasets_left) == ((read,), (left,))
    assert run.score == run.task_scores["first"] == RecordedScore(2.5, None)
    assert run.checkpoint == "/saved/step_100"
    assert run.robot_spec() == lab.spec()


def test_a_killed_run_is_closed_once_and_a_live_one_is_left(lab):
    lab.submit("live")
    with alive(lab.folder / "live"):
        lab.submit("dead", metrics=[{"step": 640, "train/return_mean": 1}])
        (lab.folder / "dead/checkpoints/step_0512").mkdir(parents=True)
        lab.finish("next")
        lab.finish("last")
    assert [line for line in lab.lines() if line[1] == "killed"] == [("dead", "killed")]
    dead = lab.history().runs["dead"]
    assert "Killed at step 640" in dead.lesson
    assert dead.checkpoint.endswith("step_0512")


def test_a_run_that_ends_while_it_is_being_closed_keeps_its_own_ending(lab):
    recorder = lab.submit("a")
    ledger = Ledger(lab.path)
    closed = close_abandoned(ledger.read().runs.values())
    recorder.ended({"status": "success"})
    ledger.append_unless_overtaken(closed)
    assert [run.status for run in closed] == ["killed"]
    assert lab.lines() == [("a", "submitted"), ("a", "success")]


def test_a_run_that_wrote_its_summary_but_not_its_record_is_closed_from_the_summary(lab):
    lab.submit("a")
    summary = {"run_id": "a", "status": "success", "eval": {"return_mean": 3}}
    (lab.folder / "a/summary.json").write_text(json.dumps(summary))
    lab.submit("b")
    run = lab.history().runs["a"]
    assert (run.status, run.score.return_mean) == ("success", 3)


def test_another_hosts_run_is_closed_only_when_its_folder_is_in_sight_and_long_quiet(
    lab, monkeypatch
):
    for name in ("recent", "unseen", "quiet"):
        with monkeypatch.context() as patch:
            patch.setattr(socket, "gethostname", lambda name=name: name)
            lab.submit(name)
    shutil.rmtree(lab.folder / "unseen")
    for file in (lab.folder / "quiet").iterdir():
        os.utime(file, (0, 0))
    lab.submit("here")
    assert [run.run_id for run in lab.history().ended()] == ["quiet"]


def test_a_resumed_run_stays_one_run_with_its_parent_and_settings(lab):
    lab.submit("a", lr=0.5, parent="elder")
    with alive(lab.folder / "a"):
        lab.finish("a")
    assert [status for _, status in lab.lines()] == ["submitted", "killed", "submitted", "success"]
    (run,) = lab.history().ended()
    assert (run.parent, run.settings) == ("elder", {"learner.lr": 0.5})


def test_hints_are_the_best_score_and_the_nearest_lessons_without_repeats(lab, caplog):
    lab.finish("best", score=9, lr=0.01)
    lab.finish("same-rate", "error", None, "Out of memory.", lr=0.5)
    for number in range(5):
        lab.finish(f"short-{number}", "failed", number)
    lab.finish("stopped", "stopped")
    lab.finish("other-robot", "error", 99, "Out of wheels.", lr=0.5, robot="cart")
    best, nearest, newest = hints_for(lab, caplog, "new", lr=0.5)
    assert best == "Hint: Best so far: best (return 9.00) with learner.lr=0.01."
    assert "same-rate (error) with learner.lr=0.5." in nearest and "Out of memory" in nearest
    assert "short-4" in newest


def test_a_hint_from_another_algorithm_names_it_and_not_each_of_its_settings(lab):
    lab.finish("clone", lr=0.5)
    history = lab.history()
    (run,) = history.ended()
    settings = {"learner._target_": "BC", "learner.loss": "mse", "replay.tables": {}, "seed": 3}
    history.add(replace(run, algorithm="BC", settings=settings))
    (hint,) = hints(history, replace(run, run_id="new"))
    assert hint.endswith("with learner._target_=BC seed=3.")


@pytest.mark.parametrize("name", ["reach", "rates/4", "clone/stages/teacher"])
def test_a_run_is_named_after_its_sweep_or_experiment_and_is_found_by_that(lab, name):
    (lab.folder / name).mkdir(parents=True)
    lab.finish(name)
    (run,) = lab.history().ended()
    assert run.name == name
    history = History()
    history.add(replace(run, run_id="abc"))
    assert history.find(name).run_id == "abc"


def test_no_hint_comes_from_a_run_that_is_going_on(lab, caplog):
    lab.finish("a", "failed")
    lab.submit("a")
    with alive(lab.folder / "a"):
        assert hints_for(lab, caplog, "b") == []


def test_the_same_data_makes_another_robots_lesson_relevant(lab, caplog):
    lab.finish("a", "error", error="A video is cut.", robot="cart", datasets=[DatasetRef("x", "f")])
    (hint,) = hints_for(lab, caplog, "b", datasets=[DatasetRef("moved", "f")])
    assert "A video is cut" in hint
