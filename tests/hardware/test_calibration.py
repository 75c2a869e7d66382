"""Calibration files, and converting through them, held against LeRobot's own motor bus."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robots.errors import InputError
from robots.hardware.calibration import half_ranges, read_calibration
from robots.so101.kinematics import JOINTS, NAMES, UNITS
from robots.spec import Feature, RobotSpec
from robots.units import Conversion
from tests.hardware.recordings import calibration, lerobot_bus, read, saved, sent

NORMALIZED = ("normalized",) * 5 + ("percent",)


def to_degrees(entries, model="sts3215"):
    device = SimpleNamespace(bus=lerobot_bus(entries, "degrees", model))
    return Conversion.between(NAMES, NORMALIZED, UNITS, half_ranges(device))


def joints(values):
    return st.lists(values, min_size=6, max_size=6).map(np.array)


@pytest.mark.parametrize("model", ["sts3215", "xl330-m288"])
@given(inverted=st.sets(st.sampled_from(JOINTS)), ticks=joints(st.integers(0, 4095)))
def test_a_reading_is_what_the_bus_would_have_normalized(model, inverted, ticks):
    entries = calibration(inverted)
    degrees, normalized = (lerobot_bus(entries, unit, model) for unit in ("degrees", "normalized"))
    converted = to_degrees(entries, model).inverse()(read(degrees, ticks))
    assert converted == pytest.approx(read(normalized, ticks), abs=1e-4)


@pytest.mark.parametrize("model", ["sts3215", "xl330-m288"])
@given(inverted=st.sets(st.sampled_from(JOINTS)), goal=joints(st.integers(-130, 130)))
def test_a_goal_reaches_the_tick_that_the_bus_would_have_sent(model, inverted, goal):
    entries = calibration(inverted)
    degrees, normalized = (lerobot_bus(entries, unit, model) for unit in ("degrees", "normalized"))
    goal = goal + 0.0137  # off the borders between two ticks, where rounding decides
    gap = sent(degrees, to_degrees(entries, model)(goal)) - sent(normalized, goal)
    assert not gap[np.abs(goal) < 100].any()
    assert np.abs(gap).max() <= 1  # the end of the range is such a border


def test_an_action_that_is_not_finite_stays_so_for_the_guard_to_see():
    converted = to_degrees(calibration())(np.array([np.inf, np.nan, 0, 0, 0, 0]))
    assert np.isfinite(converted).tolist() == [False, False, True, True, True, True]


def test_an_inverted_joints_bounds_stay_in_order():
    action = Feature((6,), names=NAMES, low=(-50.0,) * 6, high=(100.0,) * 6, max_step=(10.0,) * 6)
    converted = to_degrees(calibration(["wrist_roll"])).spec(RobotSpec("", {}, action)).action
    assert (converted.low[4], converted.high[4], converted.max_step[4]) == (-180, 90, 18)
    assert (converted.low[5], converted.high[5], converted.units) == (-50, 100, UNITS)


@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    number=st.sampled_from([int, float, str]),
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path_factory, encoding, newline, number):
    entries, path = calibration(["elbow_flex"]), tmp_path_factory.mktemp("saved") / "arm.json"
    written = {name: {k: number(v) for k, v in entry.items()} for name, entry in entries.items()}
    path.write_text(json.dumps(written, indent=4), encoding, newline=newline)
    assert {name: vars(motor) for name, motor in read_calibration(path).items()} == entries


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"drive_mode": "n/a"}, "'gripper.drive_mode' is 'n/a', where a whole number"),
        ({"range_min": 7.5}, "'gripper.range_min' is 7.5, where a whole number"),
        ({"range_max": float("nan")}, "'gripper.range_max' is nan"),
        ({"range_max": None}, "'gripper.range_max' is None"),
        ({"range\x1b": 1}, r"'gripper.range\\x1b' is not a field"),
    ],
)
def test_a_bad_figure_is_named(change, cause, tmp_path):
    entries = calibration()
    entries["gripper"] |= change
    with pytest.raises(InputError, match=cause):
        read_calibration(saved(entries, tmp_path / "arm.json"))


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text(max_size=3),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(st.sampled_from(["gripper", "id", "homing_offset"]), inner)
        ),
    ).filter(lambda stored: stored != {})
)
def test_any_other_json_is_refused_in_words(tmp_path_factory, stored):
    with pytest.raises(InputError, match="The calibration file"):
        read_calibration(saved(stored, tmp_path_factory.mktemp("odd") / "arm.json"))
