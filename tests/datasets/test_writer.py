import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from replay.datasets import part
from replay.datasets.reader import open_dataset
from replay.datasets.writer import write_dataset
from robots.errors import InputError
from robots.spec import STATE, Feature, RobotSpec
from robots.task import Task
from tests.datasets import tiny
from tests.datasets.tiny import CAMERA, FILMED, SPEC


def test_everything_recorded_comes_back(tmp_path):
    joints = Feature(
        (2,), names=tiny.JOINTS, units=("deg", "percent"), low=(-np.inf, 0.0), high=(9.0, 9.0),
        max_step=(1.0, 2.0),
    )  # fmt: skip
    spec = RobotSpec(
        "arm", {STATE: joints, "observation.x": Feature((2,), privileged=True)}, joints, 30
    )
    full = tiny.episode(
        0, 3, spec,
        requested_actions=np.ones((3, 2), np.float32), interventions=np.array([False, True, True]),
        sampled_actions=np.zeros((3, 2), np.float32), log_probs=np.float32([-1, -2, -3]),
        versions=np.array([4, 4, 5]), terminated=True, success=True, task=Task("é", {"at": [1, 2]}),
    )  # fmt: skip
    bare = tiny.episode(1, 1, spec, rewards=None, final_observation=None, interrupted=True)
    for name, episodes in (("full first", [full, bare]), ("bare first", [bare, full])):
        write_dataset(tmp_path / name, spec, iter(episodes))
        dataset = open_dataset(tmp_path / name)
        assert (dataset.spec, dataset.version, dataset.findings) == (spec, "v3.0", ())
        for found, wanted in zip(dataset.episodes(), episodes, strict=True):
            tiny.assert_same(found, wanted)


@pytest.mark.parametrize(
    ("fps", "shape"),
    [(10, (16, 24, 3)), (None, (15, 9, 3)), (1 / 0.03, (8, 8, 1)), (29.97, (8, 8, 3))],
)
def test_lerobot_and_our_reader_load_what_we_write(tmp_path, monkeypatch, fps, shape):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(part, "MOST_VIDEO_SECONDS", 0.2)  # so that there are several files
    observations = {**SPEC.observations, CAMERA: Feature(shape, "uint8")}
    spec = RobotSpec("tiny", observations, Feature((1,), "int64", choices=(9,)), fps)
    episodes = [replace(e, actions=np.arange(len(e))[:, None]) for e in tiny.episodes(spec)]
    write_dataset(tmp_path / "data", spec, episodes)

    theirs = LeRobotDataset("local/tiny", root=tmp_path / "data", video_backend="pyav")
    assert (theirs.num_episodes, len(theirs)) == (3, 15)
    places = [(number, step) for number in range(3) for step in range(tiny.LENGTHS[number])]
    for index, (number, step) in enumerate(places):
        frame = theirs[index]
        assert frame[STATE].tolist() == [number, step]
        assert (frame["action"], frame["next.reward"]) == (step, step)
        assert frame["task"] == tiny.TASKS[number]
        assert frame[CAMERA].mean() * 255 == pytest.approx(tiny.shade(number, step), abs=3)
    np.testing.assert_allclose(theirs.meta.stats[STATE]["std"], np.std(places, axis=0), rtol=1e-6)
    assert theirs.meta.stats[CAMERA]["max"].tolist() == [[[220 / 255]]] * shape[2]

    ours = open_dataset(tmp_path / "data")
    assert (ours.spec, ours.findings) == (spec, ())
    for found, wanted in zip(ours.episodes(), episodes, strict=True):
        np.testing.assert_allclose(found.observations[CAMERA], wanted.observations[CAMERA], atol=3)
        np.testing.assert_equal(found.final_observation, wanted.final_observation)
        assert found.actions.dtype == np.int64


def test_an_existing_dataset_is_never_overwritten(tmp_path):
    write_dataset(tmp_path, SPEC, tiny.episodes())
    with pytest.raises(InputError, match="already exists"):
        write_dataset(tmp_path, SPEC, tiny.episodes()[:1])
    assert open_dataset(tmp_path).episode_count == 3


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "no episodes"),
        ([tiny.episode(0, 2, FILMED), tiny.episode(1, 2)], f"tiny-1 lacks {CAMERA}"),
        (
            [tiny.episode(0, 1, FILMED, actions=np.full((1, 2), np.nan))],
            "action that are not finite",
        ),
    ],
)
def test_a_failed_write_leaves_nothing(tmp_path, episodes, message):
    with pytest.raises(InputError, match=message):
        write_dataset(tmp_path / "data", FILMED, episodes)
    assert not list(tmp_path.iterdir())


def test_data_edited_by_other_tools_is_trusted_over_the_side_file(tmp_path):
    write_dataset(tmp_path, SPEC, tiny.episodes())

    def drop_the_first_episode(table):
        table = table.slice(tiny.LENGTHS[0])
        return tiny.with_column(table, "episode_index", table["episode_index"].to_numpy() - 1)

    tiny.edit_tables(tmp_path, drop_the_first_episode)
    dataset = open_dataset(tmp_path)
    assert [(len(e), e.final_observation) for e in dataset.episodes()] == [(3, None), (7, None)]
    assert any("edited after meta/greenroom.parquet" in finding for finding in dataset.findings)


def test_a_side_file_from_a_later_release_is_refused(tmp_path):
    write_dataset(tmp_path, SPEC, tiny.episodes())
    path = tmp_path / "meta/greenroom.parquet"
    header = {"greenroom": '{"format_version": 3}'}
    pq.write_table(pq.read_table(path).replace_schema_metadata(header), path)
    with pytest.raises(InputError, match="format version 3"):
        open_dataset(tmp_path)


@pytest.mark.slow
def test_writing_and_reading_need_neither_torch_nor_lerobot(tmp_path):
    write_dataset(tmp_path / "a", FILMED, tiny.episodes(FILMED))
    script = """
import sys
from replay.datasets.demonstrations import DataSettings, load_demonstrations
from replay.datasets.reader import open_dataset
from replay.datasets.writer import write_dataset
dataset = open_dataset(sys.argv[1])
write_dataset(sys.argv[2], dataset.spec, dataset.episodes())
load_demonstrations(DataSettings((sys.argv[2],)), 0)
assert not {"torch", "lerobot", "ray", "huggingface_hub"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a", tmp_path / "b"], check=True)
