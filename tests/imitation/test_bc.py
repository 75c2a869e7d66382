import shutil
from dataclasses import replace

import pytest

import greenroom
from greenroom.checkpoints.loading import load_snapshot
from greenroom.coordinator.learning import Pacing
from greenroom.planning.plans import make_plans
from greenroom.run.request import new_config
from replay.datasets.reader import open_dataset
from replay.datasets.writer import write_dataset
from replay.table import Draw
from robots.errors import InputError
from robots.spec import STATE
from tests.datasets import tiny
from tests.imitation.homing import GOAL, LENGTH, ROBOT
from tests.running import metrics, summary, train
from tests.tasks import gym_words


def steps(run, name):
    return [row["step"] for row in metrics(run, name)]


def test_a_clone_does_what_its_expert_did(clone):
    result = summary(clone)
    assert result["eval"]["success_rate"] >= 0.9
    assert (result["data"]["episodes"], result["data"]["frames"]) == (40, 40 * LENGTH)
    assert result["data"]["validation_episodes"] == 4
    assert metrics(clone, "learner/validation_loss")[-1]["learner/validation_loss"] < 0.01


def test_the_budget_and_every_interval_are_kept_to_the_update(clone):
    assert (summary(clone)["steps"], summary(clone)["unit"]) == (230, "updates")
    assert steps(clone, "eval/return_mean") == [70, 140, 210, 230]
    assert steps(clone, "learner/validation_loss") == [50, 100, 150, 200, 230]
    assert sorted(int(path.name[5:]) for path in (clone / "checkpoints").glob("step_*")) == [
        130,
        230,
    ]


def test_neither_a_resume_nor_other_intervals_change_a_weight(clone, tmp_path):
    run = shutil.copytree(clone, tmp_path / "run")
    first = min((run / "checkpoints").glob("step_*"))
    result = greenroom.train([f"resume={first}", "eval.every=37", "checkpoint.every=null"])
    assert result["resumed_from_step"] == 130
    assert result["weights_sha256"] == summary(clone)["weights_sha256"]


def test_cameras_history_and_chunks_train_with_no_robot_and_changed_data_stops_a_resume(tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    write_dataset(data, tiny.FILMED, tiny.episodes(tiny.FILMED))
    words = ["+exp=bc", f"data.paths=[{data}]", "data.validation_share=0.3", "total_updates=3"]
    policy = "policy={history:2,chunk:3,hidden:[8]}"
    learner = "learner={batch_size:4,lr:1e-30,validation_every:1,validation_steps:6}"
    assert "eval" not in train(run, *words, policy, learner)
    assert load_snapshot(run).inputs == (tiny.CAMERA, STATE)
    # Nothing is learned at that rate, so only other samples could change a loss.
    rows = metrics(run, "learner/validation_loss")
    assert len({row["learner/loss"] for row in rows}) == 3
    assert len({row["learner/validation_loss"] for row in rows}) == 1

    shutil.rmtree(data)
    write_dataset(data, tiny.FILMED, tiny.episodes(tiny.FILMED)[:2])
    with pytest.raises(InputError, match=f"{data} has changed since this run began"):
        greenroom.train([f"resume={run}", "total_updates=5"])


def test_a_round_holds_no_more_pictures_than_fit_in_its_bytes(tmp_path):
    write_dataset(tmp_path / "data", tiny.FILMED, tiny.episodes(tiny.FILMED))
    config = new_config(["+exp=bc", f"data.paths=[{tmp_path}/data]", "replay.round_bytes=100000"])
    draws = {"demonstrations": Draw(8, history=2), "validation": Draw(999, history=2, every=50)}
    pacing = Pacing(config, make_plans(config, None), draws)
    step = 2 * (16 * 24 * 3 + 8) + 8
    assert pacing.offline_round(0)[0] == range(100000 // (8 * step))
    assert pacing.draws["validation"].size == 100000 // step


def test_the_policy_is_shown_only_what_the_data_has(demonstrations, tmp_path):
    whole = open_dataset(demonstrations)
    blind = replace(whole.spec, observations={STATE: whole.spec.observations[STATE]})
    write_dataset(tmp_path / "blind", blind, map(whole.episode, range(3)))
    words = ["+exp=bc", *ROBOT, f"data.paths=[{tmp_path}/blind]"]
    shown = make_plans(new_config(words), None).learner.spec.observations
    assert {key: f.privileged for key, f in shown.items()} == {STATE: False, GOAL: True}
    with pytest.raises(InputError, match=f"reads {GOAL}, and the demonstrations offer only"):
        make_plans(new_config([*words, f"policy.observations=[{GOAL}]"]), None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["data.paths=[]"], "needs demonstrations"),
        (["data.paths=[lerobot/pusht]"], "write hf://lerobot/pusht"),
        (["data.camera=[]"], "Did you mean data.cameras"),
        (["total_updates=null"], "total_updates must be given"),
        (gym_words("Counting"), "Counting"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(demonstrations, tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", "+exp=bc", f"data.paths=[{demonstrations}]", *words)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "counts"), [("gr1_pick_place_v20", (5, 2096)), ("g1_arms_v21", (100, 35965))]
)
def test_real_datasets_train_as_they_are(samples, tmp_path, name, counts):
    data = [f"data.paths=[{samples}/datasets/{name}]", "data.cameras=[]"]
    sizes = ["policy.hidden=[64]", "learner.batch_size=64", "replay.updates_per_round=20"]
    result = train(tmp_path / "run", "+exp=bc", *data, *sizes, "total_updates=120")
    assert (result["data"]["episodes"], result["data"]["frames"]) == counts
    losses = [row["learner/loss"] for row in metrics(tmp_path / "run", "learner/loss")]
    assert losses[-1] < losses[0] / 2
