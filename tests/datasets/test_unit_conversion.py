"""`dataset to_units=`, against what LeRobot's bus would have recorded in those units."""

from dataclasses import replace

import numpy as np
import pytest

from greenroom import cli
from replay.datasets.demonstrations import load_demonstrations
from replay.datasets.reader import open_dataset
from replay.datasets.settings import DataSettings
from replay.datasets.writer import write_dataset
from replay.episode import Episode
from robots.errors import InputError
from robots.so101.kinematics import NAMES, UNITS
from robots.so101.reach import Reach
from robots.spec import STATE, Feature, RobotSpec
from tests.hardware.recordings import SPEC, calibration, lerobot_bus, read, record, saved

ENTRIES = calibration(["elbow_flex"])


def convert(source, *words):
    return cli.run(["dataset", str(source), f"output={source.parent / 'new'}", *words])


@pytest.mark.parametrize(("old", "new"), [("normalized", "degrees"), ("degrees", "normalized")])
def test_it_becomes_what_the_arm_would_have_recorded(old, new, tmp_path):
    file = saved(ENTRIES, tmp_path / "arm.json")
    source = record(tmp_path / "old", ENTRIES, old)
    assert convert(source, f"to_units={new}", f"calibration={file}") == 0
    found, wanted = (
        open_dataset(tmp_path / "new"),
        open_dataset(record(tmp_path / "w", ENTRIES, new)),
    )
    for one, other in zip(found.vector_episodes, wanted.vector_episodes, strict=True):
        np.testing.assert_allclose(one.actions, other.actions, atol=1e-4)
        np.testing.assert_allclose(one.observations[STATE], other.observations[STATE], atol=1e-4)
    units = ({"degrees": "deg"}.get(new, new),) * 5 + ("percent",)
    assert found.spec.action.units == found.spec.observations[STATE].units == units


def test_training_for_a_robot_in_degrees_names_the_command_that_makes_the_data_fit(tmp_path):
    source, robot = record(tmp_path / "old", ENTRIES, "normalized"), Reach(1).spec
    for stated in (None, ("normalized",)):
        with pytest.raises(InputError, match="dataset PATH to_units=degrees calibration="):
            load_demonstrations(DataSettings((str(source),), units=stated), 0, robot)
    convert(source, "to_units=degrees", f"calibration={saved(ENTRIES, tmp_path / 'arm.json')}")
    data = load_demonstrations(DataSettings((str(tmp_path / "new"),)), 0, robot)
    assert data.summary.units == UNITS


def test_two_arms_go_through_a_file_each(tmp_path):
    sides = {"left": calibration(["shoulder_pan"]), "right": calibration()}
    ticks = np.full((4, 6), 2600)
    both = {
        unit: np.hstack([read(lerobot_bus(entries, unit), ticks) for entries in sides.values()])
        for unit in ("normalized", "degrees")
    }
    joints = Feature((12,), names=tuple(f"{side}_{name}" for side in sides for name in NAMES))
    episode = Episode("0", {STATE: both["normalized"]}, both["normalized"])
    write_dataset(tmp_path / "old", RobotSpec("bi_so_follower", {STATE: joints}, joints), [episode])
    files = [saved(sides[side], tmp_path / f"arms_{side}.json") for side in ("right", "left")]
    words = ["units=normalized", "to_units=degrees", f"calibration=[{files[0]},{files[1]}]"]
    assert convert(tmp_path / "old", *words) == 0
    (converted,) = open_dataset(tmp_path / "new").vector_episodes
    np.testing.assert_allclose(converted.actions, both["degrees"], atol=1e-4)


@pytest.mark.parametrize(
    ("robot", "words", "cause"),
    [
        ("so101", ["to_units=degrees", "calibration=arm.json"], "State them: units=normalized"),
        ("so101", ["to_units=degrees", "units=normalized"], "needs calibration=FILE.json"),
        ("so101", ["to_units=degrees", "units=radians", "calibration=arm.json"], "gripper.pos"),
        ("so101", ["to_units=degrees", "units=normalized", "calibration=x"], "x cannot be read"),
        ("mine", ["to_units=degrees", "units=normalized", "calibration=arm.json"], "inverts"),
    ],
)
def test_nothing_is_converted_on_a_guess(robot, words, cause, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(ENTRIES, tmp_path / "arm.json")
    spec = replace(SPEC, name=robot)
    assert convert(record(tmp_path / "old", ENTRIES, "normalized", True, spec), *words) == 2
    assert cause in capsys.readouterr().err and not (tmp_path / "new").exists()
