import re

import numpy as np
import pytest

from robots.errors import InputError
from tests.mjcf.building import arm, changed_quadruped, hold, robot_of, stood, walker
from tests.robots.simulated import start

CALM = ["robot.events.push=null", "robot.events.start_pose=null"]


def test_go1s_base_feet_pose_and_gains_come_from_its_file(samples):
    robot = walker(f"robot.model={samples}/models/unitree_go1/scene.xml")
    said = "\n".join(robot.findings)
    assert "robot.base: trunk, 12.7 kg" in said and "robot.feet: FR, FL, RR, RL" in said
    assert "the keyframe home, standing 0.288 m high: [0, 0.9, -1.8," in said
    assert robot.spec.setup["stiffness"] == pytest.approx([9.5 * 12.74 * 0.288] * 12, rel=0.01)
    assert robot.spec.name == "unitree_go1" and robot.sim.model.nmesh == 0
    assert not stood(robot).terminated.any() and robot.sim.foot_contact.all()


def test_the_policy_reads_only_what_a_real_robot_measures():
    features = walker().spec.observations
    (shown,) = (feature.names for feature in features.values() if not feature.privileged)
    assert not [name for name in shown if "linear" in name or "height" in name]
    assert "base_linear_velocity.x" in features["observation.environment_state"].names


@pytest.mark.parametrize(
    "change",
    [
        lambda text: re.sub(r"<keyframe>.*</keyframe>", "", text, flags=re.S),
        lambda text: text.replace("0 0.8 -1.6  0 0.8 -1.6", "0 2.5 -1.6  0 2.5 -1.6", 1),
        lambda text: re.sub(r'<(geom|body) name="\w+"', r"<\1", text),
        lambda text: re.sub(r"<actuator>.*</actuator>", "", text, flags=re.S),
        lambda text: text.replace("<position name", '<motor ctrlrange="-20 20" name'),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    ],
    ids=[
        "no keyframe",
        "a keyframe that begs",
        "no names",
        "no actuators",
        "motors",
        "saved on Windows",
    ],
)
def test_a_quadruped_stands_however_its_file_is_written(change, tmp_path):
    robot = walker(changed_quadruped(tmp_path, change), *CALM)
    step, sim = stood(robot, 50), robot.sim
    assert len(sim.anatomy.feet) == 4 and sim.foot_contact.all() and not step.terminated.any()
    assert sim.base_height == pytest.approx(0.27, abs=0.03)
    assert np.abs(sim.foot_height).max() < 0.01


def test_each_finding_can_be_set():
    robot = walker(
        "robot.feet=[front_*_foot]",
        "robot.pose={front_left_knee:-1.2}",
        "robot.action.stiffness={front_left_hip:7}",
        "robot.action.damping=0.3",
    )
    setup = robot.spec.setup
    assert [foot.geom for foot in robot.sim.anatomy.feet] == ["front_left_foot", "front_right_foot"]
    assert setup["pose"][:3] == [0, 0.8, -1.2] and setup["stiffness"][:2] == [7, 25]
    assert set(setup["damping"]) == {0.3}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("robot.base=torso", "robot.base: the model has no body torso. It has: world, trunk, "),
        ("robot.base=front_left_hip", "has no free joint. The bodies that have one: trunk"),
        ("robot.feet=[paw]", "no geom paw. It has: .*front_left_foot"),
        ("robot.pose=sit", "no keyframe sit. It has: home"),
        ("robot.pose={front_left_knee:-90}", "Angles are in radians"),
        ("robot.action.joints=[knee]", "no actuated joint knee. It has: front_left_hip"),
        ("robot.action.stiffness=soft", "robot.action.stiffness=soft.*auto"),
        ("robot.action.stiffness=0", "position actions need robot.action.stiffness"),
        ("robot.physics.solver=fast", "choose from pgs, cg, newton"),
        ("robot.model=nowhere.xml", "there is no file"),
        ("robot.model=.", "is a folder"),
        ("robot.rewards.slipp={weight:1}", r"slipp: no such term. Did you mean slip\?"),
        ("robot.rewards.gait.lfit=1", "Did you mean robot.rewards.gait.lift"),
        ("robot.rewards.collisions={bodies:[trunk]}", "cannot collide. See robot.collisions"),
        ("robot.observations.sensor={names:[gyro]}", "no sensor gyro. It has: accelerometer"),
        ("robot.commands.velocity.ahead=[1,-1]", "robot.commands.velocity.ahead"),
        ("robot.commands.velocity=null", "robot.commands has no velocity"),
        ("robot.events.randomise={field:mas,range:[1,2]}", "robot.events.randomise: .*mas"),
    ],
)
def test_a_wrong_setting_is_named_with_what_there_is(word, message):
    with pytest.raises(InputError, match=message):
        walker(word)


def test_a_broken_file_and_a_fixed_robot_are_refused(tmp_path):
    with pytest.raises(InputError, match="MuJoCo cannot read"):
        walker(changed_quadruped(tmp_path, lambda text: text[:900]))
    with pytest.raises(InputError, match="freejoint"):
        arm(tmp_path, "robot.collisions=feet")


@pytest.mark.parametrize(
    ("words", "reading", "wanted"),
    [
        (["mode=position", "stiffness=20", "damping=2"], "joint_position", [0.3, 0.3]),
        (["mode=velocity", "damping=2", "scale=1"], "joint_velocity", [0.3, 0.3]),
        (["mode=torque"], "joint_torque", [0.3, 0.3]),
        (["mode=file"], "joint_torque", [0.6, 0.3]),
    ],
)
def test_an_action_means_what_its_mode_says(words, reading, wanted, tmp_path):
    robot = arm(
        tmp_path, *(f"robot.action.{word}" for word in words), f"robot.observations.{reading}={{}}"
    )
    start(robot)
    hold(robot, 2 if reading == "joint_torque" else 60, 0.3)
    assert getattr(robot.sim, reading)[0] == pytest.approx(wanted, abs=0.01)


def test_torques_keep_the_files_limits(tmp_path):
    assert arm(tmp_path, "robot.action.mode=torque").spec.action.high == (2, 1)


def test_the_bare_robot_needs_no_setting():
    robot = robot_of("robot=mujoco")
    assert stood(robot).observation["observation.state"].shape == (2, 24)
