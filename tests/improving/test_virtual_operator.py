"""The scripted operator at the virtual arm."""

import json

import numpy as np
import pytest

from greenroom.attach.settings import read_settings
from greenroom.config.compose import robot_section
from replay.datasets.reader import open_folder
from robots.hardware.teleop import Teleoperator
from robots.recipe import Recipe
from robots.so101.lift import Lift
from robots.spec import ENVIRONMENT_STATE, STATE
from robots.task import DEFAULT_TASK
from robots.virtual_arm.shared import SPEC_FILE, board
from tests.imitation.homing import record_words
from tests.running import launch, summary


@pytest.fixture
def table(tmp_path):
    """A board on which nothing moves, and the operator in front of it."""
    twin = Recipe.from_json(robot_section("so101_lift")).build(Lift, 1)
    seen, shared = twin.reset(np.array([0]), [0], [DEFAULT_TASK]), board(tmp_path, create=True)
    shared["readings"], shared["environment"][:14] = seen[STATE][0], seen[ENVIRONMENT_STATE][0]
    (tmp_path / SPEC_FILE).write_text(json.dumps(twin.spec.to_json()))
    words = ["teleop=scripted", f"teleop.folder={tmp_path}", "teleop.operator.patience=3"]
    settings = read_settings(["robot=so101_real", *words])
    operator = Teleoperator(settings.teleop, settings.robot)
    operator.connect()
    return shared, operator


def engagement(operator, periods):
    return [(operator.poll(), operator.engaged)[1] for _ in range(periods)]


def test_it_takes_over_from_a_stall_and_lets_go_for_the_next_episode(table):
    shared, operator = table
    assert engagement(operator, 5) == [False] * 3 + [True] * 2
    shared["asked"] = 1
    assert not any(engagement(operator, 5))  # the props have yet to be laid out
    shared["laid"] = 1
    assert engagement(operator, 3) == [False, False, True]


def test_it_keeps_its_hands_off_once_it_is_sent_away(table):
    shared, operator = table
    assert engagement(operator, 5)[-1]
    shared["unaided"] = True
    assert not any(engagement(operator, 9))


@pytest.mark.slow
def test_it_records_demonstrations_that_lift_the_cube(tmp_path):
    arm = "virtual_arm=[scene=so101_lift_camera,robot=so101_virtual_lift,teleop=scripted]"
    done = launch(*record_words(arm, "episodes=3", "output=demos"), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert summary(tmp_path / "demos.recording")["data"]["success_rate"] > 0
    episodes = list(open_folder(tmp_path / "demos").with_cameras(None).episodes())
    assert len(episodes) == 3 and all(episode.interventions.all() for episode in episodes)
    assert episodes[0].observations["observation.images.wrist"].shape[1:] == (32, 32, 3)
