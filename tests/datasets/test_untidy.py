"""Datasets as users' tools and editors leave them."""

import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from greenroom import cli
from replay.datasets.reader import open_dataset
from robots.errors import InputError
from robots.spec import STATE
from tests.datasets import tiny
from tests.datasets.tiny import CAMERA, LENGTHS


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize("stray", ["a copy", "no parquet"])
def test_a_stray_file_is_read_past(tmp_path, version, stray):
    folder = tiny.write_lerobot(tmp_path, version)
    clean, first = open_dataset(folder), min(folder.glob("data/*/*.parquet"))
    other = shutil.copy(first, first.with_stem(f"{first.stem} (1)"))
    if stray == "no parquet":
        other.write_text("half a download")
    found = open_dataset(folder)
    assert (found.frame_count, found.fingerprint) == (sum(LENGTHS), clean.fingerprint)
    assert any(other.name in finding for finding in found.findings)


def test_a_video_path_may_use_the_other_versions_fields(tmp_path):
    folder = tiny.write_lerobot(tmp_path, camera="video")
    template = "videos/chunk-{chunk_index:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    tiny.edit_info(folder, video_path=template)
    assert open_dataset(folder).episode(1).observations[CAMERA][2, 0, 0, 0] == tiny.shade(1, 2)


def test_a_depth_column_is_left_out(tmp_path):
    folder, key = tiny.write_lerobot(tmp_path), "observation.wrist"
    kind = pa.list_(pa.list_(pa.uint16()))
    tiny.edit_tables(
        folder, lambda t: tiny.with_column(t, key, pa.array([[[900] * 4] * 3] * len(t), kind))
    )
    tiny.edit_feature(folder, key, dtype="uint16", shape=[3, 4])
    found = open_dataset(folder)
    assert list(found.spec.observations) == [STATE]
    assert any("depth map" in finding for finding in found.findings)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_metadata_reads_the_same_however_it_was_saved(tmp_path, encoding):
    folder = tiny.write_lerobot(tmp_path)
    for path in folder.glob("meta/*.json*"):
        path.write_text(path.read_text().replace("push", "poussé"), "utf-8")
    clean = open_dataset(folder)
    for path in folder.glob("meta/*.json*"):
        path.write_bytes(f"{path.read_text('utf-8')}\n".replace("\n", "\r\n").encode(encoding))
    found = open_dataset(folder)
    assert (found.spec, found.findings) == (clean.spec, clean.findings)
    assert [e.task.id for e in found.vector_episodes] == ["poussé", "pull", "poussé"]


def test_metadata_without_end_is_refused(tmp_path):
    folder = tiny.write_lerobot(tmp_path)
    (folder / "meta/info.json").write_text("[" * 100_000 + "]" * 100_000)
    with pytest.raises(InputError, match=r"info\.json.*more than 64 levels"):
        open_dataset(folder)


def test_a_camera_is_usable_only_if_its_pictures_decode(tmp_path, capsys):
    folder = tiny.write_lerobot(tmp_path, camera="video")
    video = tiny.video_file(folder, 2)
    tiny.write_video(video, np.random.default_rng(0).integers(0, 255, (7, 16, 24, 3), np.uint8))
    data = bytearray(video.read_bytes())
    middle = (data.index(b"mdat") + data.index(b"moov")) // 2
    data[middle : middle + 2500] = bytes(2500)  # the index stays whole
    video.write_bytes(data)
    assert cli.run(["dataset", str(folder)]) == 0
    assert video.name in (said := "".join(capsys.readouterr()))
    assert "episodes=[0-1]" in said and "Train on it with data.cameras=[]" in said
    assert cli.run(["dataset", str(folder), "episodes=[0-1]"]) == 0
    assert "cannot be used" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("tags", "asked", "taken"),
    [
        (["v2.0", "v2.1", "v3.0"], "", "v3.0"),
        (["v1.6", "v2.0", "v2.1"], "", "v2.1"),
        (["final"], "", None),
        (["v3.0"], "@main", "main"),
    ],
)
def test_a_hub_dataset_is_taken_at_lerobots_revision(tmp_path, monkeypatch, tags, asked, taken):
    revisions, folder = [], tiny.write_lerobot(tmp_path)
    refs = SimpleNamespace(branches=[], tags=[SimpleNamespace(name=name) for name in tags])
    monkeypatch.setattr("huggingface_hub.HfApi.list_repo_refs", lambda *_, **__: refs)
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download",
        lambda name, revision, **_: revisions.append(revision) or str(folder),
    )
    open_dataset(f"hf://owner/name{asked}")
    assert revisions == [taken]
