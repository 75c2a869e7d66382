"""Whole runs that clients feed, and the robot that only declares their spec."""

import json
import re
import subprocess
import sys

import gymnasium
import pytest

from robots.errors import InputError
from robots.remote import RemoteRobot
from tests.link.rig import start_client

KEY = "correct-horse-battery"


def train_with_client(folder, env, *overrides):
    """The run's metrics and summary, and the steps that the client made."""
    command = [sys.executable, "-m", "launch", f"run_dir={folder}", "link.port=0", *overrides]
    with subprocess.Popen(
        [*command, "experience.path=null"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        output, client = "", None
        for line in run.stdout:
            output += line
            if printed := re.search(r"-m greenroom_link \S+ (\S+)", line):
                client = start_client(env, printed[1], seed=0)
    assert run.returncode == 0, output
    assert KEY not in output
    metrics = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return metrics, json.loads((folder / "summary.json").read_text()), client.result(60)


@pytest.mark.slow
def test_a_run_on_ray_learns_from_a_client_alone_and_stores_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("GREENROOM_LINK_KEY", KEY)
    folder, env = tmp_path / "run", gymnasium.make_vec("Pendulum-v1", 16, "sync")
    overrides = "+exp=link_pendulum", "total_steps=40_000", "eval.every=null", "eval.episodes=16"
    metrics, summary, made = train_with_client(folder, env, *overrides)
    assert summary["eval"]["return_mean"] > -700  # doing nothing scores about -1,200
    assert summary["steps"] <= made <= summary["steps"] + 2048 + 16  # paced: at most a round over
    assert {line["link/dropped_steps"] for line in metrics if "link/dropped_steps" in line} == {0}
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert any(path.suffix == ".wandb" for path in files)
    assert not [path for path in files if KEY.encode() in path.read_bytes()]


@pytest.mark.slow
def test_a_client_adds_to_simulated_actors(tmp_path):
    env = gymnasium.make_vec("Pendulum-v1", 3, "sync")
    overrides = "+exp=pendulum", "cluster=inline", "total_steps=20_000", "eval=none"
    metrics, _, _ = train_with_client(tmp_path / "run", env, *overrides, "wandb.mode=disabled")
    rounds = [line for line in metrics if "link/envs" in line]
    assert rounds[-1]["link/envs"] == 3
    assert rounds[-1]["step"] > 2048 * len(rounds)


def test_a_remote_robot_can_be_declared_by_sizes():
    sizes = {"states": {"obs": 3, "force": 6}, "images": {"top": [48, 64, 3]}}
    spec = RemoteRobot(1, action_low=[-2], action_high=[2], **sizes).spec
    assert {key: feature.shape for key, feature in spec.observations.items()} == {
        "observation.state": (3,),
        "observation.force": (6,),
        "observation.images.top": (48, 64, 3),
    }
    assert spec.action == RemoteRobot(1, id="Pendulum-v1").spec.action


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "either robot.id"),
        ({"id": "Pendulum-v1", "states": {"obs": 3}}, "either robot.id"),
        ({"action_choices": [2]}, "nothing to see"),
        ({"states": {"obs": 3}, "action_low": [1], "action_high": [0]}, "low below high"),
        ({"images": {"top": [4, 4]}, "action_choices": [2]}, "robot.images.top"),
    ],
)
def test_an_unclear_declaration_names_the_setting(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        RemoteRobot(1, **settings)
