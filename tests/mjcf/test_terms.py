import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robots import chance
from robots.errors import InputError
from robots.mjcf.entries import LISTS, terms_of
from robots.mjcf.terms import observations, rewards
from robots.spec import STATE
from robots.task import DEFAULT_TASK, Task
from tests.mjcf.building import arm, changed_quadruped, hold, robot_of, stood, walker
from tests.robots.simulated import start
from tests.running import ROOT

ROUGH = [
    "+exp=walk_teacher",
    "robot.observations.gravity.delay=[0,0.06]",
    "robot.rewards.air_time={}",
    "robot.events.push.every=[0.1,0.2]",
    "robot.commands.velocity.every=[0.1,0.3]",
    "robot.events.joint_friction.range=[0,0.1]",
]
NEEDED = {
    "bodies": "[trunk]",
    "names": "[accelerometer]",
    "of": "imu",
    "command": "goal",
    "name": "goal",
    "distance": "1",
    "scale": "[0.9,1.1]",
    "range": "[0.5,1]",
    "field": "dof_armature",
    "x": "[0,1]",
    "y": "[0,1]",
    "z": "[0,1]",
}


def flail(robot, steps, seed=0):
    """Everything that so many steps gave, as a rollout keeps it. Each row gets the same actions."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(steps):
        step = hold(robot, 1, rng.normal(0, 0.2, robot.spec.action.shape))
        found.append(np.column_stack([*step.observation.values(), np.float32(step.rewards)]))
    return np.stack(found, axis=1)


def twice_the_height(sim, of: str):
    return 2 * sim.position(of)[:, 2]


def a_whole_vector(sim):
    return sim.gravity


def test_every_shipped_term_runs():
    words = ["robot=mujoco", "robot.commands.goal={term:point,x:[0,1],y:[0,1],z:[0,1]}"]
    for section, (_, module, positional) in LISTS.items():
        for name, term in terms_of(module).items():
            code = term.__code__
            needed = code.co_varnames[positional : code.co_argcount - len(term.__defaults__ or ())]
            given = ",".join(f"{key}:{NEEDED[key]}" for key in needed)
            given += ",position:[1,0,1],target:[0,0,0]" * (name == "camera")
            words.append(f"robot.{section}.{name}={{{given}}}")
    robot = robot_of(*words)
    step = stood(robot, 5)
    assert len(words) > 60 and np.isfinite(step.observation[STATE]).all()
    parts = [values for name, values in step.metrics.items() if name.startswith("reward/")]
    assert len(parts) == len(terms_of(rewards)) and step.rewards == pytest.approx(sum(parts))


def test_the_bases_readings_are_mujocos_own():
    robot = walker()
    start(robot)
    flail(robot, 12)
    sim, data, velocity = robot.sim, mujoco.MjData(robot.sim.model), np.zeros(6)
    data.qpos[:], data.qvel[:] = sim.qpos[1], sim.qvel[1]
    mujoco.mj_forward(sim.model, data)
    mujoco.mj_objectVelocity(sim.model, data, mujoco.mjtObj.mjOBJ_XBODY, 1, velocity, 1)
    assert np.abs(velocity).min() > 1e-3
    assert np.r_[sim.base_angular_velocity[1], sim.base_linear_velocity[1]] == pytest.approx(
        velocity
    )
    assert sim.gravity[1] == pytest.approx(data.xmat[1].reshape(3, 3).T @ (0, 0, -1))


def test_an_episode_depends_on_its_seed_and_not_on_its_batch():
    three, one = robot_of(*ROUGH, size=3), robot_of(*ROUGH, size=1)
    start(three, [9, 9, 9])
    flail(three, 7)  # what came before leaves no trace
    start(three, [4, 5, 6]), start(one, [5])
    together = flail(three, 30)
    assert np.array_equal(together[1], flail(one, 30)[0])
    assert not np.array_equal(together[0], together[1])


def test_a_saved_state_goes_on_bit_for_bit():
    first, second = robot_of(*ROUGH), robot_of(*ROUGH)
    start(first), start(second)
    flail(first, 13)
    second.set_state(first.get_state())
    assert np.array_equal(flail(first, 30, seed=1), flail(second, 30, seed=1))


def test_events_draw_each_rows_model_within_their_ranges():
    robot = robot_of(*ROUGH, size=32)
    start(robot), start(robot)  # factors must not pile up
    sim = robot.sim
    for values, low, high in [
        (sim.vary("geom_friction")[:, 0, 0], 0.4, 1),
        (sim.vary("body_mass")[:, 1] / sim.model.body_mass[1], 0.9, 1.1),
        (sim.vary("actuator_gainprm")[:, 0, 0] / robot.spec.setup["stiffness"][0], 0.9, 1.1),
        (sim.vary("dof_frictionloss")[:, 6], 0, 0.1),
    ]:
        assert low <= values.min() and values.max() <= high and np.ptp(values) > (high - low) / 2


def test_noise_scale_and_delay_of_an_observation(tmp_path):
    robot = arm(
        tmp_path,
        "robot.observations.late={term:sensor,names:[encoder],delay:[0.04,0.04],group:late}",
        "robot.observations.now={term:sensor,names:[encoder],scale:10,group:now}",
        "robot.observations.joint_velocity.noise=0.5",
    )
    start(robot)
    seen = [hold(robot, 1, 0.2).observation for _ in range(5)]
    assert seen[4]["observation.late"] * 10 == pytest.approx(seen[2]["observation.now"])
    assert seen[4]["observation.now"].min() > seen[2]["observation.now"].max() > 0
    errors = seen[4][STATE][:, 2:] - robot.sim.joint_velocity
    assert 0.05 < np.abs(errors).max() <= 0.5


def test_a_delayed_action_arrives_that_much_later(tmp_path):
    prompt, late = arm(tmp_path), arm(tmp_path, "robot.action.delay=[0.04,0.04]")
    start(prompt), start(late)
    hold(prompt, 3, 0.5), hold(late, 5, 0.5)
    assert late.sim.qpos == pytest.approx(prompt.sim.qpos) and prompt.sim.qpos.any()


def test_commands_cover_their_ranges_and_a_task_can_hold_one():
    robot = walker("robot.commands.velocity.every=[0.02,0.04]", size=200)
    start(robot)
    commands = robot.sim.command("velocity")
    assert np.abs(commands).max(axis=0) == pytest.approx([1, 0.5, 1], abs=0.03)
    assert 5 < np.count_nonzero(~commands.any(axis=1)) < 30
    robot.reset(np.array([1, 0]), [0, 0], [DEFAULT_TASK, Task("on", {"velocity": [0.6, 0, 0]})])
    before = commands[1].copy()
    hold(robot, 3)
    assert commands[0].tolist() == [0.6, 0, 0] and not np.array_equal(commands[1], before)
    with pytest.raises(InputError, match=r"It must be \[ahead, left, turn\]"):
        start(robot, task=Task("on", {"velocity": 1}))


def test_a_users_own_term_is_one_function():
    own = f"robot.rewards.tall={{term:{__name__}.twice_the_height,weight:3,of:imu}}"
    robot = walker(own)
    assert stood(robot).metrics["reward/tall"] == pytest.approx(6 * robot.sim.qpos[:, 2], abs=0.01)
    with pytest.raises(InputError, match=r"one number a robot, and gave the shape \[2, 3\]"):
        walker(f"robot.rewards.wide={{term:{__name__}.a_whole_vector}}")


def test_the_stairs_that_are_sensed_are_the_ones_that_collide():
    robot = robot_of("+exp=walk_teacher", "robot.stairs={height:0.05,spread:0}")
    start(robot)
    x = np.arange(-7.05, 7.1, 0.3)
    points = np.broadcast_to(np.stack([x, 0 * x + 3, 0 * x + 2], axis=1), (2, len(x), 3))
    distances, _ = robot.batch.ray(points.copy(), (0, 0, -1), (1, 0, 0, 0, 0, 0))
    heights = robot.sim.terrain.height(points)
    assert heights == pytest.approx(2 - distances) and not np.array_equal(*heights)
    rises = np.abs(np.diff(heights)).round(6)
    assert set(rises.ravel()) == {0, 0.05} and np.mean(rises > 0) > 0.75


def test_the_height_scan_sees_the_files_own_obstacles(tmp_path):
    box = '<worldbody><geom type="box" pos="0.9 0 0" size="0.45 1 0.1"/>'
    model = changed_quadruped(tmp_path, lambda text: text.replace("<worldbody>", box))
    robot = walker(model, "robot.events.start_heading.range=[0,0]")
    start(robot)
    scan, _ = observations.height_scan(robot.sim, (1.0, 0.4), (3, 1))
    assert scan[0] == pytest.approx(robot.sim.anatomy.height - np.array([0, 0, 0.1]))


def test_a_mirrored_action_leads_to_the_mirrored_observation():
    events = ("push", "start_pose", "start_heading", "mass", "gains")
    quiet = [f"robot.events.{name}=null" for name in events]
    noisy = ("joint_position", "joint_velocity", "base_angular_velocity", "gravity")
    quiet += [f"robot.observations.{name}.noise=0" for name in noisy]
    robot = walker(*quiet, "robot.observations.clock.frequency=50", "robot.physics.solver=newton")

    def mirrored(key, values):
        mirror = robot.spec.setup["mirror"][key]
        return mirror["offsets"] + mirror["signs"] * values[mirror["partners"]]

    standing = Task("stand", {"velocity": [0, 0, 0]})
    start(robot, [0, 0], standing)
    action = robot.sim.pose + np.random.default_rng(0).normal(0, 0.2, 12)
    for _ in range(8):
        step = robot.step(np.float32([action, mirrored("action", action)]))
    for key, (left, right) in step.observation.items():
        assert mirrored(key, left) == pytest.approx(right, abs=2e-3)
        assert left != pytest.approx(right, abs=2e-2)


def test_a_curriculum_can_adjust_any_number_of_a_term():
    robot = walker()
    robot.adjust({"rewards.tilt.weight": 0.0, "commands.velocity.scale": 0.0})
    assert not stood(robot).metrics["reward/tilt"].any() and not robot.sim.command("velocity").any()
    with pytest.raises(InputError, match=r"Did you mean rewards\.tilt\.weight"):
        robot.adjust({"rewards.tilt.wieght": 1.0})


@settings(max_examples=15)
@given(st.integers(0, 2**63), st.integers(0, 10**6), st.integers(0, 2**62))
def test_chance_is_uniform_and_unrelated_between_neighbours(seed, step, stream):
    def drawn(seed=seed, step=step, stream=stream):
        return chance.uniform(np.uint64([seed]), np.array([step]), stream, (2000,))[0]

    assert np.abs(np.sort(drawn()) - np.linspace(0, 1, 2000)).max() < 0.06
    others = [drawn(seed=seed + 1), drawn(step=step + 1), drawn(stream=stream + 1)]
    assert np.abs(np.corrcoef([drawn(), *others])[0, 1:]).max() < 0.1


def test_the_docs_list_every_term():
    rows = (ROOT / "docs/mujoco.md").read_text().splitlines()
    for section, (_, module, _) in LISTS.items():
        row = next(row for row in rows if f"`{section}`" in row.partition(" | ")[0][:30])
        assert [name for name in terms_of(module) if f"`{name}`" not in row] == []
