"""`check` from the command line, on the virtual arm."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import tests.hardware.plugins  # noqa: F401
from greenroom import cli
from greenroom.attach.settings import read_settings
from greenroom.checkpoints.format import Checkpoint
from greenroom.checkpoints.loading import Origin, policy_files
from robots.checks.device import calibrated_half_ranges, check_robot
from robots.checks.findings import Findings
from robots.recipe import Recipe
from robots.so101.kinematics import NAMES
from tests.hardware.arms import RELEASED_CONFIG
from tests.hardware.recordings import START, calibration, lerobot_bus, read, record, saved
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
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.policies.act.processor_act import make_act_pre_post_processors

    folder = tmp_path_factory.mktemp("act") / "pretrained_model"
    config = ACTConfig(
        input_features={
            "observation.state": PolicyFeature(FeatureType.STATE, (6,)),
            "observation.images.top": PolicyFeature(FeatureType.VISUAL, (3, 48, 64)),
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        device="cpu",
        dim_model=16,
        dim_feedforward=16,
        n_encoder_layers=1,
        use_vae=False,
        pretrained_backbone_weights=None,
    )
    joints = {"mean": 0.0, "std": 30.0, "min": -120.0, "max": 90.0}
    tensors = {name: torch.full((6,), value) for name, value in joints.items()}
    statistics = {"observation.state": tensors, "action": tensors}
    statistics["observation.images.top"] = dict.fromkeys(("mean", "std"), torch.ones(3, 1, 1))
    for part in (ACTPolicy(config), *make_act_pre_post_processors(config, statistics)):
        part.save_pretrained(folder)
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
    assert {event["event"] for event in arm.events()} == {"start", "read"}


def test_every_finding_is_listed_at_once_and_attach_goes_no_further(check, arm, tmp_path):
    pendulum = Recipe("robots.gym.GymRobot", {"id": "Pendulum-v1"})
    path = save(tmp_path / "pendulum", pendulum, learner={"device": "cuda"})
    entries = json.loads((arm.folder / "virtual.json").read_text())
    edit(arm.folder / "virtual.json", gripper=entries["gripper"] | {"homing_offset": 1})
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


def test_the_device_that_auto_chose_is_warned_of_unless_the_policy_runs_on_it(
    check, tmp_path, monkeypatch
):
    snapshot = untrained_snapshot(Recipe("robots.so101.reach.Reach"))
    origin = Origin("run", {"learner": {"device": "auto"}}, device="cuda")
    path = Checkpoint.write(tmp_path / "reach", 0, policy_files(snapshot, origin)).path
    assert "trained on the device cuda, and runs here on cpu" in check(f"checkpoint={path}")[1]
    asked = []  # any GPU is stood in for by the CPU
    monkeypatch.setattr(
        "policies.policy.usable_device", lambda name, *_: asked.append(name) or "cpu"
    )
    status, said = check(f"checkpoint={path}", "device=cuda:1")
    assert status == 0 and "trained on the device" not in said and asked == ["cuda:1"] * 2
    status, said = check("link.address=127.0.0.1:1", "device=cuda")
    assert status == 2 and "set actors.device there" in said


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


def set_action_range(act, low, high):
    from safetensors.numpy import load_file, save_file

    path = next(act.glob("policy_postprocessor*.safetensors"))
    ends = {"action.min": np.full(6, low, np.float32), "action.max": np.full(6, high, np.float32)}
    save_file(load_file(path) | ends, path)


@pytest.mark.parametrize(
    ("ends", "words", "status", "finding"),
    [
        ((-99, 99), [], 2, "State them: units=normalized"),
        ((-99, 99), ["units=normalized"], 0, "is in normalized, and is converted"),
        ((-120, 90), ["units=normalized"], 2, "it is in degrees (its values reach 120)"),
        ((-20, 190), [], 2, "whose degrees had another zero"),
        ((-2, 2), ["units=radians"], 2, "No calibration converts gripper.pos from rad"),
    ],
)
def test_a_lerobot_policys_units_are_proven_or_stated(ends, words, status, finding, check, act):
    set_action_range(act, *ends)
    found, said = check("robot=so101_real", CAMERA.format("top", 64), f"checkpoint={act}", *words)
    assert found == status and finding in said


@pytest.mark.parametrize("given", [False, True])
def test_a_lerobot_policy_has_the_units_and_start_of_its_data(given, check, act, tmp_path):
    set_action_range(act, -99, 99)
    shutil.rmtree(tmp_path / "cubes")
    folder = record(tmp_path / ("moved/cubes" if given else "cubes"), calibration(), "normalized")
    saved(calibration(), tmp_path / "mine.json")
    robot = ["robot=so101_real", "robot.id=mine", f"robot.calibration_dir={tmp_path}"]
    words = [CAMERA.format("top", 64), f"checkpoint={act}", *[f"dataset={folder}"] * given]
    status, said = check(*robot, *words)
    start = read(lerobot_bus(calibration(), "degrees"), START)
    assert status == 0 and f"shoulder_pan {start[0]:.1f}, shoulder_lift {start[1]:.1f}" in said


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"type": "someones_own"}, "no policy of the type someones_own"),
        ({"temporal_ensemble_coeff": 0.01}, "must be 1 when using temporal ensembling"),
        ({"dim_feedforward": 32}, "weights do not fit"),
        ({"newer_option": 1}, "act has no newer_option"),
    ],
)
def test_a_lerobot_policy_that_attach_could_not_run_is_an_error(change, finding, check, act):
    edit(act / "config.json", **change)
    status, said = check(f"checkpoint={act}")
    assert status == 2 and finding in said


@pytest.mark.parametrize(
    ("camera", "finding"),
    [(("wrist", 64), "needs camera top; the robot has wrist"), (("top", 32), "top.width=64")],
)
def test_cameras_are_matched_by_name_and_size(camera, finding, check, arm, act):
    status, said = check(*arm.overrides, CAMERA.format(*camera), f"checkpoint={act}")
    assert status == 2 and finding in said


def test_a_lerobot_policy_is_given_a_camera_of_another_name(check, arm, act):
    words = [*arm.overrides, CAMERA.format("wrist", 64), "policy.rename=[wrist:top]"]
    status, said = check(*words, f"checkpoint={act}")
    assert status == 0, said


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
        ("robot.motors.gripper.max_step=nan", "max_step=nan: it should be a number"),
        ("robot.safety.max_lode=1", "robot.safety.max_load"),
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


def test_with_no_port_the_calibration_is_read_but_attach_is_refused(check, tmp_path):
    saved(calibration(), tmp_path / "mine.json")
    robot = ["robot=so101_real", "robot.id=mine", f"robot.calibration_dir={tmp_path}"]
    status, said = check(*robot)
    assert status == 0 and "shoulder_pan: -114.2 to 114.2 deg" in said
    status, said = check(*robot, "episodes=0", command="attach")
    assert status == 2 and "robot.port must be given" in said
    status, said = check(*robot, "robot.id=other")
    assert status == 2 and "right one of: mine" in said


@pytest.mark.parametrize(
    ("change", "status", "finding"),
    [
        ({"range_max": 2000}, 2, "from 2000 to 2000"),
        ({"range_max": 1000}, 2, "from 2000 to 1000"),
        ({"range_max": 2100}, 0, "9 degrees of travel"),
        ({"drive_mode": "n/a"}, 2, "'gripper.drive_mode' is 'n/a'"),
        (None, 2, "is of the motors"),
    ],
)
def test_with_no_port_the_calibration_is_judged(change, status, finding, check, tmp_path):
    entries = calibration()
    gripper = entries.pop("gripper")
    saved(entries | ({"gripper": gripper | change} if change else {}), tmp_path / "mine.json")
    found, said = check("robot=so101_real", "robot.id=mine", f"robot.calibration_dir={tmp_path}")
    assert found == status and finding in said


def test_the_drivers_load_a_calibration_that_an_editor_has_saved(check, arm):
    path = arm.folder / "virtual.json"
    path.write_text(re.sub(r": (-?\d+)", r": \1.0", path.read_text()), "utf-8-sig")
    leader = [word.replace("robot.", "teleop.") for word in arm.overrides[1:]]
    status, said = check(*arm.overrides, "teleop=so101_leader", *leader)
    assert status == 0, said


def test_two_arms_are_read_and_converted_each_by_its_own_file(tmp_path):
    saved(calibration(), tmp_path / "pair_left.json")
    saved(calibration(["wrist_roll"]), tmp_path / "pair_right.json")
    one = read_settings(["robot=so101_real"]).robot
    motors = {f"{side}_{n}": motor for side in ("left", "right") for n, motor in one.motors.items()}
    ports = {f"{side}_arm_config": {"port": None} for side in ("left", "right")}
    where = {"id": "pair", "calibration_dir": str(tmp_path), "options": ports}
    pair = replace(one, type="bi_so_follower", motors=motors, workspace=None, **where)
    findings = Findings()
    check_robot(pair, findings, needs_port=False)
    assert not findings.errors and "right_shoulder_pan: -114.2" in findings.notes[-1]
    halves = calibrated_half_ranges(pair)
    assert (halves["left_wrist_roll"], halves["right_wrist_roll"]) == (180, -180)


def zero_row(printed, joint):
    return re.search(rf"{joint} +([-.\d]+) +([-.\d]+) +(\S+)\n", printed).groups()


def test_an_arm_held_in_the_zero_pose_shows_its_offsets(check, make_arm):
    arm = make_arm()
    arm.cause("move shoulder_lift 8", "move elbow_flex -6")
    status, printed = check(*arm.overrides, "robot.motors.elbow_flex.zero_offset=-5")
    assert status == 0 and not arm.events("goal") and not arm.events("torque")
    assert zero_row(printed, "shoulder_lift") == ("0.0", "0.0", "8.0")
    assert zero_row(printed, "elbow_flex") == ("-5.0", "0.0", "-6.0")


def test_a_calibration_gives_the_reading_of_the_pose_that_was_held(check, tmp_path):
    saved(calibration(), tmp_path / "mine.json")
    _, printed = check("robot=so101_real", "robot.id=mine", f"robot.calibration_dir={tmp_path}")
    held = read(lerobot_bus(calibration(), "degrees"), np.full((1, 6), 2047))[0]
    assert np.abs(held[:4]).max() > 3
    for name, reading in zip(NAMES[:5], held, strict=False):
        assert zero_row(printed, name.removesuffix(".pos"))[1:] == (f"{reading:.1f}", "-")


def test_readings_under_the_table_are_blamed_on_the_zeros(check, arm):
    assert "under the table" not in check(*arm.overrides)[1]
    assert (
        "under the table" in check(*arm.overrides, "robot.motors.shoulder_lift.zero_offset=-9")[1]
    )


def test_a_copy_of_the_released_config_is_told_what_to_change(check):
    status, printed = check(f"robot={RELEASED_CONFIG}")
    assert status == 0 and "hull_points" in printed
    assert "shoulder_lift.max_step=6 may be too little" in printed


def test_a_released_pace_that_the_larger_step_limit_has_quickened_is_warned_of(check):
    assert "150 deg a second" in check("robot=so101_real", "robot.safety.slow_steps=0.25")[1]
    assert "slow_steps" not in check("robot=so101_real", "robot.safety.slow_steps=0.05")[1]


def test_a_recording_that_attach_would_refuse_does_not_pass(check, tmp_path):
    words = ["robot=so101", "role=record", "teleop=so101_leader", f"output={tmp_path / 'demos'}"]
    status, said = check(*words)
    assert status == 2 and "task must say" in said
    assert check(*words, "task=Wave")[0] == 0 and not (tmp_path / "demos").exists()
    record(tmp_path / "demos", calibration(), "normalized")
    status, said = check(*words, "task=Wave")
    assert status == 2 and "The units of action differ" in said


def test_a_tilde_that_the_shell_left_is_the_home_folder(check, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    saved(calibration(), tmp_path / "mine.json")
    record(tmp_path / "demos", calibration(), "degrees")
    policy = save(tmp_path / "reach", Recipe("robots.so101.reach.Reach"))
    robot = ["robot=so101_real", "robot.id=mine", "robot.calibration_dir=~/"]
    assert check(*robot, f"checkpoint={policy}", "dataset=~/demos")[0] == 0


def test_a_camera_that_does_not_open_is_an_error_once_there_is_a_port(check, arm, tmp_path):
    absent = f"type:opencv,index_or_path:{tmp_path / 'video9'},width:64,height:48,fps:30"
    cameras = [CAMERA.format("top", 64), f"robot.cameras.wrist={{{absent}}}"]
    status, said = check(*arm.overrides, *cameras)
    assert status == 2 and "camera wrist does not open" in said and "camera top" not in said
    assert check("robot=so101_real", *cameras)[0] == 0
