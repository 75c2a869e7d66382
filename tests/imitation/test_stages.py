import pytest
import yaml

import greenroom
from greenroom.checkpoints.loading import load_saved_policy
from greenroom.run.request import new_config
from robots.errors import InputError, RunError
from tests.running import ROOT, launch, metrics, summary, train

RECORD_AND_CLONE = """
defaults:
  - override /robot: gym
  - override /learner: bc
robot: { id: "tests.imitation.homing:Homing-v0" }
stages:
  shown:
    command: record
    robot: ${robot}
    expert: { _target_: tests.imitation.homing.HomingExpert }
    episodes: 40
data: { paths: ["${run_dir}/stages/shown/dataset"] }
"""
TRAIN_RECORD_AND_GO_ON = """
defaults:
  - override /robot: gym
  - override /learner: bc
robot: { id: CartPole-v1 }
stages:
  teacher:
    choose: { exp: cartpole }
    total_steps: 256
    rollout: { steps: 16 }
    eval: { episodes: 0 }
  shown: { command: record, checkpoint: "${run_dir}/stages/teacher", episodes: 2 }
init_from: ${run_dir}/stages/teacher
data: { paths: ["${run_dir}/stages/shown/dataset"] }
total_updates: 5
eval: { episodes: 2 }
"""


def experiment(folder, text):
    (folder / "staged.yaml").write_text(text)
    return f"+exp={folder}/staged.yaml"


@pytest.mark.slow
def test_recording_and_cloning_on_ray_give_the_weights_of_one_process(clone, cloning, tmp_path):
    sizes = [word for word in cloning if not word.startswith(("+exp", "robot", "data"))]
    words = [experiment(tmp_path, RECORD_AND_CLONE), *sizes, "policy.activation=relu"]
    quiet = ["wandb.mode=disabled", "experience.path=null", "actors.count=2", "run_dir=run"]
    done = launch(*words, *quiet, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    assert summary(tmp_path / "run")["weights_sha256"] == summary(clone)["weights_sha256"]


@pytest.mark.slow
def test_a_resume_skips_finished_stages_even_after_the_run_has_moved(tmp_path, monkeypatch):
    def fail(*_):
        raise RunError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr("replay.datasets.writer.write_dataset", fail)
        with pytest.raises(RunError, match="the disk is full"):
            train(tmp_path / "first", experiment(tmp_path, TRAIN_RECORD_AND_GO_ON), "seed=7")
    run = (tmp_path / "first").rename(tmp_path / "moved")
    assert (summary(run)["status"], summary(run)["stage"]) == ("error", "shown")
    teacher = summary(run / "stages/teacher")

    result = greenroom.train([f"resume={run}"])
    assert summary(run / "stages/teacher") == teacher
    assert (result["status"], result["steps"], result["data"]["episodes"]) == ("success", 5, 2)
    assert [row["step"] for row in metrics(run, "eval/return_mean")] == [0, 5]
    assert load_saved_policy(run / "stages/teacher").origin.config["seed"] == 7
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert config["data"]["paths"] == [f"{run}/stages/shown/dataset"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("stages.shown.episode=3", "stages.shown: There is no setting episode. Did you mean"),
        ("stages.teacher.learner.lr=-1", "stages.teacher: learner.lr=-1"),
        ("stages.teacher.robot.id=CartPole-v9", "stages.teacher: robot.id=CartPole-v9"),
        ("stages.teacher.cluster.kind=local", "takes its cluster from the experiment"),
        ("stages.teachr.total_steps=9", "stages.teachr: it needs a robot.* Did you mean teacher"),
        ("stages.shown.command=export", "train, record or classifier"),
        ("stages.teacher=null", "stages.shown: .*teacher is not a folder"),
        ("data.paths=['${run_dir}/stages/typo']", "The stages before it make .*shown/dataset"),
        ("total_updates=null", "total_updates must be given"),
    ],
)
def test_a_bad_config_is_refused_before_any_stage_runs(tmp_path, word, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", experiment(tmp_path, TRAIN_RECORD_AND_GO_ON), word)
    assert not (tmp_path / "run").exists()


def test_the_robots_settings_reach_the_stage_that_records_it():
    config = new_config(["+exp=so101_lift_bc", "robot.camera=true"])
    assert config.stages["demonstrations"]["robot"] == config.robot.to_json()
