"""A policy's units, its start and whether it runs, from training to `check`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from actors.checks.policy import is_from_stiff_twin
from actors.robot.card import PolicyCard
from greenroom import cli
from greenroom.attach.inspection import inspect
from greenroom.attach.settings import read_settings
from greenroom.checkpoints.format import Checkpoint
from greenroom.checkpoints.loading import Origin, load_saved_policy, policy_files
from greenroom.run.request import new_config, new_run, resumed_run
from policies.network_settings import NETWORK_POLICY
from policies.policy import Policy, build_policy
from robots.hardware.limits import Limits
from robots.recipe import Recipe
from robots.so101.kinematics import UNITS
from robots.so101.lift import Lift
from robots.spec import STATE
from robots.units import with_joint_units
from tests.hardware.recordings import START, calibration, lerobot_bus, read, record, saved
from tests.running import train
from tests.snapshots import untrained_snapshot

ENTRIES = calibration(["elbow_flex"])
START_DEGREES = read(lerobot_bus(ENTRIES, "degrees"), START)
CLONE = ["+exp=bc", "total_updates=2", "learner.batch_size=4", "eval=none"]
REACH = Recipe("robots.so101.reach.Reach")


@pytest.fixture
def checked(tmp_path):
    """What `check` finds for an arm in degrees that has `ENTRIES` as its calibration."""
    saved(ENTRIES, tmp_path / "arm.json")
    arm = ["robot=so101_real", "robot.id=arm", f"robot.calibration_dir={tmp_path}"]
    return lambda *words: inspect(read_settings([*arm, *words]), needs_port=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    record(folder / "ticking", ENTRIES, "normalized")
    record(folder / "smooth", ENTRIES, "normalized", smoothed=True)
    return folder


def home(found):
    assert not found.findings.errors
    return Limits(found.device.settings, {}).home


def said(found, kind):
    return "\n".join(getattr(found.findings, kind))


def store(path, snapshot, config=(), start=None):
    files = policy_files(snapshot, Origin("run", dict(config), start))
    return Checkpoint.write(path, 0, files).path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"), [("ticking", []), ("smooth", ["data.units=[normalized]"])]
)
def test_a_clone_keeps_its_datas_units_and_start(name, words, data, checked, tmp_path):
    copy = shutil.copytree(data / name, tmp_path / name)
    train(tmp_path / "run", *CLONE, f"data.paths=[{copy}]", *words)
    copy.rename(tmp_path / "gone")
    found = checked(f"checkpoint={tmp_path / 'run'}")
    assert home(found) == pytest.approx(START_DEGREES, abs=1e-3)
    assert "is in normalized, and is converted" in said(found, "notes")
    assert f"elbow_flex {START_DEGREES[2]:.1f}" in said(found, "notes")
    contradicted = checked(f"checkpoint={tmp_path / 'run'}", "units=degrees")
    assert "known to be in normalized" in said(contradicted, "errors")


@pytest.mark.parametrize("robot", [[], ["robot=so101_reach"]])
def test_units_that_training_only_assumed_must_be_stated(robot, data, checked, tmp_path):
    train(tmp_path / "run", *CLONE, f"data.paths=[{data / 'smooth'}]", *robot)
    policy = f"checkpoint={tmp_path / 'run'}"
    assert "State them: units=normalized" in said(checked(policy), "errors")
    assert home(checked(policy, "units=normalized")) == pytest.approx(START_DEGREES, abs=1e-3)
    assert checked(policy, "units=degrees").to_arm is None


def test_a_checkpoint_that_stored_neither_gets_both_from_its_data(data, checked, tmp_path):
    train(tmp_path / "run", *CLONE, f"data.paths=[{data / 'smooth'}]")
    snapshot = load_saved_policy(tmp_path / "run").snapshot
    at_hand = store(tmp_path / "old", snapshot, {"data": {"paths": [str(data / "ticking")]}})
    moved = store(tmp_path / "moved", snapshot, {"data": {"paths": ["/gone/ticking"]}})
    other = store(tmp_path / "other", snapshot, {"data": {"paths": ["/gone/cubes"]}})
    given = f"dataset={data / 'ticking'}"
    for words in ([f"checkpoint={at_hand}"], [f"checkpoint={moved}", given]):
        assert home(checked(*words)) == pytest.approx(START_DEGREES, abs=1e-3)
    assert "State them: units=" in said(checked(f"checkpoint={other}", given), "errors")


@pytest.mark.slow
def test_the_start_outlasts_a_resume_and_passes_to_a_run_on_a_real_robot(data, tmp_path):
    lift = store(tmp_path / "lift", untrained_snapshot(REACH), start=(1.0, 2, 3, 4, 5, 6))
    words = [
        "+exp=so101_reach",
        "robot=so101_real",
        "link.port=0",
        f"init_from={lift}",
        "eval=none",
    ]
    run = new_run(new_config([*words, f"run_dir={tmp_path / 'real'}"]), words, None)
    run.folder.close()
    assert run.store.origin.start == (1, 2, 3, 4, 5, 6)

    train(tmp_path / "clone", *CLONE, f"data.paths=[{data / 'ticking'}]")
    run = resumed_run(tmp_path / "clone", [], None)
    run.folder.close()
    assert run.store.origin.start == pytest.approx(read(lerobot_bus(ENTRIES, "normalized"), START))


def test_a_twin_policy_starts_where_its_task_does_unless_the_user_says(checked, tmp_path):
    small = ["total_steps=1", "rollout={envs:2,shard_size:2,steps:4}", "eval=none"]
    small += ["learner.minibatch_size=8"]
    train(tmp_path / "run", "robot=so101_lift", *small)
    assert load_saved_policy(tmp_path / "run").origin.start == tuple(Lift.home)

    config = {"robot": {"_target_": "robots.so101.lift.Lift"}, "replay": {"tables": {"queue": {}}}}
    policy = f"checkpoint={store(tmp_path / 'old', untrained_snapshot(REACH), config)}"
    assert home(checked(policy)).tolist() == Lift.home.tolist()
    for word in ("robot.motors.wrist_flex.home=20", "robot.motors={wrist_flex:{home:20}}"):
        assert home(checked(policy, word)).tolist() == [*Lift.home[:3], 20, *Lift.home[4:]]
    assert home(checked(policy, "start=home")).tolist() == home(checked()).tolist()


@pytest.mark.parametrize(
    ("start", "kind", "finding"),
    [
        (None, "warnings", "not known where the policy's episodes started"),
        ((0.0, 170, 0, 0, 0, 0), "errors", "shoulder_lift at 170.0, outside its limits"),
        ((0.0, 80, 30, 0, 0, 0), "errors", "outside the workspace"),
    ],
)
def test_a_start_that_is_unknown_or_unsafe_is_reported(start, kind, finding, checked, tmp_path):
    path = store(tmp_path / "policy", untrained_snapshot(REACH), start=start)
    assert finding in said(checked(f"checkpoint={path}"), kind)


def test_the_card_carries_the_start_and_may_lack_it():
    card = replace(PolicyCard.of(untrained_snapshot(REACH)), start=(1.0, 2.0))
    sent = json.loads(json.dumps(card.to_json()))
    assert PolicyCard.from_json(sent) == card
    del sent["start"]
    assert PolicyCard.from_json(sent) == replace(card, start=None)


class Broken(Policy):
    def forward(self, observation):
        raise KeyError("wrist")


@pytest.mark.parametrize(
    ("target", "finding"),
    [("elsewhere.Policy", "cannot be imported"), (f"{__name__}.Broken", "KeyError: 'wrist'")],
)
def test_a_policy_that_cannot_be_built_or_run_is_an_error(target, finding, tmp_path, capsys):
    snapshot = replace(
        untrained_snapshot(REACH), policy=Recipe(target), weights={}, numpy_predictor=None
    )
    assert cli.run(["check", f"checkpoint={store(tmp_path / 'policy', snapshot)}"]) == 2
    assert finding in capsys.readouterr().out


def test_a_policy_that_gives_no_numbers_or_is_too_slow_is_an_error(checked, tmp_path):
    snapshot = untrained_snapshot(REACH)
    slow = checked(
        f"checkpoint={store(tmp_path / 'a', snapshot)}", "robot.safety.action_timeout=1e-9"
    )
    assert "Raise robot.safety.action_timeout" in said(slow, "errors")
    weights = {k: v * (np.nan if "bias" in k else 1) for k, v in snapshot.weights.items()}
    diverged = store(tmp_path / "b", replace(snapshot, weights=weights))
    assert "an action is 6 finite numbers" in said(checked(f"checkpoint={diverged}"), "errors")


def test_the_stiff_twin_is_told_by_its_elbow(checked, tmp_path):
    snapshot = untrained_snapshot(REACH)

    def with_elbow(high):
        action = snapshot.spec.action
        bounds = (*action.high[:2], high, *action.high[3:])
        return replace(snapshot.spec, action=replace(action, high=bounds))

    assert not is_from_stiff_twin(with_elbow(96.8))
    assert not is_from_stiff_twin(replace(with_elbow(83.1), name="so101_follower"))
    path = store(tmp_path / "old", replace(snapshot, spec=with_elbow(83.1)))
    assert "trained on the first twin" in said(checked(f"checkpoint={path}"), "warnings")


def test_a_normalized_policy_keeps_the_calibrations_zero(data, checked, tmp_path):
    train(tmp_path / "run", *CLONE, f"data.paths=[{data / 'smooth'}]")
    words = [f"checkpoint={tmp_path / 'run'}", "robot.motors.wrist_flex.zero_offset=7"]
    found = checked(*words, "units=normalized", "robot.zero=model")
    assert home(found) == pytest.approx(START_DEGREES - [0, 0, 0, 7, 0, 0], abs=1e-3)
    seen = found.to_arm.inverse()(home(found))
    assert seen == pytest.approx(read(lerobot_bus(ENTRIES, "normalized"), START), abs=1e-3)
    in_degrees = checked(*words, "units=degrees", "robot.zero=model")
    assert "Set robot.zero=calibration" in said(in_degrees, "warnings")


def from_a_recording(units):
    """It reads only its joints, and names no data."""
    twins = untrained_snapshot(REACH).spec
    spec = replace(twins, name="so101_follower", observations={STATE: twins.observations[STATE]})
    return build_policy(Recipe(NETWORK_POLICY), with_joint_units(spec, units)).snapshot(0)


def test_a_policy_that_names_no_data_takes_no_datasets_word_for_its_units(data, checked, tmp_path):
    policy = f"checkpoint={store(tmp_path / 'policy', from_a_recording(None))}"
    assert "State them: units=" in said(checked(policy, f"dataset={data / 'ticking'}"), "errors")


def test_recording_begins_at_no_start_whose_units_are_unknown(checked, tmp_path):
    start = tuple(read(lerobot_bus(ENTRIES, "normalized"), START).tolist())
    words = [f"checkpoint={store(tmp_path / 'policy', from_a_recording(None), start=start)}"]
    words += ["role=record", "teleop=so101_leader"]
    assert home(checked(*words)).tolist() == home(checked()).tolist()
    assert home(checked(*words, "units=normalized")) == pytest.approx(START_DEGREES, abs=1e-3)


def test_a_policy_from_a_recording_is_not_given_the_models_zero_unawares(checked, tmp_path):
    def is_warned_of(snapshot, name):
        policy = f"checkpoint={store(tmp_path / name, snapshot)}"
        found = checked(policy, "robot.motors.wrist_flex.zero_offset=7")
        return "Set robot.zero=calibration" in said(found, "warnings")

    assert is_warned_of(from_a_recording(UNITS), "recorded")
    assert not is_warned_of(untrained_snapshot(REACH), "simulated")
