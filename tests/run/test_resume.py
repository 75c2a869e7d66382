import errno
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import greenroom
from greenroom.checkpoints.format import Checkpoint, DamagedCheckpoint
from greenroom.checkpoints.loading import load_snapshot
from greenroom.checkpoints.run_folder import RunFolder
from greenroom.checkpoints.store import CheckpointStore
from robots.errors import InputError, RunError
from tests.running import metrics, summary, train

RUN = [
    "robot=hopper",
    "rollout.envs=4",
    "rollout.shard_size=2",
    "rollout.steps=16",
    "learner.minibatch_size=32",
    "learner.lag=2",
    "learner.schedule=adaptive",
    "total_steps=640",
    "checkpoint.every=192",
    "eval.every=64",
    "eval.episodes=2",
]
TIMED = ("speed/", "wait/", "learner/seconds")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("finished")
    train(run_dir, *RUN)
    return run_dir


@pytest.fixture
def run_dir(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


def checkpoints(run_dir):
    return sorted(run_dir.glob("checkpoints/step_*"))


def history(run_dir):
    rows = [{k: v for k, v in row.items() if not k.startswith(TIMED)} for row in metrics(run_dir)]
    rows.sort(key=lambda row: (row["step"], "eval/episodes" in row))
    return rows, (run_dir / "episodes.jsonl").read_text(), summary(run_dir)["weights_sha256"]


def test_only_the_newest_checkpoints_are_kept_and_none_holds_a_pickle(finished):
    assert [int(path.name[5:]) for path in checkpoints(finished)] == [384, 576, 640]
    assert {path.suffix for path in finished.glob("checkpoints/*/*")} == {".json", ".safetensors"}


def test_a_disk_that_falls_behind_puts_checkpoints_off_and_the_run_ends_the_same(
    finished, patient_disk, tmp_path, monkeypatch
):
    caught_up, write, save = threading.Event(), Checkpoint.write, CheckpointStore.save

    def stalled_write(*arguments):
        assert caught_up.wait(60), "the run waited for the disk"
        return write(*arguments)

    def save_and_catch_up_at_the_end(store, state, sync_logs):
        save(store, state, sync_logs)
        if state.step == 640:
            caught_up.set()

    monkeypatch.setattr(CheckpointStore, "busy", patient_disk)
    monkeypatch.setattr(Checkpoint, "write", stalled_write)
    monkeypatch.setattr(CheckpointStore, "save", save_and_catch_up_at_the_end)
    result = train(tmp_path, *RUN, "eval.episodes=0")
    assert [int(path.name[5:]) for path in checkpoints(tmp_path)] == [192, 384, 640]
    assert result["weights_sha256"] == summary(finished)["weights_sha256"]


@pytest.mark.parametrize("damage", ["torn", "flipped", "file missing", "manifest", "missing"])
def test_a_damaged_newest_checkpoint_falls_back_says_so_and_ends_the_same(
    damage, finished, run_dir, capsys
):
    newest = checkpoints(run_dir)[-1]
    state = newest / "state.safetensors"
    {
        "torn": lambda: state.write_bytes(state.read_bytes()[:-9]),
        "flipped": lambda: state.write_bytes(state.read_bytes()[:-1] + b"\x55"),
        "file missing": state.unlink,
        "manifest": lambda: (newest / "manifest.json").write_text("{"),
        "missing": lambda: shutil.rmtree(newest),
    }[damage]()
    result = greenroom.train([f"resume={run_dir}"])
    assert "Falling back to step_000000000576" in capsys.readouterr().err
    assert (result["resumed_from_step"], result["run_id"]) == (576, summary(finished)["run_id"])
    assert history(run_dir) == history(finished)


@pytest.mark.parametrize("index", [0, -1])
def test_a_chosen_checkpoint_goes_on_with_no_gap_or_duplicate(index, finished, run_dir):
    greenroom.train([*RUN, f"resume={checkpoints(run_dir)[index]}"])
    assert history(run_dir) == history(finished)
    assert summary(run_dir)["best"] == summary(finished)["best"]


def test_a_larger_budget_extends_the_run_and_the_normalisers_go_on(run_dir, tmp_path, capsys):
    extended = greenroom.train([f"resume={run_dir}", "total_steps=768"])
    assert "schedule" in capsys.readouterr().err
    assert load_snapshot(run_dir).weights["encoder.normaliser.count"] == 768
    assert [row["step"] for row in metrics(run_dir, "lag/max")] == list(range(64, 769, 64))
    # The adaptive schedule does not depend on the budget, so even the weights agree.
    whole = train(tmp_path / "whole", *RUN, "total_steps=768")
    assert extended["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.parametrize(
    "word", ["seed=1", "learner.lr=0.5", "rollout.envs=8", "robot=walker2d", "total_steps=64"]
)
def test_an_override_that_cannot_apply_is_refused_by_name_and_changes_nothing(
    word, finished, run_dir
):
    with pytest.raises(InputError, match=f"{word} cannot apply"):
        greenroom.train([f"resume={run_dir}", word])
    assert history(run_dir) == history(finished)


def test_init_from_starts_the_counters_afresh_from_the_saved_policy(finished, tmp_path):
    result = train(tmp_path, *RUN, f"init_from={finished}", "total_steps=128")
    first = metrics(tmp_path, "eval/return_mean")[0]
    assert (first["step"], first["eval/return_mean"]) == (
        0,
        summary(finished)["eval"]["return_mean"],
    )
    assert metrics(tmp_path, "learner/lr")[0]["learner/lr"] == 1e-3
    assert result["steps"] == 128
    with pytest.raises(InputError, match="does not fit Walker2d-v5"):
        train(tmp_path / "other", "robot=walker2d", f"init_from={finished}")


def test_the_policy_loads_without_the_rest(finished, run_dir):
    (checkpoints(run_dir)[-1] / "state.safetensors").unlink()
    assert load_snapshot(run_dir).sha256() == summary(finished)["weights_sha256"]


@pytest.mark.parametrize("name", ["checkpoints/step_000000000640/manifest.json", "run.json"])
def test_a_newer_format_is_refused(name, run_dir):
    (run_dir / name).write_text(json.dumps({"format_version": 3}))
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        greenroom.train([f"resume={run_dir}"])
    assert len(checkpoints(run_dir)) == 3


def test_a_run_with_only_damaged_checkpoints_is_not_silently_begun_again(run_dir):
    for path in checkpoints(run_dir):
        (path / "policy.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="no whole checkpoint"):
        greenroom.train([f"resume={run_dir}"])


def test_two_writers_cannot_share_a_run_folder(run_dir):
    holder = RunFolder.open(run_dir)
    with pytest.raises(InputError, match="Another process"):
        greenroom.train([f"resume={run_dir}"])
    holder.close()


def test_a_disk_that_fills_mid_save_keeps_the_last_checkpoint(finished, tmp_path, monkeypatch):
    write = Path.write_bytes

    def fill(path, contents):
        if "384" in path.parent.name and path.name == "state.safetensors":
            write(path, contents[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, contents)

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"No space.*192 is intact"):
        patch.setattr(Path, "write_bytes", fill)
        train(tmp_path, *RUN, "checkpoint.keep=1")
    assert summary(tmp_path)["status"] == "error" and (tmp_path / "curves.png").exists()
    greenroom.train([f"resume={tmp_path}"])
    assert history(tmp_path) == history(finished)


@given(
    st.dictionaries(
        st.text("ab/. é", min_size=1),
        arrays.arrays(st.sampled_from("?Bilfd"), arrays.array_shapes(min_dims=0, min_side=0)),
    ),
    st.integers(0),
)
def test_a_checkpoint_gives_back_its_arrays_and_notices_any_changed_byte(
    tmp_path_factory, state, place
):
    state = {key: value.T for key, value in state.items()}
    path = tmp_path_factory.mktemp("checkpoint") / "step_1"
    Checkpoint.write(path, 1, {"state.safetensors": state})
    read = Checkpoint.open(path).arrays("state.safetensors")
    assert read.keys() == state.keys()
    for key in state:
        np.testing.assert_array_equal(read[key], state[key], strict=True)

    contents = bytearray((path / "state.safetensors").read_bytes())
    contents[place % len(contents)] ^= 1
    (path / "state.safetensors").write_bytes(contents)
    with pytest.raises(DamagedCheckpoint):
        Checkpoint.open(path).arrays("state.safetensors")
