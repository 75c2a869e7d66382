import shutil

import pyarrow.parquet as pq
import pytest

import greenroom
from greenroom import cli
from greenroom.config.migrations import migrated
from robots.errors import InputError
from tests.imitation.homing import EXPERT, ROBOT, ROUNDS, record_words
from tests.running import QUIET, metrics, train

JUDGE = "learner.discriminator={hidden:[32,32],batch_size:64,lr:3e-3,gradient_penalty:0.1}"
PPO = ["learner=adversarial_ppo", "learner={minibatch_size:64,gamma:0.5,lr:3e-3}"]
SAC = ["learner=adversarial_sac", "learner={batch_size:32,gamma:0.5,lr:3e-3}"]
SAC += ["replay.tables.transitions={min_steps:64,samples_per_insert:16}"]
LEARNERS = pytest.mark.parametrize("learner", [PPO, SAC], ids=["ppo", "sac"])
STATE_ONLY = "learner.discriminator.state_only=true"


def words(learner, data, steps=256):
    sizes = ["policy.hidden=[32]", f"total_steps={steps}", "eval={every:null,episodes:20}"]
    return [*learner, *ROBOT, *ROUNDS, JUDGE, f"data.paths=[{data}]", *sizes]


def without_column(dataset, folder, column):
    shutil.copytree(dataset, folder)
    for path in folder.glob("data/**/*.parquet"):
        pq.write_table(pq.read_table(path).drop_columns([column]), path)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "more"),
    [
        (PPO, []),
        (PPO, ["learner.discriminator.reward=airl", STATE_ONLY]),
        (PPO, ["learner.discriminator.reward=fairl"]),
        (SAC, ["total_steps=2560", "learner.discriminator.updates=10"]),
    ],
    ids=["gail", "airl on states", "fairl", "sac"],
)
def test_it_learns_the_task_from_demonstrations_alone(learner, more, demonstrations, tmp_path):
    given = [*words(learner, demonstrations, 6400), "rollout.steps=32", *more]
    summary = train(tmp_path / "run", *given)
    # Standing still gets about -8, and the expert about -1.
    assert summary["eval"]["return_mean"] > -3.5


@pytest.mark.slow
@LEARNERS
def test_training_cannot_see_the_tasks_reward(learner, demonstrations, tmp_path):
    """The opposite reward, in the task and in the demonstrations, changes the score alone."""
    opposite, recorded = "robot.kwargs.pay=-1", tmp_path / "opposite"
    assert cli.run(record_words(*ROBOT, EXPERT, opposite, "episodes=40", f"output={recorded}")) == 0
    usual = train(tmp_path / "a", *words(learner, demonstrations))
    other = train(tmp_path / "b", *words(learner, recorded), opposite)

    assert other["weights_sha256"] == usual["weights_sha256"]
    assert other["eval"]["return_mean"] == -usual["eval"]["return_mean"] > 0
    assert other["data"]["return_mean"] == -usual["data"]["return_mean"]
    rejudged = train(
        tmp_path / "c", *words(learner, recorded), "learner.discriminator.reward=fairl"
    )
    assert rejudged["weights_sha256"] != usual["weights_sha256"]


@pytest.mark.slow
@LEARNERS
def test_states_alone_are_enough(learner, demonstrations, tmp_path):
    whole = train(tmp_path / "a", *words(learner, demonstrations), STATE_ONLY)
    blind = train(tmp_path / "b", *words(learner, demonstrations), STATE_ONLY, "data.actions=false")
    assert blind["weights_sha256"] == whole["weights_sha256"]

    states = without_column(demonstrations, tmp_path / "states", "action")
    bare = train(tmp_path / "e", *words(learner, states), STATE_ONLY, "data.actions=false")
    assert (bare["status"], bare["data"]["episodes"]) == ("success", 40)
    with pytest.raises(InputError, match=r"no action column.*data\.actions"):
        train(tmp_path / "c", *words(learner, states), STATE_ONLY)
    with pytest.raises(InputError, match="reads the demonstrations' actions"):
        train(tmp_path / "d", *words(learner, states), "data.actions=false")


@LEARNERS
def test_a_resume_gives_the_same_weights(learner, demonstrations, tmp_path):
    saving = "checkpoint={every:128,keep:9}"
    whole = train(tmp_path / "run", *words(learner, demonstrations, 320), saving)
    assert metrics(tmp_path / "run", "learner/discriminator_loss")[0]["step"] <= 128
    first = min((tmp_path / "run/checkpoints").glob("step_*"))
    resumed = greenroom.train([f"resume={first}"])
    assert resumed["resumed_from_step"] < resumed["steps"]
    assert resumed["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["robot.id=Pendulum-v1"], "observation.state has the shape [2]"),
        (["data.paths=[]"], "needs demonstrations"),
        (["learner.discriminator.reward=wgan"], "'gail', 'airl', 'fairl' or"),
        (["learner.discriminator.observations=[observation.gaol]"], "observation.goal"),
    ],
)
def test_bad_input_is_refused_before_training(more, cause, demonstrations, tmp_path, capsys):
    place = [*QUIET, "cluster=inline", f"run_dir={tmp_path / 'run'}"]
    assert cli.run([*place, *words(PPO, demonstrations), *more]) == 2
    assert cause in capsys.readouterr().err
    assert not metrics(tmp_path / "run")


def test_a_released_run_keeps_its_reward_and_has_no_bounds_loss():
    learner = {
        "_target_": "learner.adversarial.AdversarialPPO",
        "discriminator": {"reward": "fairl"},
    }
    stored = {"learner": learner, "stages": {"first": {"learner": learner}}}
    then = learner | {"bounds_weight": 0, "discriminator": {"reward": "fairl_original"}}
    assert migrated(stored, 1) == {"learner": then, "stages": {"first": {"learner": then}}}
    assert migrated(stored, 2) == stored
