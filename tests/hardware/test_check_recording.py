"""`check dataset= output=`, on recordings of an arm whose stiffness is known."""

import json
from dataclasses import replace

import numpy as np
import pytest

from greenroom import cli
from replay.datasets.writer import write_dataset
from replay.episode import Episode
from robots.so101.hull import hull_points
from robots.so101.kinematics import HOME, LIMITS, NAMES
from robots.so101.servo import Servo
from robots.so101.single_arm import SingleArm
from robots.spec import STATE, Feature, RobotSpec
from tests.hardware.recordings import RANGES, SPEC, calibration, lerobot_bus, read, saved

FRAMES, STIFFNESS = 90, 9.3


def swing(stiffness=STIFFNESS):
    """Goals and readings, each `[T, 6]` in degrees."""
    goals = HOME + np.outer(np.sin(np.arange(FRAMES) / 12), [40, 20, -20, 30, 40, 10])
    arm, readings = SingleArm(HOME, Servo(stiffness), in_free_space=True), []
    arm.power(np.ones(6))
    for frame, goal in enumerate(goals):
        arm.advance_to(frame / 30)
        readings.append(arm.positions)
        arm.aim(goal)
    return goals, np.array(readings)


def normalized(degrees):
    ticks = np.round(degrees * 4095 / 360 + np.mean(RANGES, axis=1)).astype(int)
    values = read(lerobot_bus(calibration(["elbow_flex"]), "normalized"), ticks)
    return np.hstack([values[:, :5], degrees[:, 5:]])


@pytest.fixture
def report(tmp_path):
    def run(goals, readings, *words, spec=SPEC, status=0):
        episode = Episode("0", {STATE: np.float32(readings)}, np.float32(goals))
        write_dataset(tmp_path / "demos", spec, [episode])
        output = tmp_path / "report.json"
        assert cli.run(["check", f"dataset={tmp_path}/demos", f"output={output}", *words]) == status
        return json.loads(output.read_text())

    return run


def test_a_healthy_recording_passes_and_gives_its_arms_stiffness(report):
    written = report(*swing())
    figures = written["recording"]
    assert (written["format_version"], written["errors"]) == (1, [])
    assert (figures["freezes"], figures["clipped_share"], figures["workspace_share"]) == (0, 0, 0)
    assert figures["stiffness"] == STIFFNESS and figures["twin_error"] < 0.05
    assert any("replayed as degrees" in warning for warning in written["warnings"])


def test_a_normalized_one_goes_through_the_calibration(report, tmp_path):
    saved(calibration(["elbow_flex"]), tmp_path / "mine.json")
    arm = ["robot.id=mine", f"robot.calibration_dir={tmp_path}", "units=normalized"]
    figures = report(*map(normalized, swing()), *arm)["recording"]
    assert (figures["units"], figures["stiffness"]) == ("normalized", STIFFNESS)
    assert figures["twin_error"] < 0.1


def test_goals_past_a_limit_and_a_blocked_joint_are_counted(report):
    goals, readings = swing()
    goals[:, 0], readings[:, 0] = 15.0 * (np.arange(FRAMES) >= 60), 0
    written = report(goals, readings, "robot.motors.shoulder_pan.high=10")
    assert written["recording"]["clipped_share"] == pytest.approx(1 / 3)
    assert written["recording"]["freezes"] >= 1
    assert any("shoulder_pan" in warning for warning in written["warnings"])


def test_two_arms_are_fitted_each_by_itself(report, capsys):
    joints = Feature((12,), names=tuple(f"{s}_{n}" for s in ("left", "right") for n in NAMES))
    both = [np.hstack(pair) for pair in zip(swing(6.3), swing(18.2), strict=True)]
    report(*both, "robot=bi_so101", spec=RobotSpec("bi_so_follower", {STATE: joints}, joints, 30))
    printed = capsys.readouterr().out
    assert "left arm best with robot.servo_stiffness=6.3" in printed
    assert "right arm best with robot.servo_stiffness=18.2" in printed


def test_another_robots_recording_is_an_error_in_the_report(report):
    written = report(*swing(), spec=replace(SPEC, name="koch_follower"), status=2)
    assert written["recording"] is None and "Give robot=NAME" in written["errors"][0]


def test_a_report_replaces_a_report_and_nothing_else(tmp_path):
    words = ["check", "robot=so101_real", f"output={tmp_path / 'report.json'}"]
    assert cli.run(words) == cli.run(words) == 0
    file = saved(calibration(), tmp_path / "mine.json")
    assert cli.run([*words, f"output={file}"]) == 2
    assert json.loads(file.read_text()) == calibration()


def test_zero_offsets_apply_to_what_attach_recorded(report):
    goals, readings = (np.add(values, [0, 9, 0, 0, 0, 0]) for values in swing())
    ours = replace(SPEC, action=LIMITS.action())
    offset = "robot.motors.shoulder_lift.zero_offset=9"
    lowest = report(goals, readings, offset, spec=ours)["recording"]["lowest_point"]
    assert lowest == pytest.approx(hull_points(swing()[1])[..., 2].min(), abs=1e-4)
