"""A label that is given afterwards reaches the journal, the output dataset and the run."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors.robot.output import Output, delivering
from actors.robot.uploader import EpisodeUploader, acknowledged
from actors.robot.writer import EpisodeWriter
from replay.datasets.reader import open_dataset
from replay.episode import Episode, NewerFormatError
from replay.journal import EpisodeJournal
from robots.errors import InputError
from robots.hardware.real_robot import describe
from robots.spec import STATE, Feature, RobotSpec
from tests.hardware.arms import wait_until
from tests.hardware.consoles import BY_THE_KEYS, CAMERA
from tests.hardware.linked import Attachment
from tests.hardware.rig import Rig

SPEC = RobotSpec("dot", {STATE: Feature((1,))}, Feature((1,)), 30.0)


def journal_with(folder, rewards, success):
    zeros = np.zeros((len(rewards), 1), np.float32)
    journal = EpisodeJournal(folder, SPEC)
    journal.add(Episode("a", {STATE: zeros}, zeros, rewards=np.float32(rewards), success=success))
    return journal


def ending(episode):
    return episode.success, episode.rewards.tolist(), episode.terminated


@pytest.mark.parametrize(
    ("rewards", "before", "after"),
    [
        ([0, 0, 0], False, (True, [0, 0, 1], True)),
        ([0, 0, 0], None, (False, [0, 0, 0], False)),
        ([0, 1, 1], True, (False, [0, 0, 0], False)),
        ([0.25, 0.5, 1], True, (False, [0.25, 0.5, 0], False)),
    ],
)
def test_a_label_changes_the_reward_that_a_success_pays(rewards, before, after, tmp_path):
    journal = journal_with(tmp_path, rewards, before)
    fingerprint = journal.fingerprint()
    journal.relabel("a", after[0])
    assert ending(EpisodeJournal.open(tmp_path).read("a")) == after
    assert journal.fingerprint() != fingerprint
    journal.remove("a")
    assert [path.name for path in tmp_path.iterdir()] == ["journal.json"]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0, 0.5, 1]), min_size=1), st.booleans(), st.lists(st.booleans()))
def test_the_first_label_always_gives_the_episode_back(tmp_path_factory, rewards, first, labels):
    journal = journal_with(tmp_path_factory.mktemp("journal"), rewards, first)
    for label in [*labels, first]:
        journal.relabel("a", label)
        assert journal.read("a").success is label
    assert ending(journal.read("a")) == (first, rewards, False)


@pytest.mark.parametrize(
    ("stored", "error", "words"),
    [
        ('{"format_version": 1, "success": "no", "revision": 1}', InputError, "true or false"),
        ("[", InputError, "cannot be read as a label"),
        ('{"format_version": 2}', NewerFormatError, "Upgrade"),
    ],
)
def test_a_label_that_cannot_be_read_is_never_passed_over(stored, error, words, tmp_path):
    journal = journal_with(tmp_path, [0, 1], True)
    (tmp_path / "a.label.json").write_text(stored)
    with pytest.raises(error, match=words):
        journal.read("a")


@pytest.mark.parametrize("columns", [True, False])
def test_the_output_dataset_gets_the_last_label(columns, arm, tmp_path):
    rig, folder = Rig(*arm.overrides, CAMERA, BY_THE_KEYS, "episodes=2"), tmp_path / "disk"
    spec = describe(rig.settings.robot, rig.loop.judge)
    writer = rig.loop.sink = EpisodeWriter(folder, spec, "arm", None, exact=False)

    def script():
        for key in "sf":
            yield from rig.under_way(5)
            rig.press(key)

    folder.mkdir()
    with delivering(Output(str(tmp_path / "demos"), None, columns, False), folder, "arm"):
        assert rig.run(script()) is None
        writer.relabel("arm-000000", False)
        writer.relabel("arm-000001", True)
        writer.relabel("arm-000002", True)  # there is none
        writer.close()
    episodes = open_dataset(tmp_path / "demos").episodes()
    assert [(e.success, e.rewards.sum()) for e in episodes] == [(False, 0), (True, 1)]
    assert [outcome.success for outcome in writer.finished.values()] == [False, True]
    if columns:
        rows = pq.read_table(tmp_path / "demos/data").to_pydict()
        assert np.flatnonzero(rows["next.success"]).tolist() == [len(rows["index"]) - 1]


def collected(run, arm, folder, episodes):
    rig = Attachment(run, arm, folder, "role=collect", f"episodes={episodes}")
    assert rig.run() is None
    wait_until(lambda: len(rig.writer.saved) == episodes)
    return rig


def delivered(run, uploader):
    wait_until(lambda: run.robots.poll() or not uploader._pending)


def test_a_run_learns_from_the_new_label_unless_it_has_had_the_episode_already(run, arm, tmp_path):
    rig = collected(run, arm, tmp_path / "disk", 1)
    wait_until(run.robots.waiting_steps)

    def relabel(success):
        rig.writer.relabel("arm-000000", success)
        wait_until(lambda: rig.writer.saved["arm-000000"].label == success)
        delivered(run, rig.uploader)

    relabel(True)
    (rollout,) = run.take(0, None).rollouts
    assert rollout.rewards[-1] == 1 and rollout.terminated[-1]
    relabel(False)
    assert not run.take(50, None).rollouts
    run.rewind(0)
    (rollout,) = run.take(0, None).rollouts
    assert rollout.rewards[-1] != 1
    assert (
        not EpisodeJournal.open(tmp_path / "run/robot_episodes/collect").read("arm-000000").success
    )
    rig.leave()


def test_a_label_that_the_run_has_not_heard_of_goes_with_the_next_attach(run, arm, tmp_path):
    rig = collected(run, arm, tmp_path / "disk", 2)
    wait_until(lambda: run.robots.waiting_steps() == 24)
    delivered(run, rig.uploader)
    rig.leave()
    journal = rig.writer.journal("collect")
    journal.relabel("arm-000001", True)
    assert acknowledged(journal) == {"arm-000000"}
    delivered(run, uploader := EpisodeUploader(tmp_path / "disk", run.link, "run"))
    assert uploader.close(0) == 0 and len(acknowledged(journal)) == 2
    assert [outcome.success for outcome in run.take(0, None).outcomes] == [False, True]


def test_a_label_is_not_lost_to_the_acknowledgement_of_the_one_before(run, arm, tmp_path):
    rig, receiver = collected(run, arm, tmp_path / "disk", 1), run.actor._feature.receiver
    (first,) = wait_until(receiver.waiting)
    rig.leave()
    rig.writer.journal("collect").relabel(first.episode.id, True)
    uploader = EpisodeUploader(tmp_path / "disk", run.link, "run")  # as after a reconnect
    wait_until(lambda: receiver._waiting[first.episode.id][0].episode.success)
    receiver.acknowledge([first.episode.id])
    assert [upload.episode.success for upload in receiver.waiting()] == [True]
    uploader.close(0)
