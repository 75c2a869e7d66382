"""What is sent to the motors, whatever is asked for."""

import json
import sys
import time
from dataclasses import replace

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tests.hardware.plugins  # noqa: F401
from greenroom.attach.settings import read_settings
from robots.hardware.clock import ControlClock, watchdog
from robots.hardware.limits import Limits
from robots.hardware.observer import JointObserver
from robots.hardware.real_robot import RealRobot
from robots.hardware.so101 import REST, guarded_points, hull_points
from robots.hardware.workspace import Workspace
from robots.so101 import kinematics
from robots.so101.kinematics import HOME, MAX_STEP
from robots.so101.model import build_model
from robots.so101.reach import Reach
from robots.spec import STATE
from robots.virtual_arm import registers
from tests.hardware.arms import COUNT, FLOOR, wait_until
from tests.hardware.rig import Rig

SETTINGS = read_settings(["robot=so101_real"]).robot


def test_the_shipped_config_describes_the_same_robot_as_the_twin():
    from greenroom.config.compose import compose

    section = compose(["robot=so101_real"], primary="attach")["robot"]
    real, twin = RealRobot(1, **section), Reach(1)
    # Real joints go a little further than the model's, and the calibration is their true limit.
    (low, high), action = real.spec.action.bounds(), twin.spec.action
    assert replace(real.spec.action, low=action.low, high=action.high) == action
    assert (low <= action.bounds()[0]).all() and (high >= action.bounds()[1]).all()
    assert real.spec.observations == twin.spec.observations
    assert (real.spec.fps, real.time_limit) == (twin.spec.fps, twin.time_limit)
    limits = Limits(SETTINGS, {})
    assert (limits.home == HOME).all() and (limits.rest == REST).all()


def test_the_guarded_points_are_where_mujoco_puts_them():
    model, pose = build_model(), np.array([30.0, -20, 40, 10, 70, 60])
    data = mujoco.MjData(model)
    data.qpos[:] = kinematics.to_radians(pose)
    mujoco.mj_kinematics(model, data)
    jaws = [data.geom(name) for name in ("fixed_jaw", "moving_jaw")]
    ends = [(0, 0, -0.025), (0, -0.025, 0)]
    tips = [jaw.xpos + jaw.xmat.reshape(3, 3) @ end for jaw, end in zip(jaws, ends, strict=True)]
    joints = [data.body(name).xpos for name in ("wrist_roll", "wrist_flex", "elbow_flex")]
    expected = np.array([data.site("tool").xpos, *tips, *joints])
    assert guarded_points(pose[None])[0] == pytest.approx(expected, abs=1e-3)


@given(st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 6), min_size=1, max_size=4))
def test_no_sequence_of_requests_leaves_the_limits(requests):
    limits, goal = Limits(SETTINGS, {"shoulder_pan": (-40, 40)}), HOME
    workspace, observer = Workspace(SETTINGS, limits), JointObserver(SETTINGS, limits)
    observer.softness = 0  # an arm that is always at its goal
    for requested in np.repeat(requests, 15, axis=0):
        observer.restart(measured := goal, measured)
        goal = workspace.apply(
            limits.apply(requested, measured, measured), measured, measured, observer
        )
        assert (np.abs(goal - measured) <= MAX_STEP + 1e-9).all() and abs(goal[0]) <= 40 + 1e-9
        assert (goal >= limits.low - 1e-9).all() and (goal <= limits.high + 1e-9).all()
        assert hull_points(goal[None])[..., 2].min() >= FLOOR - 0.002


def test_the_table_brakes_a_descending_hand_without_pushing_it_aside():
    limits = Limits(SETTINGS, {})
    workspace, observer = Workspace(SETTINGS, limits), JointObserver(SETTINGS, limits)
    observer.softness = 0
    over, under = (
        np.r_[kinematics.solve_arm(np.array([0.25, 0, height]), np.array(90.0))[0], 0, 30]
        for height in (0.02, -0.01)
    )
    observer.restart(over, over)
    tool = kinematics.tool_point(workspace.apply(under, over, over, observer))
    assert tool[:2] == pytest.approx([0.25, 0], abs=0.002) and 0.011 < tool[2] < 0.018


def test_the_hull_encloses_the_makers_meshes(samples):
    model = mujoco.MjModel.from_xml_path(str(samples / "models/so101/so101_new_calib.xml"))
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    moving = [
        g for g in range(model.ngeom) if model.geom_bodyid[g] > 2 and model.geom_group[g] == 2
    ]
    for pose in rng.uniform(kinematics.LOW, kinematics.HIGH, (60, 6)):
        data.qpos[:] = kinematics.to_radians(pose)
        mujoco.mj_kinematics(model, data)
        hull = hull_points(pose[None])[0]
        for geom in moving:
            mesh = model.mesh(model.geom_dataid[geom])
            local = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            world = local @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
            assert (world.min(axis=0) > hull.min(axis=0) - 0.001).all()
            assert (world.max(axis=0) < hull.max(axis=0) + 0.001).all()


def test_thresholds_are_in_degrees_and_the_released_keys_still_count_in_steps():
    def limits(*words):
        return Limits(read_settings(["robot=so101_real", *words]).robot, {})

    wider = limits("robot.motors.shoulder_pan.max_step=30", "robot.fps=15")
    assert (wider.slow_step[0], wider.arrival_error[0], wider.max_tracking_error[0]) == (3, 4, 35)
    keys = ("slow_steps=0.1", "arrival_steps=0.5", "max_tracking_steps=2")
    old = limits(*(f"robot.safety.{key}" for key in keys))
    assert (old.slow_step[0], old.arrival_error[0], old.max_tracking_error[0]) == (2, 10, 40)


@pytest.mark.parametrize(("zero", "seen"), [("model", 0), ("calibration", 8)])
def test_a_zero_offset_moves_the_table_and_only_the_models_zero_hides_it(zero, seen, arm):
    """This arm is true, so the offset tells the guard that it is lower than it is."""
    words = (f"robot.zero={zero}", "robot.motors.shoulder_lift.zero_offset=-8")
    rig = Rig(*arm.overrides, *words, "episodes=1")
    rig.source.policy = lambda state: [[0, 50, 0, 20, 0, 0]]
    assert rig.run() is None
    reached = rig.episodes[0].final_observation[STATE] + seen * np.eye(6)[1]
    assert hull_points(reached[None])[..., 2].min() == pytest.approx(FLOOR, abs=0.002)
    assert np.abs(arm.positions() + 8 * np.eye(6)[1] - reached).max(axis=1).min() < COUNT


def test_an_arm_that_sags_outside_its_range_does_not_drag_the_limit_along():
    limits, outward = Limits(SETTINGS, {"shoulder_pan": (-40, 40)}), np.eye(6)[0]
    last = HOME + 50 * outward
    assert limits.apply(HOME + 90 * outward, last + 2 * outward, last)[0] == 50
    assert limits.apply(HOME + 48 * outward, last, last)[0] == 48


def test_the_goal_is_the_present_position_when_torque_comes_on(arm):
    assert Rig(*arm.overrides, "episodes=0").run() is None
    powered = [event for event in arm.events("torque") if any(event["torque"])]
    assert powered
    for event in powered[:6]:
        assert event["goal"] == pytest.approx(event["position"], abs=0.5)


def test_a_wild_policy_is_kept_within_the_limits_and_both_actions_are_stored(arm):
    rig = Rig(*arm.overrides, "episodes=3")
    targets = [
        [500, 500, 0, 0, 500, 500],
        [-500, 60, 30, 0, -500, -500],
        [0, -500, -500, 500, 0, 0],
    ]
    rig.source.policy = lambda state: [targets[rig.tally.episodes]]
    assert rig.run() is None and rig.tally.freezes == 0
    arm.assert_goals_were_safe()
    assert (
        hull_points(rig.episodes[1].observations[STATE])[..., 2].min() < FLOOR + 0.003
    )  # it tried
    for episode, target in zip(rig.episodes, targets, strict=True):
        assert (episode.requested_actions == target).all()
        assert (np.abs(episode.actions - episode.observations[STATE]) <= MAX_STEP + 1e-4).all()
        misses = np.abs(arm.goals()[:, None] - episode.actions).max(axis=2).min(axis=0)
        assert misses.max() < COUNT


def test_an_arm_that_starts_outside_its_calibrated_range_only_steps_inward(make_arm):
    arm = make_arm(start=(70, *REST[1:]))
    rig = Rig(*arm.overrides, "episodes=1", "robot.time_limit=30")
    narrow = {"range_min": 2047 - 455, "range_max": 2047 + 455}  # 40 degrees each way
    pan = registers.CALIBRATION["shoulder_pan"] | narrow
    path = arm.folder / "virtual.json"
    path.write_text(json.dumps(registers.CALIBRATION | {"shoulder_pan": pan}))
    bus = rig.device.robot.bus
    bus.connect()
    for register, key in (("Min_Position_Limit", "range_min"), ("Max_Position_Limit", "range_max")):
        bus.write(register, "shoulder_pan", narrow[key])
    bus.disconnect(disable_torque=False)

    rig = Rig(*arm.overrides, "episodes=1", "robot.time_limit=30")
    rig.source.policy = lambda state: [[100, *HOME[1:]]]
    assert rig.run() is None
    pans = arm.goals()[:, 0]
    inside = np.argmax(pans <= 40)
    assert pans[0] > 69 and (np.diff(pans[: inside + 1]) <= 0).all()
    assert 39.5 < pans[inside:].max() <= 40


def cart_rig(tmp_path):
    (tmp_path / "cart.yaml").write_text(
        "type: cart\njudge: {_target_: robots.hardware.judges.OperatorJudge}\n"
        "motors: {x: {stop: zero_velocity, unit: m/s, low: -0.5, high: 0.5, max_step: 0.2}}\n"
    )
    rig = Rig(f"robot={tmp_path / 'cart.yaml'}")
    rig.source.policy = lambda state: [[3.0]]
    return rig, rig.device.robot.speeds


def test_a_plug_in_with_wheels_needs_only_config_and_stops_at_zero_velocity(tmp_path):
    rig, speeds = cart_rig(tmp_path)

    def script():
        yield from rig.under_way(5)
        assert speeds[-1] == 0.5
        rig.source.delay = 3
        yield
        assert speeds[-1] == 0  # at the first missed action
        rig.source.delay = 0
        yield from rig.under_way(5)
        assert speeds[-1] == 0.5
        rig.press(" ")
        yield
        assert speeds[-1] == 0
        yield from rig.periods(2)
        rig.press("p")

    assert rig.run(script()) is None
    assert max(speeds) == 0.5 and np.diff(speeds).max() == pytest.approx(0.2)


def test_wheels_stop_even_when_a_users_judge_ends_the_program(tmp_path):
    rig, speeds = cart_rig(tmp_path)
    rig.loop.judge.judge = lambda observation: sys.exit()
    with pytest.raises(SystemExit):
        rig.run()
    assert speeds[-2:] == [0.2, 0]


def test_the_watchdog_stops_the_wheels_when_the_control_loop_is_stuck(tmp_path):
    rig, speeds = cart_rig(tmp_path)
    guard = rig.loop.guard
    guard.power_up()
    assert guard.move(np.array([0.2]))[0] == speeds[-1] == 0.2
    with watchdog(ControlClock(30), guard.halt_wheels):
        wait_until(lambda: speeds[-1] == 0)


def test_the_clock_skips_periods_that_have_passed_and_keeps_its_phase(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.append(now.pop() + seconds))
    clock = ControlClock(10)
    now[0] += 0.03
    clock.tick()
    assert (clock.ticks, now[0]) == (1, pytest.approx(100.1))
    now[0] += 0.36
    clock.tick()
    assert (clock.ticks, clock.phase()) == (4, pytest.approx(0.6))
    clock.tick()
    assert (clock.ticks, now[0]) == (5, pytest.approx(100.5))
