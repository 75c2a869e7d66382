"""robot=bi_so101, through LeRobot's driver for a pair."""

import shutil

import numpy as np

from robots.hardware.so101 import hull_points
from robots.spec import STATE
from tests.hardware.rig import Rig


def pair(make_arm, tmp_path, key, names):
    """Two virtual arms, and the words that name them under `key`."""
    arms = dict(zip(("left", "right"), map(make_arm, names), strict=True))
    words = [f"{key}.id={key}", f"{key}.calibration_dir={tmp_path}"]
    for side, arm in arms.items():
        shutil.copy(arm.folder / "virtual.json", tmp_path / f"{key}_{side}.json")
        section = "robot.options" if key == "robot" else key
        words.append(f"{section}.{side}_arm_config.port={arm.folder / 'port'}")
    return arms, words


def test_each_arm_is_kept_off_the_table_and_on_its_own_side(make_arm, tmp_path):
    arms, words = pair(make_arm, tmp_path, "robot", "ab")
    rig = Rig("robot=bi_so101", *words, "task=Wave", "episodes=1", "robot.time_limit=90")
    rig.source.policy = lambda state: [[70, 80, -40, 20, 0, 30, -70, 80, -40, 20, 0, 30]]

    assert rig.run() is None and rig.tally.freezes == 0

    left, right = map(hull_points, np.split(rig.episodes[0].observations[STATE], 2, axis=1))
    assert -0.205 < left[..., 1].min() < -0.19 and 0.19 < right[..., 1].max() < 0.205
    assert 0 < left[..., 2].min() < 0.007 and 0 < right[..., 2].min() < 0.007
    assert all(arm.torque() == [0] * 6 for arm in arms.values())


def test_two_leaders_drive_them_and_one_arms_stall_freezes_both(make_arm, tmp_path, said):
    arms, words = pair(make_arm, tmp_path, "robot", "ab")
    leaders, leading = pair(make_arm, tmp_path, "teleop", "cd")
    rig = Rig(
        "robot=bi_so101", *words, "teleop=bi_so101_leader", *leading, "role=record", "task=Wave"
    )

    def script():
        # Off the table, along which the guard may turn any joint.
        leaders["left"].cause("move elbow_flex 70")
        yield from rig.under_way(20)
        arms["right"].cause("stall wrist_roll")
        leaders["left"].cause("move wrist_roll 30")
        leaders["right"].cause("move wrist_roll 30")
        yield from rig.frozen(within=30)
        mark = arms["left"].mark()
        yield from rig.periods(20)
        arms["left"].assert_holds(mark)
        assert abs(arms["left"].positions()[-1, 4] - 30) < 2
        arms["right"].cause("clear")
        rig.press("p")

    assert rig.run(script()) is None
    assert "right_wrist_roll is stalled" in said.text
