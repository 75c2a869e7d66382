import pickle
from dataclasses import replace

import msgpack
import msgpack_numpy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium import spaces

from greenroom.cli import run
from replay.datasets.reader import open_dataset
from replay.datasets.writer import write_dataset
from replay.journal import EpisodeJournal
from robots.spec import STATE, Feature
from tests.datasets import tiny
from tests.datasets.tiny import CAMERA, FILMED, SPEC


def dataset(*words):
    return run(["dataset", *map(str, words)])


def test_it_prints_what_is_held_and_what_is_wrong(tmp_path, capsys):
    tiny.video_file(tiny.write_lerobot(tmp_path, camera="video"), 1).unlink()
    assert dataset(tmp_path) == 0
    shown = capsys.readouterr().out
    for fact in ("LeRobot v2.1", "3 episodes, 15 frames", "sum 25.5", "push (2)", "cameras=[]"):
        assert fact in shown
    assert f"{tiny.video_file(tmp_path, 1)} is missing" in shown


def test_old_versions_and_journals_convert_to_v3_and_stay_as_they_were(tmp_path):
    journal = EpisodeJournal(tmp_path / "journal", FILMED)
    for episode in tiny.episodes(FILMED):
        journal.add(episode)
    for source in (journal.folder, tiny.write_lerobot(tmp_path / "old", "v2.0", "video")):
        before = {path: path.stat().st_mtime_ns for path in source.rglob("*")}
        assert dataset(f"path={source}", "to=v3.0", f"output={source}3") == 0
        assert before == {path: path.stat().st_mtime_ns for path in source.rglob("*")}
        converted = open_dataset(f"{source}3")
        assert (converted.version, converted.spec, converted.findings) == ("v3.0", FILMED, ())
        for found, wanted in zip(converted.episodes(), tiny.episodes(FILMED), strict=True):
            np.testing.assert_equal(
                (found.actions, found.rewards), (wanted.actions, wanted.rewards)
            )
            np.testing.assert_allclose(
                found.observations[CAMERA], wanted.observations[CAMERA], atol=3
            )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["to=rllib"], "needs output=FOLDER"),
        (["to=v2.1", "output={}2"], "'v3.0' or 'rllib'"),
        (["output={}/v3"], "inside the source"),
        (["output={}/.."], "already exists"),
        (["output={}2", "fps=50"], "not resampled"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(tmp_path, capsys, words, message):
    source = tiny.write_lerobot(tmp_path / "data")
    before = set(tmp_path.rglob("*"))
    assert dataset(source, *(word.format(source) for word in words)) == 2
    assert message in capsys.readouterr().err
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    "more", [{"observation.x": Feature((2,))}, {CAMERA: Feature((8, 8, 1), "uint8")}]
)
def test_rllib_and_back_loses_nothing(tmp_path, more):
    hidden = {"observation.hidden": Feature((2,), privileged=True)}
    spec = replace(SPEC, observations={**SPEC.observations, **hidden, **more})
    episodes = tiny.episodes(spec, success=True, terminated=True)
    episodes[1] = replace(episodes[1], final_observation=None, rewards=None, terminated=False)
    write_dataset(tmp_path / "first", spec, episodes)
    assert dataset(tmp_path / "first", "to=rllib", f"output={tmp_path}/rllib") == 0
    assert dataset(tmp_path / "rllib", f"output={tmp_path}/back") == 0
    back = open_dataset(tmp_path / "back")
    assert back.spec == spec
    for found, wanted in zip(back.episodes(), episodes, strict=True):
        tiny.assert_same(found, wanted)


class Canary:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_rllibs_own_pieces_are_joined_and_no_pickle_is_loaded(tmp_path, capsys):
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    piece, items = SingleAgentEpisode(action_space=spaces.Box(0, 10, (1,))), []
    piece.add_env_reset(np.float32([0, 0]))
    for step in range(1, 6):
        piece.add_env_step(
            np.float32([0, step]), np.float32([step / 5]), step, terminated=step == 5
        )
        if step in (2, 5):
            state = piece.get_state()
            state["custom_data"] = {b"nd": True, b"kind": b"O", b"data": pickle.dumps(Canary())}
            items.append(msgpack.packb(state, default=msgpack_numpy.encode))
            piece = piece if step == 5 else piece.cut(len_lookback_buffer=1)
    (tmp_path / "rllib").mkdir()
    for name, item in zip("ba", items, strict=True):
        pq.write_table(pa.table({"item": [item]}), tmp_path / f"rllib/{name}.parquet")

    assert dataset(tmp_path / "rllib") == 0
    assert "1 episodes, 5 frames" in capsys.readouterr().out
    assert dataset(tmp_path / "rllib", f"output={tmp_path}/v3", "fps=20", "unsquash=true") == 0
    converted = open_dataset(tmp_path / "v3")
    [episode] = converted.episodes()
    assert (converted.spec.fps, converted.spec.action.high, episode.terminated) == (20, (10,), True)
    np.testing.assert_equal(episode.observations[STATE], tiny.state(0, np.arange(5)))
    np.testing.assert_equal(episode.final_observation[STATE], [0, 5])
    np.testing.assert_allclose(episode.actions[:, 0], [6, 7, 8, 9, 10])
    np.testing.assert_equal(episode.rewards, [1, 2, 3, 4, 5])
