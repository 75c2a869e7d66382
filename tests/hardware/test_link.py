"""The hardware process, the robot actor and the run's episodes, joined by real sockets."""

import time
from dataclasses import replace

import numpy as np
import pytest

from actors.robot.uploader import EpisodeUploader
from greenroom_link.errors import LinkError
from policies.runner import PolicyRunner
from replay.journal import EpisodeJournal
from robots.spec import STATE
from tests.hardware.arms import wait_until
from tests.hardware.linked import STEPS, Attachment


def collect(run, arm, folder, script=lambda rig: (), *overrides, episodes=1):
    rig = Attachment(run, arm, folder, "role=collect", f"episodes={episodes}", *overrides)
    assert rig.run(script(rig)) is None
    rig.writer.close()
    wait_until(lambda: run.robots.poll() or not rig.uploader._pending)
    return rig, rig.leave()


def until_version(rig, run, version):
    """The actor loads it after its next answer."""
    client = run.actor._feature.clients["arm"]
    run.publish(version)
    yield from rig.until(lambda: client._policy.runner.snapshot.version == version)


def test_new_weights_arrive_mid_episode_and_the_learner_gets_each_step_as_it_was(
    run, arm, tmp_path
):
    def script(rig):
        yield from rig.under_way(4)
        yield from until_version(rig, run, 5)

    rig, (episode,) = collect(run, arm, tmp_path / "disk", script)
    (rollout,) = run.take(0, None).rollouts
    assert rig.tally.late == 0 and rig.tally.periods == rollout.steps == STEPS
    assert rollout.versions[0] == 0 and rollout.versions[-1] == 5
    assert (rollout.executed_actions[:, 0] == episode.actions).all()
    assert rollout.truncated[:, 0].tolist() == [False] * (STEPS - 1) + [True]
    seen = {key: value[:-1, 0] for key, value in rollout.observations.items()}
    misses = np.abs(arm.positions()[:, None] - seen[STATE]).max(axis=2).min(axis=0)
    assert misses.max() < 0.01
    mean = PolicyRunner(run.snapshot).predict(seen, None)
    deviations = (rollout.sampled_actions[:, 0] - mean.sampled) / np.exp(-0.5)
    expected = mean.log_probs - 0.5 * np.square(deviations).sum(axis=1)
    assert rollout.log_probs[:, 0] == pytest.approx(expected, abs=1e-4)


def test_steps_past_the_lag_bound_are_counted_and_a_persons_stay_flagged(run, arm, tmp_path):
    import tests.hardware.plugins  # noqa: F401

    def script(rig):
        yield from rig.under_way(3)
        yield from until_version(rig, run, 9)
        yield from rig.under_way(4)
        rig.operator.teleoperator.device.held = True

    _, (episode,) = collect(run, arm, tmp_path / "disk", script, "teleop.type=stick")
    old, flagged = (episode.versions == 0).sum(), episode.interventions.sum()
    delivery = run.take(0, oldest_version=5)
    assert old and flagged and delivery.rollouts[0].steps == STEPS - old
    assert delivery.rollouts[0].interventions.sum() == flagged
    assert delivery.metrics["robot/dropped_steps"] == old
    rate = wait_until(lambda: run.robots.poll() or run.robots.metrics()["robot/intervention_rate"])
    assert 0 < rate <= flagged / STEPS


@pytest.mark.parametrize("moment", ["before the run stored it", "before the acknowledgement"])
def test_an_episode_is_fed_once_though_the_actor_dies(moment, run, arm, tmp_path):
    def script(rig):
        yield from rig.under_way(STEPS + 4)
        (upload,) = wait_until(run.actor._feature.receiver.waiting)
        if moment == "before the acknowledgement":
            assert run.robots._store.add(upload)
        mark = arm.mark()
        run.kill()
        yield from rig.frozen(within=2)
        yield from rig.periods(12)
        arm.assert_holds(mark)
        run.start()

    _, on_disk = collect(run, arm, tmp_path / "disk", script, "rejoin=true", episodes=2)
    assert [episode.interrupted for episode in on_disk] == [False, True, False]
    delivery = run.take(0, None)
    assert [r.executed_actions[:, 0].tolist() for r in delivery.rollouts] == [
        episode.actions.tolist() for episode in on_disk
    ]
    assert len(delivery.outcomes) == 2 and not run.robots.take(99, None).rollouts


def test_episodes_left_on_the_disk_go_with_the_next_attach(run, arm, tmp_path):
    first = Attachment(run, arm, tmp_path / "disk", "role=collect", "episodes=2")
    assert first.run() is None
    assert len(first.leave()) == 2
    run.kill()
    run.start()
    uploader = EpisodeUploader(tmp_path / "disk", run.link, "run")
    wait_until(lambda: run.robots.waiting_steps() == 2 * STEPS)
    assert uploader.close(100) == 0
    assert EpisodeUploader(tmp_path / "disk", run.link, "run").close(0) == 0


def test_going_back_to_a_checkpoint_feeds_again_just_what_it_lacks(run, arm, tmp_path):
    _, episodes = collect(run, arm, tmp_path / "disk", episodes=3)
    store = run.robots._store
    uploads, store.waiting = store.waiting, []
    for step, upload in zip((0, 12, 24), uploads, strict=True):
        store.waiting.append(upload)
        assert run.robots.take(step, None) is run.robots.take(step, None)  # a round made again
    with (tmp_path / "run/robot_episodes/fed.txt").open("a") as torn:
        torn.write("3")
    run.rewind(12)
    assert [upload.episode.id for upload in store.waiting] == [e.id for e in episodes[1:]]
    assert len(run.robots.take(12, None).rollouts) == 2
    run.rewind(36)
    assert not store.waiting


@pytest.mark.parametrize(("which", "versions"), [("latest", [2, 2, 3, 3]), ("best", [1] * 4)])
def test_each_score_comes_from_one_snapshot(which, versions, run, arm, tmp_path):
    run.publish(1, best=True)
    run.publish(2)
    rig = Attachment(run, arm, tmp_path / "disk", "role=evaluate", "episodes=4", snapshot=which)

    def script():
        yield from rig.under_way(3)
        run.publish(3)

    assert rig.run(script()) is None
    wait_until(lambda: run.robots.poll() or len(run.rows) == 2)
    episodes = rig.leave()
    assert [set(episode.versions) for episode in episodes] == [{v} for v in versions]
    assert [row["step"] for row in run.rows] == [100 * v for v in versions[::2]]
    returns = [episode.rewards.sum() for episode in episodes[:2]]
    assert run.rows[0]["robot_eval/return_mean"] == pytest.approx(np.mean(returns))
    assert run.robots.waiting_steps() == 0


def test_a_link_that_falls_silent_freezes_the_arm(run, arm, tmp_path, monkeypatch, said):
    rig = Attachment(run, arm, tmp_path / "disk")

    def script():
        yield from rig.under_way(3)
        mark = arm.mark()
        monkeypatch.setattr("actors.robot.link_source.monotonic", lambda: time.monotonic() + 101)
        yield from rig.frozen(within=2)
        yield from rig.periods(12)
        arm.assert_holds(mark)
        rig.press("p")

    assert rig.run(script()) is None
    assert "nothing has been heard" in said.text and rig.leave()[0].interrupted


def test_a_policy_that_raises_is_not_rejoined(run, arm, tmp_path, monkeypatch, said):
    rig = Attachment(run, arm, tmp_path / "disk", "rejoin=true")

    def script():
        yield from rig.under_way(3)
        monkeypatch.setattr("actors.robot.source.RobotPolicy.answer", None)
        yield from rig.until(lambda: "The link is back" in said.text, 2000)
        yield from rig.periods(3)
        assert rig.tally.frozen
        rig.press("p")

    assert rig.run(script()) is None
    assert rig.tally.freezes == 1 and rig.leave()


def test_another_run_on_the_same_port_is_not_taken_for_this_one(run):
    run.kill()
    run.start("another")
    with pytest.raises(LinkError, match="Another run"):
        run.link.dial("upload", "run")


def test_the_actor_refuses_a_robot_that_does_not_fit(run):
    spec = replace(run.snapshot.spec, observations={STATE: run.snapshot.spec.observations[STATE]})
    with pytest.raises(LinkError, match="environment_state is missing"):
        run.link.dial("control", "run", name="arm", role="collect", spec=spec.to_json())


def test_an_episode_with_a_nan_is_rejected_and_the_next_goes_through(run, arm, tmp_path, said):
    _, (good,) = collect(run, arm, tmp_path / "disk")
    journal = EpisodeJournal(tmp_path / "other" / "collect", run.snapshot.spec)
    journal.add(replace(good, id="a", rewards=good.rewards * np.nan))
    journal.add(replace(good, id="b"))
    uploader = EpisodeUploader(tmp_path / "other", run.link, "run")
    wait_until(lambda: run.robots.waiting_steps() == 2 * STEPS)
    assert uploader.close(100) == 0 and "rejects episode a: its rewards" in said.text


def test_a_disk_that_fails_freezes_the_arm_and_loses_nothing_once_mended(run, arm, tmp_path, said):
    rig = Attachment(run, arm, tmp_path / "disk", "role=collect", "episodes=3")
    (tmp_path / "disk").write_text("in the way")

    def script():
        yield from rig.under_way(STEPS + 1)
        wait_until(lambda: rig.writer._trouble)
        yield from rig.frozen()
        (tmp_path / "disk").unlink()
        wait_until(lambda: len(rig.writer.finished) == 2)
        yield from rig.periods(2)
        rig.press("\n")

    assert rig.run(script()) is None
    assert "episodes cannot be saved" in said.text and len(rig.leave()) == 3


def test_a_relabelled_episode_is_scored_once_with_its_new_label(run, arm, tmp_path):
    rig = Attachment(run, arm, tmp_path / "disk", "role=evaluate", "episodes=2")
    assert rig.run() is None
    wait_until(lambda: run.robots.poll() or run.rows)
    assert run.robots.scores.summary(0)["success_rate"] == 0
    rig.writer.relabel("arm-000000", True)
    wait_until(lambda: run.robots.poll() or run.robots.scores.summary(0)["success_rate"] == 0.5)
    assert run.robots.scores.count(0) == 2 and len(run.rows) == 1
    rig.leave()
