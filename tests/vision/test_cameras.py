import numpy as np
import pytest

from robots.errors import InputError
from robots.so101.lift_expert import LiftExpert, PlaceExpert
from robots.spec import STATE
from robots.task import DEFAULT_TASK
from tests.mjcf.building import arm, hold, robot_of
from tests.robots.simulated import play, start

FRONT, WRIST = "observation.images.front", "observation.images.wrist"
LIFT = "robot=so101_lift_camera"
STILL = ["robot=so101_lift", "robot.cameras.front={position:[0.5,0,0.3],target:[0.2,0,0]}"]
EYE = "robot.observations.top={term:camera,name:top,position:[0.2,0,1],target:[0.2,0,0],up:[0,1,0]}"


def filmed(robot, observation, steps, key=FRONT):
    expert, frames = LiftExpert(robot.spec), [observation[key]]
    for _ in range(steps):
        observation = robot.step(expert.act(observation)).observation
        frames.append(observation[key])
    return np.stack(frames, axis=1), observation


def test_the_policy_is_shown_only_cameras_and_joints():
    for name in ("lift", "place"):
        features = robot_of(f"robot=so101_{name}_camera").spec.observations
        assert {key for key, f in features.items() if not f.privileged} == {STATE, FRONT, WRIST}


def test_pictures_follow_from_the_seed_whatever_the_row_and_through_a_saved_state():
    three, two = robot_of(LIFT, size=3), robot_of(LIFT)
    filmed(three, start(three, [7, 7, 7]), 9)
    together, seen = filmed(three, start(three, [4, 5, 6]), 8, WRIST)
    assert np.array_equal(together[[2, 1]], filmed(two, start(two, [6, 5]), 8, WRIST)[0])
    again = robot_of(LIFT, size=3)
    start(again, [4, 5, 6])
    again.set_state(three.get_state())
    assert np.array_equal(filmed(again, seen, 8)[0], filmed(three, seen, 8)[0])


@pytest.mark.parametrize(
    "word",
    [
        *(
            f"looks.{name}=0.5"
            for name in ("colours", "textures", "light", "exposure", "noise", "blur")
        ),
        "looks.shadows=1",
        "looks.any_colour=[cube]",
        "looks={clutter:9,clutter_area:[[0,-0.1],[0.2,0.1]]}",
        "cameras.front.shift=0.02",
        "cameras.front.turn=3",
        "cameras.front.zoom=0.2",
        "cube.size=0.04",
        "cube.colour=[1,0,0]",
    ],
)
def test_each_setting_changes_the_picture(word):
    plain, changed = (start(robot_of(*STILL, *more))[FRONT] for more in ([], [f"robot.{word}"]))
    assert np.abs(plain.astype(int) - changed).max() > 10


def test_clutter_keeps_out_of_the_clear_area():
    word = "robot.looks={clutter:9,clutter_area:[[0,-0.1],[0.2,0.1]],clear_area:[[0,-1],[1,1]]}"
    assert np.array_equal(*(start(robot_of(*STILL, *more))[FRONT] for more in ([], [word])))


def test_late_and_slow_cameras_show_earlier_steps():
    def frames(*words):
        robot = robot_of(*STILL, *(f"robot.cameras.front.{word}" for word in words), size=1)
        return filmed(robot, start(robot), 12)[0][0]

    prompt = frames()
    assert np.array_equal(frames("latency=0.1"), prompt[(np.arange(13) - 3).clip(0)])
    shown = [(prompt == frame).all(axis=(1, 2, 3)).argmax() for frame in frames("fps=10")]
    assert set(np.arange(13) - shown) == {0, 1, 2} and set(np.diff(shown)[3:]) == {0, 3}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("cameras.wrist.body=hand", "no body hand. It has: world, shoulder_pan"),
        ("cameras.side={fovy:40}", "the model has no camera side"),
        ("cameras.front.target=[0.56,0.06,0]", "does not lie along its line of sight"),
        ("cameras.front.size=[0,32]", "robot.cameras.front.size"),
        ("looks.any_colour=[ball]", "no visible geom ball"),
        ("renderer=vulkan", "robot.renderer"),
        ("cube.size=3", "robot.cube.size=3"),
        ("camera=true", "clash"),
    ],
)
def test_a_wrong_setting_is_named(word, message):
    with pytest.raises(InputError, match=message):
        robot_of(LIFT, f"robot.{word}")


@pytest.mark.parametrize(
    ("word", "expert"),
    [
        ("so101_place", PlaceExpert),
        ("so101_lift robot.cube.size=0.02", LiftExpert),
        ("so101_lift robot.cube.size=0.04", LiftExpert),
    ],
)
def test_the_experts_succeed_and_idleness_does_not(word, expert):
    robot = robot_of(*f"robot={word}".split(), size=20)
    assert not play(robot, start(robot), lambda seen: seen[STATE], 5).success.any()
    assert play(robot, start(robot), expert(robot.spec, pace=0.4).act, 150).success.mean() >= 0.9


def test_any_mjcf_task_can_have_cameras_with_colour_or_depth(tmp_path):
    deep = EYE.replace("observations.top", "observations.deep").replace("}", ",depth:2}")
    robot = arm(tmp_path, EYE, deep, "robot.observations.deep.privileged=true", size=3)
    first = start(robot)
    assert robot.spec.observations["observation.images.deep"].privileged
    assert first["observation.images.top"].shape == (3, 32, 32, 3)
    depth = first["observation.images.deep"][0, ..., 0]
    assert (depth[16, 16], depth[0, 0]) == (pytest.approx(255 * 0.98 / 2, abs=1), 255)
    moved = hold(robot, 10, 0.5).observation["observation.images.top"]
    assert not np.array_equal(moved, first["observation.images.top"])
    again = robot.reset(np.array([1]), [1], [DEFAULT_TASK])
    assert np.array_equal(again["observation.images.top"], first["observation.images.top"][1:2])


def test_a_camera_sees_each_rows_own_stairs():
    mount = "position:[2,0,2],target:[2,0,0],up:[0,1,0]"
    eye = f"{{term:camera,name:down,{mount},depth:2,size:[1,1],fovy:1}}"
    robot = robot_of("+exp=walk_teacher", f"robot.observations.down={eye}", size=6)
    depths = start(robot)["observation.images.down"].ravel() / 255 * 2
    heights = robot.sim.terrain.height(np.tile([2.0, 0, 0], (6, 1, 1)))[:, 0]
    assert depths == pytest.approx(2 - heights, abs=0.01) and np.ptp(heights) > 0.05
