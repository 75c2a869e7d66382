"""Tasks with every kind of space, from training to the saved policy."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.vector import SyncVectorEnv

import greenroom
from greenroom import cli
from policies.network_settings import NETWORK_POLICY
from policies.policy import build_policy
from robots.errors import InputError
from robots.gym import GymRobot
from robots.recipe import Recipe
from tests.running import QUIET, launch, metrics, train
from tests.spaces.quizzes import LENGTH, QUIZZES

SMALL = ["rollout.envs=16", "rollout.steps=16", "eval.video=false", "eval.episodes=16"]
PPO = [*SMALL, "total_steps=5120", "learner.minibatch_size=64", "learner.lr=3e-3"]
SAC = [*SMALL, "learner=sac", "total_steps=1536", "policy.hidden=[32]", "learner.lr=3e-3"]
ONE_ROUND = [*SMALL, "total_steps=256", "learner.minibatch_size=64"]


def quiz(name):
    return ["robot=gym", f"robot.id=tests.spaces.quizzes:quiz_{name}-v0"]


def played(policy, name, **options):
    """The return of one episode, with the task's own observations and actions."""
    environment, total = gymnasium.make(f"quiz_{name}-v0", disable_env_checker=True), 0
    observation, _ = environment.reset(seed=1)
    for _ in range(LENGTH):
        observation, reward, *_ = environment.step(policy.act(observation, **options))
        total += reward
    return total


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        *[(name, PPO) for name in ("clashing_keys", "board", "floor", "any_size", "switches")],
        *[(name, SAC) for name in ("whole", "held")],
        ("arm_and_grip", PPO),
    ],
)
def test_it_is_learned_and_played_in_the_tasks_own_terms(tmp_path, name, learner):
    train(tmp_path, *quiz(name), *learner)
    assert metrics(tmp_path, "eval/return_mean")[-1]["eval/return_mean"] == LENGTH
    assert played(greenroom.load_policy(tmp_path), name, native=True) == LENGTH


@pytest.mark.parametrize("name", ["float_picture", "stack", "grey", "planes", "scan"])
def test_pictures_are_convolved(tmp_path, name):
    train(tmp_path, *quiz(name), *ONE_ROUND, "policy=cnn")
    policy = greenroom.load_policy(tmp_path)
    assert all(policy.spec.observations[key].is_image for key in policy.inputs)
    assert played(policy, name) == LENGTH


def test_a_recording_of_choices_from_below_zero_is_cloned(tmp_path):
    name, data = "from_minus_two", tmp_path / "data"
    train(tmp_path / "expert", *quiz(name), *PPO)
    words = [f"checkpoint={tmp_path / 'expert'}", f"output={data}", "episodes=12", *QUIET[1:]]
    assert cli.run(["record", *words, f"run_dir={tmp_path / 'recording'}"]) == 0
    cloning = ["learner=bc", f"data.paths=[{data}]", "total_updates=150", "learner.lr=1e-2"]
    train(tmp_path / "clone", *cloning, "eval=none")  # with no robot, so the data says it all
    policy = greenroom.load_policy(tmp_path / "clone")
    assert played(policy, name) == LENGTH
    vector = SyncVectorEnv([QUIZZES[name]] * 3)
    assert vector.step(policy.act(vector.reset(seed=0)[0], native=True))[1].tolist() == [1, 1, 1]
    assert policy.act({"observation.state": [0, 1, 0]}).tolist() == [-1]
    with pytest.raises(InputError, match=r"not in the task's space, Discrete\(3\)"):
        policy.act(np.zeros((2, 2)))


def test_an_exported_policy_rounds_whole_actions():
    from policies.export import to_onnx

    spec = GymRobot(1, "quiz_arm_and_grip-v0").spec
    model, _ = to_onnx(build_policy(Recipe(NETWORK_POLICY, {}), spec).snapshot(0))
    states = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
    (actions,) = onnxruntime.InferenceSession(model).run(None, {"observation.state": states})
    assert set(actions[:, 1]) == {0, 1}
    assert len(set(actions[:, 0])) > 2


def test_returns_are_the_tasks_own_beneath_a_normaliser(tmp_path, caplog):
    train(tmp_path, *quiz("normalised"), *ONE_ROUND)
    assert metrics(tmp_path, "eval/return_mean")[-1]["eval/return_mean"] == LENGTH
    for wrapper in ("NormalizeReward", "NormalizeObservation"):
        assert f"{wrapper}, whose statistics are not saved" in caplog.text


@pytest.mark.parametrize(("name", "warns"), [("unseeded", True), ("board", False)])
def test_a_task_that_draws_from_the_global_generator_is_named(tmp_path, caplog, name, warns):
    train(tmp_path, *quiz(name), *ONE_ROUND)
    assert ("does not repeat" in caplog.text, "from np.random," in caplog.text) == (warns, warns)


def test_pusht_runs_at_its_control_rate():
    assert GymRobot(1, "gym_pusht:gym_pusht/PushT-v0").spec.fps == 10


@pytest.mark.slow
def test_dm_control_trains_through_shimmy_with_a_video(tmp_path, monkeypatch):
    monkeypatch.delenv("MUJOCO_GL", raising=False)
    task = ["robot.id=shimmy:dm_control/cartpole-swingup-v0", "robot.max_episode_steps=20"]
    words = [*QUIET, "cluster=inline", "robot=gym", *task, *ONE_ROUND, "eval.video=true"]
    result = launch(*words, cwd=tmp_path)  # dm_control chooses its backend once in a process
    assert result.returncode == 0, result.stderr
    assert list(tmp_path.rglob("*.mp4"))
