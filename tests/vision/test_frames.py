import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from greenroom_link.frames import cropped_size, describe_fit, fit_frames
from greenroom_link.layout import Layout
from replay.datasets.opening import open_matched
from replay.datasets.settings import DataSettings
from replay.datasets.writer import write_dataset
from replay.episode import Episode
from robots.errors import InputError
from robots.spec import STATE, Feature, RobotSpec

TOP = "observation.images.top"
SIDES = st.integers(1, 12)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@given(SIDES, SIDES, st.integers(0, 20), st.integers(0, 20))
def test_each_pixel_is_the_mean_of_the_area_that_it_covers(height, width, taller, wider):
    frame = noise(height + taller, width + wider, 3)
    rows, columns = cropped_size(frame.shape, (height, width))
    assert abs(rows * width - columns * height) <= max(height, width) / 2  # nothing is stretched
    top, left = (len(frame) - rows) // 2, (frame.shape[1] - columns) // 2
    fine = frame[top : top + rows, left : left + columns].repeat(height, 0).repeat(width, 1)
    wanted = fine.reshape(height, rows, width, columns, 3).mean(axis=(1, 3))
    assert np.abs(fit_frames(frame, (height, width)) - wanted).max() <= 0.5
    assert np.array_equal(
        fit_frames(frame[None], (height, width))[0], fit_frames(frame, (height, width))
    )


@pytest.mark.parametrize("side", range(511, 519))
def test_the_sums_of_a_white_frame_do_not_overflow(side):
    assert (fit_frames(np.full((side, side, 3), 255, np.uint8), (2, 2)) == 255).all()


def test_a_crop_is_told():
    assert describe_fit((480, 640, 3), (32, 32, 3)) == (
        "640x480 frames are cropped to the middle 480x480 and averaged down to 32x32"
    )
    assert "cropped" not in describe_fit((480, 640, 3), (24, 32, 3))


def test_a_link_client_sends_the_servers_size(caplog):
    layout = Layout(gymnasium.spaces.Dict(top=spaces.Box(0, 255, (48, 64, 3), np.uint8)))
    layout.fit_images([{"group": "images", "names": ["top"], "shape": [16, 16, 3]}])
    frames = noise(2, 48, 64, 3)
    assert np.array_equal(layout.to_arrays({"top": frames})["top"], fit_frames(frames, (16, 16)))
    assert "cropped to the middle 48x48" in caplog.text


def test_a_dataset_is_brought_to_the_robots_size_or_to_one_that_is_asked_for(tmp_path):
    def spec(*size):
        features = {STATE: Feature((1,)), TOP: Feature((*size, 3), "uint8")}
        return RobotSpec("eye", features, Feature((1,)), 10)

    frames, zeros = noise(3, 24, 30, 3), np.zeros((3, 1), np.float32)
    write_dataset(tmp_path / "d", spec(24, 30), [Episode("t", {STATE: zeros, TOP: frames}, zeros)])
    paths = (str(tmp_path / "d"),)
    stored = open_matched(DataSettings(paths), None)[0][0].episode(0).observations[TOP]
    for settings, robot in (
        (DataSettings(paths), spec(8, 8)),
        (DataSettings(paths, image_size=(8, 8)), None),
    ):
        (dataset,), found, _ = open_matched(settings, robot)
        assert found.observations[TOP].shape == (8, 8, 3)
        assert np.array_equal(dataset.episode(0).observations[TOP], fit_frames(stored, (8, 8)))
        assert any("cropped to the middle 24x24" in line for line in dataset.findings)
    with pytest.raises(InputError, match=r"has the shape \[24, 30, 3\]"):
        open_matched(DataSettings(paths), spec(32, 32))
