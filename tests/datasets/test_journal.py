import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.datasets.reader import open_dataset
from replay.episode import Episode
from replay.journal import EpisodeJournal
from robots.errors import InputError
from robots.spec import Feature
from robots.task import Task
from tests.datasets import tiny
from tests.datasets.tiny import FILMED, SPEC


@given(st.text(min_size=1, max_size=12), st.integers(1, 4), st.none() | st.booleans())
def test_an_episode_of_any_id_is_stored_once(tmp_path_factory, name, length, success):
    journal = EpisodeJournal(tmp_path_factory.mktemp("journal"), FILMED)
    episode = tiny.episode(0, length, FILMED, id=name, success=success, task=Task(name, {"a": 1}))
    episode = replace(episode, actions=episode.actions[:, ::-1])  # not contiguous
    assert journal.add(episode)
    assert not journal.add(replace(episode, terminated=True))
    assert journal.ids() == [name]
    tiny.assert_same(EpisodeJournal.open(journal.folder).read(name), episode)


@given(st.integers(0, 500))
def test_bytes_cut_short_are_refused(size):
    with pytest.raises(InputError, match="not a whole episode"):
        Episode.from_bytes(tiny.episode(0, 9).to_bytes()[:size])


def test_later_formats_are_refused(tmp_path):
    stored = tiny.episode(0, 2).to_bytes().replace(b'version\\": 1', b'version\\": 3')
    with pytest.raises(InputError, match="format version 3"):
        Episode.from_bytes(stored)
    (tmp_path / "journal.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="format version 2"):
        EpisodeJournal(tmp_path, SPEC)


def test_a_journal_takes_one_robot_only(tmp_path):
    with pytest.raises(InputError, match=r"action of shape \[3\]"):
        EpisodeJournal(tmp_path, SPEC).add(tiny.episode(0, 2, actions=np.ones((2, 3))))
    with pytest.raises(InputError, match="another robot"):
        EpisodeJournal(tmp_path, replace(SPEC, action=Feature((3,))))


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-1] + b"\xff", lambda b: b""])
def test_a_torn_file_costs_that_episode_only(tmp_path, damage):
    journal, episodes = EpisodeJournal(tmp_path, FILMED), tiny.episodes(FILMED)
    for episode in episodes:
        journal.add(episode)
    [path] = tmp_path.glob("tiny-1.*")
    path.write_bytes(damage(path.read_bytes()))

    assert [episode.id for episode in journal.episodes()] == ["tiny-0", "tiny-2"]
    dataset = open_dataset(tmp_path)
    assert dataset.spec == FILMED
    assert path.name in dataset.findings[0]
    for found, wanted in zip(dataset.episodes(), episodes[::2], strict=True):
        tiny.assert_same(found, wanted)
    assert journal.add(episodes[1])
    assert open_dataset(tmp_path).episode_count == 3


def test_a_sigkill_loses_only_the_episode_under_way(tmp_path):
    EpisodeJournal(tmp_path, SPEC).add(tiny.episode(0, 5))
    script = """
import dataclasses, os, pathlib, signal, sys
from replay.journal import EpisodeJournal

def die_half_way(path, contents):
    with path.open("wb", buffering=0) as file:
        file.write(contents[: len(contents) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

journal = EpisodeJournal.open(sys.argv[1])
episode = journal.read("tiny-0")
journal.add(dataclasses.replace(episode, id="tiny-1"))
pathlib.Path.write_bytes = die_half_way
journal.add(dataclasses.replace(episode, id="tiny-2"))
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    dataset = open_dataset(tmp_path)
    assert ([e.id for e in dataset.episodes()], dataset.findings) == (["tiny-0", "tiny-1"], ())
