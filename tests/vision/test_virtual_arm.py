import shlex
import time

import mujoco
import numpy as np
import pytest
from PIL import Image

from greenroom import cli
from greenroom.config.compose import robot_section
from robots.errors import InputError
from robots.recipe import Recipe
from robots.rendering import Camera
from robots.so101.lift import Lift
from robots.task import DEFAULT_TASK
from robots.virtual_arm.judge import VirtualJudge
from robots.virtual_arm.room import room_model
from robots.virtual_arm.shared import board
from tests.hardware.test_live_job import PATIENT
from tests.running import metrics, started, train, wait_for
from tests.vision.test_learning import SMALL

SCENE = "so101_lift_camera"


def twin():
    return Recipe.from_json(robot_section(SCENE)).build(Lift, 1)


def blue(picture):
    picture = np.asarray(picture, int)
    return picture[..., 2] > picture[..., :2].max(axis=-1) + 30


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """Its folder, and the words that point at it."""
    folder = tmp_path_factory.mktemp("table")
    with started("virtual-arm", f"folder={folder}", f"scene={SCENE}", cwd=folder) as process:
        wait_for(lambda: "ready: " in process.log.read_text(), process)
        yield folder, shlex.split(process.log.read_text().split("ready: ")[1].splitlines()[0])


def lay(folder, seed):
    judge, deadline = VirtualJudge(str(folder)), time.monotonic() + 60
    judge.begin(seed, DEFAULT_TASK)
    assert not judge.is_ready()
    while not judge.is_ready():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return judge


def test_its_cameras_are_mounted_a_centimetre_and_two_degrees_off():
    own = twin()
    room = room_model(own, None)
    for name, camera in own.mounted.items():
        found, meant = room.camera(name), camera.model.camera(name)
        assert np.linalg.norm(found.pos - meant.pos) == pytest.approx(0.01)
        assert np.degrees(2 * np.arccos(abs(found.quat @ meant.quat))) == pytest.approx(2)


def test_the_makers_meshes_stand_where_the_twins_arm_does(samples):
    def arm_in(meshes):
        model = room_model(twin(), meshes)
        camera, depth = Camera(model, 160, 120, endless=False), np.empty((120, 160), np.float32)
        camera.view.fixedcamid = model.camera("front").id
        mujoco.mj_forward(camera.model, camera.data)
        camera.shoot(depth=depth)
        camera.close()
        return depth < 0.4

    makers, plain = arm_in(samples / "models/so101"), arm_in(None)
    assert plain.sum() > 300 and 0.6 < (makers & plain).sum() / (makers | plain).sum() < 1


def test_a_folder_without_the_makers_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"there is no file .*so101_new_calib\.xml"):
        room_model(twin(), tmp_path)


def test_the_judge_lays_the_cube_where_the_twin_would(arm):
    own = twin()
    places = {seed: own.props(seed, DEFAULT_TASK)[0][:2].copy() for seed in range(20)}
    by_side = sorted(places, key=lambda seed: places[seed][1])
    for seed in (by_side[0], by_side[-1]):  # clear of the resting jaws, which would push it
        assert not lay(arm[0], seed).judge({}).success
        assert board(arm[0])["poses"][6:8] == pytest.approx(places[seed], abs=1e-3)


def test_check_saves_each_camera_beside_and_over_the_twins_view(arm, tmp_path, capsys):
    folder, words = arm
    ahead = twin()  # a seed that lays the cube where the twin's picture has it
    lay(
        folder,
        min(
            range(2000), key=lambda n: np.abs(ahead.props(n, DEFAULT_TASK)[0][:2] - (0.2, 0)).max()
        ),
    )
    assert cli.run(["check", *words, f"pictures={tmp_path}"]) == 0
    assert "front.png shows the camera front beside and over" in "".join(capsys.readouterr())
    sheet = np.asarray(Image.open(tmp_path / "front.png"))
    real, seen, _ = (np.argwhere(blue(part)) for part in np.split(sheet, 3, axis=1))
    assert sheet.shape == (360, 1440, 3) and min(len(real), len(seen)) > 100
    assert 2 < np.linalg.norm(real.mean(axis=0) - seen.mean(axis=0)) < 30  # as it is mounted wrong
    assert (tmp_path / "wrist.png").exists()


@pytest.mark.slow
def test_a_camera_policy_plays_on_the_arm_from_pictures_of_its_own_size(tmp_path):
    train(tmp_path / "lift", *SMALL, "total_steps=20")
    arm = ",".join(["role=evaluate", f"scene={SCENE}", *PATIENT, "robot.safety.max_frame_age=30"])
    words = [
        f"init_from={tmp_path}/lift",
        f"virtual_arm=[{arm}]",
        "eval={episodes:2,robot_episodes:2}",
    ]
    result = train(tmp_path / "run", "+exp=so101_virtual_lift", *words)
    assert result["robot_eval"]["success_rate"] == 0 and len(result["robot_eval"]["returns"]) >= 2
    assert metrics(tmp_path / "run", "robot/freezes")[-1]["robot/freezes"] == 0
    said = (tmp_path / "run/virtual_arm/attach.log").read_text()
    assert "640x480 frames are cropped to the middle 480x480 and averaged down to 32x32" in said
