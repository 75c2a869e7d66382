"""`check` from the command line, on the virtual arm."""

import json
import shutil

import pytest

import tests.hardware.plugins  # noqa: F401
from greenroom import cli
from greenroom.checkpoints.format import Checkpoint
from greenroom.checkpoints.loading import Origin, policy_files
from robots.recipe import Recipe
from robots.so101.kinematics import NAMES
from tests.snapshots import untrained_snapshot

CAMERA = "robot.cameras.{}={{type:counting,width:{},height:48,fps:30}}"


@pytest.fixture
def check(capsys, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: pytest.fail("it waited for input"))

    def run(*words, command="check"):
        status = cli.run([command, *map(str, words)])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def save(path, robot, **config):
    files = policy_files(untrained_snapshot(robot), Origin("run", config))
    return Checkpoint.write(path, 0, files).path


@pytest.fixture(scope="module")
def saved_act(tmp_path_factory):
    """A checkpoint as LeRobot's own classes save it."""
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.processor_act import make_act_pre_post_processors
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("act") / "pretrained_model"
    config = ACTConfig(
        input_features={
            "observation.state": PolicyFeature(FeatureType.STATE, (6,)),
            "observation.images.top": PolicyFeature(FeatureType.VISUAL, (3, 48, 64)),
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        device="cpu",
    )
    joints = {"mean": 0.0, "std": 30.0, "min": -120.0, "max": 90.0}
    tensors = {name: torch.full((6,), value) for name, value in joints.items()}
    statistics = {"observation.state": tensors, "action": tensors}
    statistics["observation.images.top"] = dict.fromkeys(("mean", "std"), torch.ones(3, 1, 1))
    for part in (config, *make_act_pre_post_processors(config, statistics)):
        part.save_pretrained(folder)
    save_file({"weight": torch.zeros(100)}, folder / "model.safetensors")
    return folder


@pytest.fixture
def act(saved_act, tmp_path):
    folder = shutil.copytree(saved_act, tmp_path / "act" / "pretrained_model")
    write_dataset(tmp_path / "cubes")
    dataset = {"repo_id": "someone/cubes", "root": str(tmp_path / "cubes")}
    (folder / "train_config.json").write_text(json.dumps({"dataset": dataset}))
    return folder


def write_dataset(folder, names=NAMES, **info):
    (folder / "meta").mkdir(parents=True, exist_ok=True)
    features = {key: {"names": names} for key in ("action", "observation.state")}
    info = {"codebase_version": "v3.0", "fps": 30, "features": features} | info
    (folder / "meta/info.json").write_text(json.dumps(info))


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_policy_from_the_twin_passes_and_no_servo_is_written_to(check, arm, tmp_path):
    path = save(tmp_path / "reach", Recipe("robots.so101.reach.Reach"))
    status, said = check(*arm.overrides, f"checkpoint={path}")
    assert status == 0 and "error" not in said and "trained on so101_reach" in said
    assert {event["event"] for event in arm.events()} == {"start"}


def test_every_finding_is_listed_at_once_and_attach_goes_no_further(check, arm, tmp_path):
    pendulum = Recipe("robots.gym.GymRobot", {"id": "Pendulum-v1"})
    path = save(tmp_path / "pendulum", pendulum, learner={"device": "cuda"})
    calibration = json.loads((arm.folder / "virtual.json").read_text())
    edit(arm.folder / "virtual.json", gripper=calibration["gripper"] | {"homing_offset": 1})
    words = [f"checkpoint={path}", "robot.options.use_degrees=false", "robot.workspace.low=[0,0,0]"]
    status, said = check(*arm.overrides, *words, f"episodes_dir={tmp_path}", command="attach")
    assert status == 2
    for finding in (
        "action has 1 elements, and the robot has 6 motors",
        "not the one in the servos of gripper",
        "in normalized, where robot.motors has its limits in deg",
        "rest pose is",
        "trained on the device cuda",
    ):
        assert finding in said
    assert said.count("\n    ") == said.count("error: ") - 1 + said.count("warning: ")  # remedies
    assert {event["event"] for event in arm.events()} == {"start"}


def test_a_missing_or_damaged_checkpoint_is_an_error(check, act, tmp_path):
    ours = save(tmp_path / "reach", Recipe("robots.so101.reach.Reach"))
    for path in (ours / "policy.safetensors", act / "model.safetensors"):
        path.write_bytes(path.read_bytes()[:-9])
        status, said = check(f"checkpoint={path.parent}")
        assert status == 2 and f"{path} is" in said and "damaged" in said
    assert check(f"checkpoint={tmp_path / 'nothing'}")[0] == 2


def test_a_lerobot_checkpoint_that_fits_passes(check, arm, act):
    status, said = check(*arm.overrides, CAMERA.format("top", 64), f"checkpoint={act.parent}")
    assert status == 0, said


@pytest.mark.parametrize(
    ("camera", "finding"),
    [(("wrist", 64), "needs camera top; the robot has wrist"), (("top", 32), "top.width=64")],
)
def test_cameras_are_matched_by_name_and_size(camera, finding, check, arm, act):
    status, said = check(*arm.overrides, CAMERA.format(*camera), f"checkpoint={act}")
    assert status == 2 and finding in said


def test_a_lerobot_checkpoint_is_held_against_its_training_data(check, arm, act, tmp_path):
    from safetensors.numpy import load_file, save_file

    write_dataset(tmp_path / "cubes", NAMES[::-1], codebase_version="v2.0", fps=15)
    edit(act / "config.json", device="cuda")
    next(act.glob("policy_preprocessor*.safetensors")).unlink()
    path = next(act.glob("policy_postprocessor*.safetensors"))
    save_file({key: value / 57.3 for key, value in load_file(path).items()}, path)
    status, said = check(*arm.overrides, CAMERA.format("top", 64), f"checkpoint={act}")
    assert status == 2
    for finding in (
        "List robot.motors in the policy's order",
        "no usable statistics for observation.state, observation.images.top.",
        "has the unit rad where the robot's has deg",
        "warning: The policy was trained on the device cuda",
        "warning: The policy was trained at a control rate of 15 Hz",
        "warning: The dataset someone/cubes is v2.0",
    ):
        assert finding in said


def test_another_dataset_than_in_training_is_a_warning(check, act, tmp_path):
    write_dataset(tmp_path / "balls")
    status, said = check(f"checkpoint={act}", f"dataset={tmp_path / 'balls'}")
    assert status == 0 and "learned from someone/cubes, not the dataset" in said


def test_a_calibration_in_lerobots_old_folder_is_pointed_out(check, arm, tmp_path, monkeypatch):
    monkeypatch.setattr("lerobot.utils.constants.HF_LEROBOT_CALIBRATION", tmp_path)
    monkeypatch.setattr("lerobot.robots.robot.HF_LEROBOT_CALIBRATION", tmp_path)
    old = tmp_path / "robots" / "so101_follower"
    old.mkdir(parents=True)
    shutil.copy(arm.folder / "virtual.json", old)
    status, said = check(*arm.overrides[:3])
    assert status == 2 and f"set robot.calibration_dir={old}" in said
    assert check(*arm.overrides[:3], f"robot.calibration_dir={old}")[0] == 0


@pytest.mark.parametrize(
    ("name", "finding"),
    [("so100_legacy", "layout of an old LeRobot"), ("so101_follower", "may be another arm's")],
)
def test_real_users_calibration_files(name, finding, check, arm, samples):
    where = (f"robot.calibration_dir={samples / 'calibration'}", f"robot.id={name}")
    status, said = check(*arm.overrides, *where)
    assert status == 2 and finding in said and "lerobot-calibrate" in said


@pytest.mark.parametrize(
    ("word", "finding"),
    [
        ("~robot.motors.gripper.rest", "robot.motors.gripper.rest must be given"),
        ("~robot.motors.gripper.stop", "robot.motors.gripper.stop must be given"),
        ("~robot.motors.gripper.low", "robot.motors.gripper.low must be given"),
        ("~robot.motors.gripper", "drives gripper.pos, which has no limits"),
        ("robot.motors.gripper.max_step=nan", "must be finite and above 0"),
        ("robot.safety.max_lode=1", "robot.safety.max_load"),
        ("robot.port=null", "robot.port must be given"),
        ("robot.id=other", "There is no calibration file"),
        ("robot.type=so101_folower", "Did you mean so101_follower"),
        ("robot.options.use_degree=true", "Did you mean use_degrees"),
        ("teleop=so101_leader", "teleop.port must be given"),
        ("role=record", "needs a teleoperator"),
    ],
)
def test_a_robot_that_is_not_fully_declared_is_refused(word, finding, check, arm):
    status, said = check(*arm.overrides, word)
    assert status == 2 and finding in said


def test_a_port_with_nothing_on_it_is_an_error(check, arm, tmp_path):
    status, said = check(*arm.overrides, f"robot.port={tmp_path / 'unplugged'}")
    assert status == 2 and "Check robot.port, the cable" in said
