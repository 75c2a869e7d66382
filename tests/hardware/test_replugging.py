"""Cables, cameras and teleoperators that go away and come back."""

import enum
import time
from types import SimpleNamespace

import numpy as np
import pytest

import tests.hardware.plugins  # noqa: F401
from robots.hardware import cameras
from robots.so101.kinematics import HOME, JOINTS, tool_point
from robots.spec import STATE
from tests.hardware.rig import Rig
from tests.hardware.test_people import with_leader


def test_a_replugged_cable_is_opened_again_with_torque_on_throughout(arm, said):
    rig = Rig(*arm.overrides, "episodes=1", "robot.time_limit=20")

    def script():
        yield from rig.under_way()
        unplugged = arm.cause("unplug")
        yield from rig.frozen(within=2)
        yield from rig.periods(40)
        mark = arm.cause("clear")
        yield from rig.until(lambda: len(arm.positions(mark)) > 40)
        assert rig.tally.frozen and not arm.events("torque", unplugged)
        arm.assert_holds(mark, within=12)  # its time stood still, so it first ends its last step
        rig.press("\n")

    assert rig.run(script()) is None
    assert [episode.interrupted for episode in rig.episodes] == [True, False]


def test_another_arm_on_the_same_port_is_not_driven(make_arm):
    arm, other = make_arm(), make_arm("other")
    rig, stranger = Rig(*arm.overrides), Rig(*other.overrides).device.robot.bus
    stranger.connect()
    stranger.write("Homing_Offset", "elbow_flex", 321)
    stranger.disconnect(disable_torque=False)

    def script():
        yield from rig.under_way()
        arm.cause("unplug")
        yield from rig.frozen(within=2)
        rig.device.robot.bus.port = str(other.folder / "port")
        yield from rig.periods(70)
        rig.press("\n")
        yield from rig.periods(5)
        rig.operator.keyboard.attended = False

    assert "bus fault" in str(rig.run(script()))
    assert not other.events("goal") and not other.events("torque")


@pytest.mark.parametrize("kind", ["counting", "counting_depth"])
def test_a_dead_camera_leaves_the_joints_readable_and_is_opened_again(kind, arm, said, monkeypatch):
    monkeypatch.setattr(cameras, "_REOPEN_SECONDS", 0)
    words = (f"robot.cameras.top={{type:{kind},width:8,height:6,fps:30}}", "robot.time_limit=20")
    rig = Rig(*arm.overrides, *words, "episodes=1")
    camera = rig.camera("top")

    def script():
        yield from rig.under_way()
        camera.unplug()
        yield from rig.frozen(within=2)
        mark = arm.mark()
        yield from rig.periods(20)
        assert len(arm.positions(mark)) == 20 and len(arm.goals(mark)) >= 19  # one may be under way
        camera.plugged = True
        while rig.device.cameras["top"].trouble:
            time.sleep(0.005)
            yield
        yield from rig.periods(5)
        assert rig.tally.frozen and not arm.events("torque", mark)
        rig.press("\n")

    assert rig.run(script()) is None
    assert "stale camera top" in said.text and rig.tally.freezes == 1


def test_a_lost_leader_freezes_the_arm_and_drives_again_on_the_operators_word(make_arm, said):
    arm, leader, rig = with_leader(make_arm, "role=record", "episodes=1")

    def script():
        yield from rig.under_way()
        leader.cause("unplug")
        yield from rig.frozen(within=2)
        mark = arm.mark()
        leader.cause("clear", *(f"stall {joint}" for joint in JOINTS))
        yield from rig.periods(20)
        arm.assert_holds(mark)
        rig.press("\n")

    assert rig.run(script()) is None
    assert "the teleoperator is lost" in said.text and rig.tally.freezes == 1


def test_an_unplugged_gamepad_freezes_the_arm(arm, said, monkeypatch):
    from lerobot.teleoperators.gamepad import gamepad_utils

    class Pad(gamepad_utils.InputController):
        def __init__(self, **_):
            super().__init__()

    monkeypatch.setattr(gamepad_utils, "GamepadController", Pad)
    rig = Rig(*arm.overrides, "teleop=gamepad", "episodes=1", "robot.time_limit=20")

    def script():
        yield from rig.under_way()
        rig.operator.teleoperator.device.gamepad.running = False  # all that LeRobot notes
        yield from rig.frozen(within=2)
        yield from rig.periods(3)
        rig.press("\n")

    assert rig.run(script()) is None
    assert "the teleoperator is lost" in said.text and rig.tally.freezes == 1


@pytest.fixture
def keys(monkeypatch):
    """LeRobot's own keyboard, with a stand-in for pynput, which needs an X server."""
    from lerobot.teleoperators.keyboard import teleop_keyboard

    class Listener:
        def __init__(self, **_):
            self.is_alive = self.start = self.stop = lambda: True

    names = enum.Enum("Key", "up down left right shift shift_r ctrl_l ctrl_r esc")
    for name, value in {
        "keyboard": SimpleNamespace(Key=names, Listener=Listener),
        "PYNPUT_AVAILABLE": True,
        "pynput_can_capture": lambda: True,
        "require_package": lambda *_, **__: None,
    }.items():
        monkeypatch.setattr(teleop_keyboard, name, value)
    return names


def test_a_keyboard_takeover_lasts_while_the_key_is_held(keys, arm):
    rig = Rig(*arm.overrides, "teleop=keyboard", "episodes=1")
    rig.source.policy = lambda state: [HOME]
    keyboard = rig.operator.teleoperator.device

    def script():
        yield from rig.under_way(10)
        keyboard._on_press(keys.down)
        keyboard._on_press(keys.ctrl_l)
        yield from rig.under_way(5)
        keyboard._on_release(keys.ctrl_l)
        yield from rig.under_way(15)
        keyboard._on_release(keys.down)

    assert rig.run(script()) is None
    (episode,) = rig.episodes
    steps = np.flatnonzero(episode.interventions)
    assert steps.tolist() == list(range(steps[0], steps[0] + 20))
    first, last = tool_point(episode.observations[STATE][steps[[0, -1]]])
    assert (last - first)[1] > 0.04
    closing = np.diff(episode.actions[steps[0] - 1 : steps[-1] + 1, 5])
    assert closing == pytest.approx([-1.5] * 5 + [0] * 15, abs=1e-4)
