"""Adding to a dataset, held against LeRobot's own writer and reader."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from replay.datasets.appending import add_episodes, check_addable
from replay.datasets.reader import open_dataset
from replay.episode import Episode
from replay.journal import EpisodeJournal
from replay.video import LIVE, LOSSLESS, VideoWriter
from robots.errors import InputError
from robots.spec import STATE, Feature, RobotSpec
from robots.task import Task

CAMERA = "observation.images.top"
JOINTS = Feature((2,), names=("pan.pos", "lift.pos"), units=("deg", "deg"))
SPEC = RobotSpec("arm", {STATE: JOINTS, CAMERA: Feature((64, 64, 3), "uint8")}, JOINTS, 30)
STEPS = 5


def joints(number):
    return np.float32([[120 + number, step] for step in range(STEPS)])


def frames(number):
    shades = 50 * number + 8 * np.arange(STEPS + 1, dtype=np.uint8)
    return np.broadcast_to(shades[:, None, None, None], (STEPS + 1, 64, 64, 3))


def filmed(folder, number, pictures=None, encoding=LIVE):
    path = folder / f"{number}.mp4"
    writer = VideoWriter(str(path), SPEC.observations[CAMERA], 30, encoding)
    for picture in frames(number) if pictures is None else pictures:
        writer.add(picture)
    writer.close()
    return Episode(
        f"e-{number}", {STATE: joints(number)}, joints(number), task=Task(f"task {number % 2}"),
        skipped_periods=np.arange(STEPS) * (number == 2), videos={CAMERA: path},
    )  # fmt: skip


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")


def record_with_lerobot(dataset, number):
    for state, picture in zip(joints(number), frames(number), strict=False):
        frame = {STATE: state, "action": state, CAMERA: picture.copy()}
        dataset.add_frame(frame | {"task": f"task {number % 2}"})
    dataset.save_episode()
    dataset.finalize()


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.utils.feature_utils import hw_to_dataset_features

    folder, motors = tmp_path_factory.mktemp("theirs") / "data", dict.fromkeys(JOINTS.names, float)
    features = hw_to_dataset_features(motors, "action")
    features |= hw_to_dataset_features(motors | {"top": (64, 64, 3)}, "observation")
    record_with_lerobot(LeRobotDataset.create("local/theirs", 30, features, root=folder), 0)
    return folder


def assert_lerobot_reads(folder, count=None):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/data", root=folder, video_backend="pyav")
    assert len(dataset) == STEPS * dataset.num_episodes and count in (None, dataset.num_episodes)
    for index in range(len(dataset)):
        row, (number, step) = dataset[index], divmod(index, STEPS)
        assert row[STATE].tolist() == [120 + number, step] and row["index"] == index
        assert row["task"] == f"task {number % 2}"
        assert row[CAMERA].mean() * 255 == pytest.approx(frames(number)[step, 0, 0, 0], abs=3)
    return dataset


def test_videos_enter_a_dataset_as_they_are_and_skips_are_no_input_of_a_policy(tmp_path):
    from lerobot.utils.feature_utils import dataset_to_policy_features

    episodes, folder = [filmed(tmp_path, number) for number in range(3)], tmp_path / "data"
    add_episodes(folder, SPEC, episodes[:2])
    add_episodes(folder, SPEC, episodes[1:])  # as after a kill, one is there already
    stored = [path.read_bytes() for path in sorted(folder.rglob("*.mp4"))]
    assert stored == [episode.videos[CAMERA].read_bytes() for episode in episodes]
    dataset = assert_lerobot_reads(folder, 3)
    assert [dataset[2 * STEPS + step]["skipped_periods"] for step in range(STEPS)] == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert set(dataset_to_policy_features(dataset.features)) == {STATE, CAMERA, "action"}
    ours = open_dataset(folder)
    assert ours.spec == SPEC and ours.findings == ("Episode 2 skips 10 control periods.",)
    assert ours.episode(1).final_observation[CAMERA] == pytest.approx(frames(1)[-1], abs=3)


def test_lerobot_and_we_take_turns_at_adding_to_its_dataset(theirs, tmp_path):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    folder = shutil.copytree(theirs, tmp_path / "data")
    assert check_addable(folder, SPEC) == []
    add_episodes(folder, SPEC, [filmed(tmp_path, 1), filmed(tmp_path, 2)])
    assert open_dataset(folder).findings == ("Episode 2 skips 10 control periods.",)
    record_with_lerobot(LeRobotDataset.resume("local/theirs", root=folder), 3)
    add_episodes(folder, SPEC, [filmed(tmp_path, 4)])
    statistics = assert_lerobot_reads(folder, 5).meta.stats
    everything = np.concatenate([joints(number) for number in range(5)])
    assert statistics["action"]["std"] == pytest.approx(everything.std(axis=0), rel=1e-3)
    assert statistics[CAMERA]["mean"].ravel() * 255 == pytest.approx([116] * 3, abs=3)
    ours = open_dataset(folder)
    assert ours.spec.action.units == JOINTS.units
    assert [e.id for e in ours.vector_episodes] == ["000000", "e-1", "e-2", "000003", "e-4"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fps": 15}, "fps 30, and the robot 15"),
        ({"observations": {STATE: JOINTS}}, f"it has {CAMERA}, which the robot lacks"),
        ({"observations": {**SPEC.observations, "observation.x": JOINTS}}, "lacks observation.x"),
        ({"observations": {STATE: JOINTS, CAMERA: Feature((32, 64, 3), "uint8")}}, r"\[32, 64, 3"),
        ({"action": replace(JOINTS, names=JOINTS.names[::-1])}, "action has the names"),
        ({"action": replace(JOINTS, units=("rad", "rad"))}, "units of action differ"),
    ],
)
def test_a_dataset_that_does_not_fit_is_refused_by_name(change, message, theirs):
    with pytest.raises(InputError, match=message):
        check_addable(theirs, replace(SPEC, **change))


def test_other_folders_are_refused_and_left_alone(theirs, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a LeRobot dataset"):
        add_episodes(tmp_path, SPEC, [])
    with pytest.raises(InputError, match="cannot be made"):
        check_addable(tmp_path / "notes.txt/data", SPEC)
    info = shutil.copytree(theirs, tmp_path / "data") / "meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"total_frames": 4}))
    with pytest.raises(InputError, match="total_frames 4, and the files hold 5"):
        check_addable(tmp_path / "data", SPEC)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_metadata_that_an_editor_saved_is_added_to(encoding, theirs, tmp_path):
    folder = shutil.copytree(theirs, tmp_path / "data")
    for path in folder.glob("meta/*.json"):
        path.write_text(path.read_text(), encoding, newline="\r\n")
    add_episodes(folder, SPEC, [filmed(tmp_path, 1)])
    assert_lerobot_reads(folder, 2)


def test_a_kill_between_any_two_renames_leaves_it_readable_and_is_made_good(
    theirs, tmp_path, monkeypatch
):
    folder, episode, left = shutil.copytree(theirs, tmp_path / "data"), filmed(tmp_path, 1), []

    def after_a_copy(move):
        def moved(source, target):
            left.append(shutil.copytree(folder, tmp_path / f"killed {len(left)}"))
            return move(source, target)

        return moved

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", after_a_copy(Path.replace))
        patch.setattr(Path, "rename", after_a_copy(Path.rename))
        add_episodes(folder, SPEC, [episode])
    assert len(left) == 8
    for killed in left:
        assert_lerobot_reads(killed, 1)
        assert len(list(open_dataset(killed).episodes())) in (1, 2)
        add_episodes(killed, SPEC, [episode])
        assert_lerobot_reads(killed, 2)
        assert not list(killed.glob(".*"))


@pytest.mark.parametrize("seed", range(3))
def test_a_journal_gives_back_lossless_videos_and_notices_damage(seed, tmp_path):
    pictures = np.random.default_rng(seed).integers(0, 256, (STEPS + 1, 64, 64, 3), np.uint8)
    journal = EpisodeJournal(tmp_path / "journal", SPEC)
    journal.add(filmed(tmp_path, 0, pictures, LOSSLESS))
    for episode in (journal.read("e-0"), open_dataset(journal.folder).episode(0)):
        assert (episode.observations[CAMERA] == pictures[:-1]).all()
        assert (episode.final_observation[CAMERA] == pictures[-1]).all()
    (video,) = journal.folder.glob("*.mp4")
    video.write_bytes(video.read_bytes()[:-1])
    assert "e-0" not in journal and not list(journal.episodes())
    journal.remove("e-0")
    assert [path.name for path in journal.folder.iterdir()] == ["journal.json"]
