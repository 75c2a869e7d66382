"""Recording with cameras, and what the operator is told, on the virtual arm."""

import io
import logging
import os
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import tests.hardware.plugins  # noqa: F401
from actors.robot import writer as writing
from actors.robot.protocol import Tally
from actors.robot.status import Driver, Status
from actors.robot.uploader import EpisodeUploader
from actors.robot.writer import EpisodeWriter
from greenroom.attach.screen import screen, status_line
from greenroom.cli import run as command
from replay.journal import EpisodeJournal
from robots.hardware.clock import ControlClock
from robots.hardware.keys import Key, Keyboard
from robots.hardware.real_robot import describe
from robots.spec import STATE, Feature
from tests.hardware.arms import wait_until
from tests.hardware.linked import STEPS, Attachment
from tests.hardware.rig import Rig

CAMERA = "observation.images.top"
WITH_CAMERA = "robot.cameras.top={type:counting,width:8,height:6,fps:30}"
RIGHT, LEFT, ESCAPE = "\x1b[C", "\x1b[D", "\x1b"


def with_outbox(rig, folder):
    spec = describe(rig.settings.robot, rig.loop.judge)
    rig.loop.sink = EpisodeWriter(folder, spec, "arm", None)
    return rig.loop.sink


def saved(box, role):
    box.close()
    return list(box.journal(role).episodes())


@pytest.mark.parametrize(
    ("reads", "keys"),
    [
        ([RIGHT, "\x1bOD", "N"], [Key.NEXT, Key.REDO, Key.NEXT]),
        ([ESCAPE, ""], [Key.FINISH]),
        ([ESCAPE, "[", "C", ""], [Key.NEXT]),  # an arrow that a slow line has split
        (["\x1b[F\x1bOP\x1b[A\x1b[1;5S", ""], []),  # End, F1, up and Ctrl-F4 are not f, p or s
        (["\x1b[ "], [Key.STOP, Key.FINISH]),
    ],
)
def test_arrows_and_escape_are_told_apart(reads, keys):
    theirs, ours = os.pipe()
    keyboard, found = Keyboard(theirs), []
    for typed in reads:
        os.write(ours, typed.encode())
        found += sorted(keyboard.pressed(), key=list(Key).index)
    assert found == keys


def test_the_operator_ends_redoes_and_leaves_and_the_arm_follows_meanwhile(arm, tmp_path, said):
    words = ("robot=so101", *arm.overrides[1:], WITH_CAMERA, "role=record", "teleop.type=stick")
    rig = Rig(*words, "robot.reset_seconds=1")
    box, stick = with_outbox(rig, tmp_path / "disk"), rig.operator.teleoperator.device
    status = rig.loop.status

    def end_after(steps, key):
        yield from rig.until(lambda: (status.episode_seconds or 0) * 30 > steps - 1.5)
        rig.press(key)

    def script():
        yield from end_after(70, RIGHT)  # longer than so101_real's episodes
        yield from rig.until(lambda: status.reset_seconds_left)
        began, opening, stick.deflection = rig.ticks, arm.goals()[-1, 5], (0, 0, 0, 2)
        yield from rig.periods(5)
        assert arm.goals()[-1, 5] > opening + 3 and status.activity.driver is Driver.PERSON
        stick.deflection = (0, 0, 0, 1)
        yield from end_after(4, LEFT)
        assert rig.ticks - began == pytest.approx(30 + 4, abs=3)
        yield from rig.periods(5)
        rig.press(RIGHT)  # cuts the reset short
        yield from end_after(6, RIGHT)
        yield from rig.periods(5)
        rig.press(LEFT)  # on second thoughts
        yield from end_after(8, "q")

    assert rig.run(script()) is None and rig.tally.episodes == 2
    episodes = saved(box, "record")
    assert [(len(e), e.success, e.interrupted) for e in episodes] == [
        (70, None, False),
        (8, None, False),
    ]
    for episode in episodes:
        assert set(episode.observations) == {STATE, CAMERA}
        shown = [*episode.observations[CAMERA], episode.final_observation[CAMERA]]
        assert (np.diff(np.array(shown)[:, 0, 0, 0]) == 1).all()
    assert "Going home" not in said.text and len(list(tmp_path.glob("disk/**/*.mp4"))) == 2


def test_a_recording_needs_its_task_sentence(capsys):
    words = ["attach", "robot=so101", "role=record", "teleop=so101_leader"]
    assert command(words) == 2 and "task must say" in capsys.readouterr().err


def test_an_encoder_that_hangs_freezes_the_arm_and_no_frame_is_dropped(
    arm, tmp_path, monkeypatch, said
):
    going, add = threading.Event(), writing.VideoWriter.add
    monkeypatch.setattr(writing.VideoWriter, "add", lambda *given: going.wait() and add(*given))
    monkeypatch.setattr(writing, "MOST_WAITING_BYTES", 20 * 8 * 6 * 3)
    rig = Rig(*arm.overrides, WITH_CAMERA)
    box = with_outbox(rig, tmp_path / "disk")

    def script():
        yield from rig.frozen()
        yield from rig.periods(2)
        rig.press("\n")
        yield from rig.until(lambda: "still being saved" in said.text)
        going.set()
        rig.press("p")

    assert rig.run(script()) is None and "Frozen: the video encoder" in said.text
    episode = saved(box, "evaluate")[0]
    assert episode.interrupted and len(episode) == 21
    assert (np.diff(episode.observations[CAMERA][:, 0, 0, 0]) == 1).all()


def test_videos_wait_for_a_disk_that_fails(arm, tmp_path, said):
    rig = Rig(*arm.overrides, WITH_CAMERA, "episodes=1")
    box = with_outbox(rig, tmp_path / "disk")
    (tmp_path / "disk").write_text("in the way")

    def script():
        yield from rig.under_way()
        wait_until(lambda: "takes no episodes" in said.text)
        (tmp_path / "disk").unlink()
        wait_until(lambda: not box._trouble)

    assert rig.run(script()) is None
    assert [len(e.observations[CAMERA]) for e in saved(box, "evaluate")] == [60]


def test_skipped_periods_are_stored_with_their_step_and_told_at_once(arm, said):
    rig = Rig(*arm.overrides, "episodes=1")

    def script():
        yield from rig.under_way(5)
        rig.ticks += 4
        yield
        assert "Control periods skipped: 4" in said.text

    assert rig.run(script()) is None
    assert rig.episodes[0].skipped_periods.tolist() == [0] * 5 + [4] + [0] * 54


def test_a_sleep_that_overruns_is_counted_in_its_own_tick(monkeypatch):
    now = [0.0]
    stalling = SimpleNamespace(monotonic=lambda: now[-1], sleep=lambda _: now.append(0.42))
    monkeypatch.setattr("robots.hardware.clock.time", stalling)
    clock = ControlClock(10)
    clock.tick()
    assert clock.ticks == 4 and clock.phase() == pytest.approx(0.2)


def test_the_status_follows_the_driver_and_the_guard_is_counted(arm, said):
    rig = Rig(*arm.overrides, "teleop.type=stick", "episodes=1")
    rig.source.policy = lambda state: [state + 500 * np.eye(6)[0] * (rig.source.asked in (2, 3, 4))]

    def script():
        yield from rig.under_way(8)
        assert "guard changed 38%" in status_line(rig.loop.status, rig.tally)
        rig.press("t")
        yield from rig.under_way(3)
        rig.press(" ")
        yield from rig.periods(3)
        assert status_line(rig.loop.status, rig.tally).startswith("Frozen: the stop key")
        rig.press("p")

    assert rig.run(script()) is None
    drivers = [record.args[0].driver for record in said.records if record.name.endswith("status")]
    wanted = ("GOING_HOME", "POLICY", "PERSON", "FROZEN", "GOING_TO_REST", "RESTING")
    assert drivers == [Driver[name] for name in wanted]


def test_a_blocked_terminal_holds_up_no_message_and_loses_none(monkeypatch):
    read = threading.Event()

    class Blocked(io.StringIO):
        def write(self, text):
            assert read.wait(60), "the control loop waited for the terminal"
            return super().write(text)

    logger, stream = logging.getLogger("actors"), Blocked()
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(stream)])
    with screen(Status(), Tally()):
        for number in range(3):
            logger.warning("%d", number)
        read.set()
    assert stream.getvalue() == "0\n1\n2\n"


def test_a_terminal_gets_a_status_line_in_which_a_cause_stays_text(monkeypatch):
    ours, theirs = os.openpty()
    status = Status()
    status.enter(Driver.FROZEN, "a\x1b[2J\nb")
    with os.fdopen(theirs, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        with screen(status, Tally(periods=12, steps=10, changed_goals=1)):
            shown = os.read(ours, 4096)
    assert shown == b"\r\x1b[KFrozen: a [2J b | guard changed 10% | 2 skipped"


@pytest.mark.parametrize("role", ["collect", "evaluate"])
def test_a_takeover_is_a_failure_in_every_score(role, run, arm, tmp_path, said):
    rig = Attachment(run, arm, tmp_path / "disk", f"role={role}", "episodes=3", "teleop.type=stick")
    stick = rig.operator.teleoperator.device

    def script():
        for from_the_start, later in ((False, True), (True, True), (False, False)):
            stick.held = from_the_start
            yield from rig.under_way(3)
            stick.held = later
            yield from rig.under_way(2)
            rig.press("s")
            yield from rig.periods(2)

    assert rig.run(script()) is None
    rig.writer.close()
    wait_until(lambda: run.robots.poll() or not rig.uploader._pending)
    on_the_run = run.take(0, None).outcomes or run.robots.scores._outcomes[0]
    for outcomes in (rig.writer.finished.values(), on_the_run):
        assert [outcome.success for outcome in outcomes] == [False, False, True]
    assert said.text.count("failure, taken over") == 2
    rig.leave()
    wait_until(lambda: run.robots.poll() or run.robots.metrics()["robot/episodes"] == 3)
    share = rig.tally.changed_goals / rig.tally.steps
    assert run.robots.metrics()["robot/changed_goal_share"] == share


def test_a_cameras_frames_reach_the_learner_and_a_bad_video_does_not(run, arm, tmp_path, said):
    spec = run.snapshot.spec
    spec = replace(spec, observations={**spec.observations, CAMERA: Feature((6, 8, 3), "uint8")})
    run.robots._spec = run.robots._store._spec = run.actor._feature.receiver._spec = spec
    rig = Attachment(run, arm, tmp_path / "disk", "role=collect", "episodes=1", WITH_CAMERA)
    assert rig.run() is None
    wait_until(run.robots.waiting_steps)
    (episode,) = rig.leave()
    for _ in ("as it arrives", "from the run's disk"):
        (rollout,) = run.take(0, None).rollouts
        shades = rollout.observations[CAMERA][:, 0, 0, 0, 0]
        assert shades.tolist() == [episode.observations[CAMERA][0, 0, 0, 0] + n for n in range(13)]
        run.rewind(0)
    assert rollout.steps == STEPS
    journal = EpisodeJournal(tmp_path / "other/collect", spec)
    filmed = rig.writer.journal("collect").read(episode.id, decode=False)
    journal.add(replace(filmed, id="a", videos={CAMERA: filmed.videos[CAMERA].read_bytes()[:99]}))
    assert EpisodeUploader(tmp_path / "other", run.link, "run").close(100) == 0
    assert "rejects episode a: a video" in said.text
