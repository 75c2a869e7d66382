import json
import shutil
from contextlib import suppress

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay.datasets.reader import open_dataset
from robots.errors import InputError
from robots.spec import STATE
from tests.datasets import tiny
from tests.datasets.tiny import CAMERA, edit_feature, edit_info, edit_tables, with_column


def assert_reads_right(folder, *findings):
    """The tiny episodes come out, with exactly one warning for each of `findings`."""
    dataset = open_dataset(folder)
    for found, wanted in zip(dataset.episodes(), tiny.episodes(dataset.spec), strict=True):
        np.testing.assert_equal(found.observations, wanted.observations)
        np.testing.assert_equal(found.actions, wanted.actions)
        assert (found.task, found.actions.dtype) == (wanted.task, np.float32)
    assert len(dataset.findings) == len(findings), dataset.findings
    for finding in findings:
        assert finding in " ".join(dataset.findings)
    return dataset


@pytest.mark.parametrize(
    ("name", "cameras", "facts", "total", "findings"),
    [
        (
            "gr1_pick_place_v20", ["ego_view"], ("v2.0", 20, 5, 2096, (44,)), -17_347.8,
            ["25 of the 44 columns of action are constant", "no frame_index column"],
        ),
        ("g1_arms_v21", [], ("v2.1", 30, 100, 35_965, (26,)), 326_285.1, ["total_videos 100"]),
    ],
)  # fmt: skip
def test_real_datasets_give_their_counts_and_sums(samples, name, cameras, facts, total, findings):
    data = open_dataset(samples / "datasets" / name, cameras)
    spec = data.spec
    assert (
        data.version,
        spec.fps,
        data.episode_count,
        data.frame_count,
        spec.action.shape,
    ) == facts
    assert len(spec.action.names) == spec.observations[STATE].shape[0] == spec.action.shape[0]
    assert round(sum(e.actions.sum(dtype=float) for e in data.vector_episodes), 1) == total
    assert all(finding in " ".join(data.findings) for finding in findings)


def test_real_missing_videos_are_named_with_the_cameras_that_work(samples):
    with pytest.raises(InputError, match=r"cam_high/episode_000000.mp4 is missing.*cameras=\[\]"):
        open_dataset(samples / "datasets/g1_arms_v21")
    with pytest.raises(InputError, match=r"egoview/.*data.cameras=\[observation.images.ego_view\]"):
        open_dataset(samples / "datasets/gr1_pick_place_v20")


def test_seeking_in_a_real_video_gives_the_frames_of_playing_it(samples):
    data = open_dataset(samples / "datasets/gr1_pick_place_v20", ["ego_view"])
    clip, steps = data.cameras["observation.images.ego_view"].clips[4], [3, 251, 327]
    with av.open(str(next(data.path.glob("videos/*/*/episode_000004.mp4")))) as video:
        played = [f.to_ndarray(format="rgb24") for n, f in enumerate(video.decode()) if n in steps]
    np.testing.assert_equal(clip.read(steps), played)


@pytest.mark.parametrize("camera", ["video", "image"])
@pytest.mark.parametrize("version", ["v2.0", "v2.1", "v3.0"])
def test_a_tidy_dataset_is_read_without_warning_or_change(tmp_path, version, camera):
    folder = tiny.write_lerobot(tmp_path, version, camera)
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    dataset = assert_reads_right(folder)
    assert (dataset.version, dataset.spec) == (version, tiny.FILMED)
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("camera", ["video", "image"])
def test_what_lerobot_itself_writes_is_read(tmp_path, camera):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    vector = {"dtype": "float32", "shape": (2,), "names": list(tiny.JOINTS)}
    pictures = {"dtype": camera, "shape": (64, 64, 3), "names": ["height", "width", "channels"]}
    features = {STATE: vector, "action": vector, CAMERA: pictures}
    theirs = LeRobotDataset.create("local/tiny", 10, features, root=tmp_path / "data")
    for number, length in enumerate(tiny.LENGTHS):
        for step in range(length):
            state, picture = tiny.state(number, step), tiny.picture(number, step, (64, 64, 3))
            task = tiny.TASKS[number]
            theirs.add_frame({STATE: state, "action": state / 2, CAMERA: picture, "task": task})
        theirs.save_episode()
    theirs.finalize()

    ours = open_dataset(tmp_path / "data")
    assert ours.findings == ()
    for found, wanted in zip(ours.episodes(), tiny.episodes(ours.spec), strict=True):
        np.testing.assert_equal((found.actions, found.task), (wanted.actions, wanted.task))
        np.testing.assert_allclose(found.observations[CAMERA], wanted.observations[CAMERA], atol=4)


@pytest.mark.parametrize(
    ("names", "read"),
    [
        ([["pan", "lift"]], tiny.JOINTS),
        ({"motors": ["pan", "lift"]}, tiny.JOINTS),
        ({"lift": 1, "pan": 0}, tiny.JOINTS),
        ({"1": "lift", "0": "pan"}, tiny.JOINTS),
        (None, None),
        (["action"], None),
    ],
)
def test_names_are_read_in_every_form(tmp_path, names, read):
    edit_feature(tiny.write_lerobot(tmp_path), "action", names=names)
    assert open_dataset(tmp_path).spec.action.names == read


def as_float64(table):
    return with_column(table, "action", table["action"].to_pylist())


def save_as_on_windows(folder):
    for path in folder.glob("meta/*"):
        path.write_text(path.read_text() + "\n\n", encoding="utf-8-sig", newline="\r\n")


def film(folder, steps, fps=10):
    tiny.write_video(tiny.video_file(folder, 0), [tiny.picture(0, step) for step in steps], fps)


UNTIDY = {
    "totals": (lambda f: edit_info(f, total_frames=9), "total_frames 9; the files hold 15"),
    "version": (lambda f: edit_info(f, codebase_version="v3.0"), "those of v2.1"),
    "fps": (lambda f: edit_info(f, fps=30), "the timestamps give 10"),
    "shape": (lambda f: edit_feature(f, STATE, shape=[7]), "shape [7]; the files have 2"),
    "channels first": (lambda f: edit_feature(f, CAMERA, shape=[3, 16, 24]),),
    "picture size": (lambda f: edit_feature(f, CAMERA, shape=[9, 9, 3]), "are [16, 24, 3]"),
    "ghost": (lambda f: edit_feature(f, "observation.x", dtype="float32"), "no such column"),
    "video path": (lambda f: edit_info(f, video_path="episode_{episode_index:06d}.mp4"), "2 more"),
    "float64": (lambda f: edit_tables(f, as_float64), "the files have float64"),
    "no stats": (lambda f: (f / "meta/episodes_stats.jsonl").unlink(), "stats.jsonl is absent"),
    "no list": (lambda f: (f / "meta/episodes.jsonl").write_text("{"), "cannot be read"),
    "empty list": (lambda f: (f / "meta/episodes.jsonl").write_text(""), "is empty"),
    "no tasks": (lambda f: (f / "meta/tasks.jsonl").unlink(), "is absent", "does not list"),
    "no columns": (
        lambda f: edit_tables(f, lambda t: t.select([STATE, "action"])),
        "no timestamp", "no frame_index", "no episode_index", "no index", "no task_index",
    ),
    "stale numbers": (
        lambda f: edit_tables(f, lambda t: with_column(t, "episode_index", [0] * len(t))),
        "Its name is trusted",
    ),
    "shuffled": (lambda f: edit_tables(f, lambda t: t[::-1]), "out of order"),
    "macOS": (lambda f: (f / "data/chunk-000/._episode_000000.parquet").write_text("x"),),
    "Windows": (save_as_on_windows,),
    "faster camera": (lambda f: film(f, np.arange(10) / 2, fps=20), "paired by timestamp"),
}  # fmt: skip


@pytest.mark.parametrize("case", UNTIDY)
def test_the_files_are_trusted_and_each_disagreement_is_told(tmp_path, case):
    spoil, *findings = UNTIDY[case]
    spoil(tiny.write_lerobot(tmp_path, camera="video"))
    assert assert_reads_right(tmp_path, *findings).spec.fps == 10


def test_v3_episodes_are_found_from_the_list_when_the_column_is_absent(tmp_path):
    edit_tables(tiny.write_lerobot(tmp_path, "v3.0"), lambda t: t.drop_columns("episode_index"))
    assert_reads_right(tmp_path, "no episode_index column")


def test_an_episode_with_missing_values_is_left_out(tmp_path):
    rows = [[1.0, 0.0], None, [1.0, np.nan]]
    edit_tables(tiny.write_lerobot(tmp_path), lambda t: with_column(t, STATE, rows), "*1")
    dataset = open_dataset(tmp_path)
    assert [len(episode) for episode in dataset.episodes()] == [5, 7]
    assert f"Episode 1 is left out: {STATE} is not finite in its row 1" in dataset.findings[-1]


def copy_into_next_chunk(folder):
    shutil.copytree(folder / "data/chunk-000", folder / "data/chunk-001")


AMBIGUOUS = {
    r"info.json cannot be read as JSON": lambda f: (f / "meta/info.json").write_text("{"),
    r"info.json has codebase_version v4.0": lambda f: edit_info(f, codebase_version="v4.0"),
    r"000001.parquet cannot be read.*cut short": lambda f: tiny.data_file(f, 1).write_text("PAR1"),
    r"000001.mp4 cannot be read.*git lfs pull": lambda f: tiny.video_file(f, 1).write_text(
        "version https://git-lfs.github.com/spec/v1"
    ),
    r"000000.mp4 has only 2 frames for the 5 rows": lambda f: film(f, range(2)),
    r"Episode 0 is in both .*chunk-000.* and .*chunk-001": copy_into_next_chunk,
    r"000000.parquet has no action column": lambda f: edit_tables(f, lambda t: t.select([STATE])),
    r"action has 1 values in .*000001.parquet and 2 in": lambda f: edit_tables(
        f, lambda t: with_column(t, "action", [1.0] * 3), "*1"
    ),
    r"000001.parquet repeats a frame_index": lambda f: edit_tables(
        f, lambda t: t.take([0, 1, 0, 1]), "*1"
    ),
}


@pytest.mark.parametrize("message", AMBIGUOUS)
def test_what_is_ambiguous_is_refused_with_the_file_and_the_cause(tmp_path, message):
    AMBIGUOUS[message](tiny.write_lerobot(tmp_path, camera="video"))
    with pytest.raises(InputError, match=message):
        open_dataset(tmp_path)


@pytest.fixture(scope="module")
def tidy(tmp_path_factory):
    folder = tiny.write_lerobot(tmp_path_factory.mktemp("tidy"), camera="video")
    return folder, (folder / "meta/info.json").read_text()


KEYS = ["fps", "features", "codebase_version", "robot_type", "video_path", "data_path", "splits"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 40) | st.floats() | st.text("{}01a.[/", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("01a", max_size=1), inner),
    max_leaves=4,
)


@settings(max_examples=80)
@given(
    st.sampled_from([*KEYS, "shape", "names", "dtype"]), st.sampled_from(["action", CAMERA]), JSON
)
def test_no_value_in_info_json_gives_a_crash_or_wrong_data(tidy, key, feature, value):
    folder, text = tidy
    info = json.loads(text)
    (info if key in KEYS else info["features"][feature])[key] = value
    (folder / "meta/info.json").write_text(json.dumps(info))
    with suppress(InputError):
        np.testing.assert_equal(open_dataset(folder).episode(2).actions, tiny.episodes()[2].actions)


def test_the_fingerprint_follows_the_contents_and_not_the_place(tmp_path):
    first, second = (tiny.write_lerobot(tmp_path / name, camera="video") for name in "ab")
    assert open_dataset(first).fingerprint == open_dataset(second, []).fingerprint
    edit_tables(second, lambda t: with_column(t, "next.reward", np.float32([2, 1, 0])), "*1")
    assert open_dataset(first).fingerprint != open_dataset(second).fingerprint


def test_only_a_hub_id_reaches_the_hub(tmp_path, monkeypatch):
    asked, folder = [], tiny.write_lerobot(tmp_path / "cached")
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download",
        lambda name, revision, **_: asked.append((name, revision)) or str(folder),
    )
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"There is no folder .* write hf://owner/name"):
        open_dataset("owner/name")
    assert not asked
    assert open_dataset("hf://owner/name@v2.1").frame_count == 15
    assert asked == [("owner/name", "v2.1")]


def test_a_hub_id_that_cannot_be_had_offline_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="hf://owner/name could not be downloaded"):
        open_dataset("hf://owner/name")
