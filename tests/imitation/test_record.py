import subprocess
import sys

import numpy as np
import pytest

import greenroom
from greenroom import cli
from replay.datasets.reader import open_dataset
from robots.spec import STATE
from tests.datasets.tiny import assert_same
from tests.imitation.homing import EXPERT, GOAL, LENGTH, ROBOT, record_words
from tests.running import ROOT, kill_tree, started, summary, wait_for


def episodes(folder):
    dataset = open_dataset(folder)
    return [dataset.episode(number) for number in range(dataset.episode_count)]


def recorded(folder, *words):
    assert cli.run(record_words(f"run_dir={folder}", *words)) == 0
    return episodes(folder / "dataset")


def test_a_dataset_holds_what_the_expert_saw_and_did(demonstrations):
    found = episodes(demonstrations)
    for episode in found:
        position, goal = episode.observations[STATE], episode.observations[GOAL]
        np.testing.assert_allclose(episode.actions, np.clip(goal - position, -1, 1))
        following = np.vstack([position[1:], episode.final_observation[STATE]])
        np.testing.assert_allclose(following, position + episode.actions / 2, atol=1e-6)
    data = summary(f"{demonstrations}.recording")["data"]
    assert (data["episodes"], data["frames"], data["success_rate"]) == (40, 40 * LENGTH, 1)
    assert data["return_mean"] == pytest.approx(np.mean([e.rewards.sum() for e in found]))


@pytest.mark.slow
def test_a_killed_recording_goes_on_to_the_same_episodes(demonstrations, tmp_path, capsys):
    gate, run = tmp_path / "gate", tmp_path / "run"
    gate.touch()
    words = [*ROBOT, f"robot.kwargs.gate={gate}", EXPERT, "episodes=6", f"run_dir={run}"]
    with started(*record_words(*words), cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}) as process:
        wait_for(lambda: len(list(run.glob("journal/*.safetensors"))) == 3, process)
        kill_tree(process.pid)
    gate.unlink()
    assert not (run / "dataset").exists()

    assert cli.run(record_words(*words, "seed=1")) == 2
    assert "a recording with seed=0" in capsys.readouterr().err
    assert cli.run(["record", f"resume={run}"]) == 0
    assert "3 of 6 episodes to go" in capsys.readouterr().err
    for found, wanted in zip(episodes(run / "dataset"), episodes(demonstrations)[:6], strict=True):
        assert_same(found, wanted)
    assert cli.run(record_words(*words)) == 0
    assert "already recorded" in capsys.readouterr().err


def test_noise_makes_failures_and_only_successes_leaves_them_out(tmp_path):
    words = [*ROBOT, EXPERT, "episodes=12", "noise=0.3"]
    shaky = recorded(tmp_path / "all", *words)
    errors = [
        e.actions - np.clip(e.observations[GOAL] - e.observations[STATE], -1, 1) for e in shaky
    ]
    assert np.std(errors) == pytest.approx(0.3, rel=0.2)
    assert not all(episode.success for episode in shaky)
    kept = recorded(tmp_path / "good", *words, "only_successes=true")
    assert [episode.success for episode in kept] == [True] * 12


def test_a_checkpoint_is_recorded_on_its_own_robot_at_every_task(clone, tmp_path):
    tasks = ["tasks.train=[{id:east,params:{goal:[1,0]}}]", "tasks.test=[{id:any}]"]
    found = recorded(tmp_path / "run", f"checkpoint={clone}", "episodes=2", *tasks)
    assert [episode.task.id for episode in found] == ["east", "any"] * 2
    assert found[2].observations[GOAL][0].tolist() == [1, 0]
    first = {key: value[0] for key, value in found[0].observations.items()}
    np.testing.assert_allclose(found[0].actions[0], greenroom.load_policy(clone).act(first))


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (ROBOT, 2, "one of checkpoint=RUN and expert=NAME"),
        ([EXPERT], 2, "robot=NAME"),
        ([*ROBOT, EXPERT, "episode=3"], 2, "Did you mean episodes"),
        ([*ROBOT, EXPERT, f"output={ROOT}/tests"], 2, "never overwritten"),
        ([*ROBOT, "expert=so101_lift"], 2, "LiftExpert cannot drive Homing"),
        ([*ROBOT, EXPERT, "noise=99", "only_successes=true", "attempts=1"], 1, "none of attempts"),
    ],
)
def test_what_cannot_be_recorded_says_why(tmp_path, capsys, words, status, message):
    assert cli.run(record_words(f"run_dir={tmp_path}/run", *words)) == status
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_scripted_expert_is_recorded_without_torch(tmp_path):
    words = record_words(
        "robot=so101_lift", "expert=so101_lift", "episodes=1", f"run_dir={tmp_path}"
    )
    script = f"import sys, greenroom.cli as c; c.run({words}); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
    assert summary(tmp_path)["data"]["success_rate"] == 1
