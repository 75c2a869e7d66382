"""A policy in -100..100 on the virtual arm in degrees, through LeRobot's driver."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from actors.link.settings import LinkSettings
from actors.robot.actor import RobotActor, RobotPlan
from actors.robot.card import PolicyCard
from actors.robot.source import ConvertedSource
from greenroom.attach.inspection import inspect
from greenroom.attach.settings import read_settings
from greenroom.checkpoints.format import Checkpoint
from greenroom.checkpoints.loading import Origin, policy_files
from policies.network_settings import NETWORK_POLICY
from policies.policy import build_policy
from replay.journal import EpisodeJournal
from robots.checks.device import calibrated_half_ranges
from robots.recipe import Recipe
from robots.so101.kinematics import NAMES, UNITS
from robots.spec import STATE, Feature, RobotSpec
from robots.task import DEFAULT_TASK
from robots.units import Conversion, with_joint_units
from robots.virtual_arm.registers import to_counts
from tests.hardware.arms import wait_until
from tests.hardware.recordings import lerobot_bus, read, saved, sent
from tests.hardware.rig import Rig
from tests.running import started

NORMALIZED = ("normalized",) * 5 + ("percent",)
START = (30.0, -40.0, 40.0, 20.0, 10.0, 30.0)


def invert_the_base(arm):
    """Returns the bus that LeRobot would drive this arm with, were it in -100..100."""
    entries = json.loads((arm.folder / "virtual.json").read_text())
    entries["shoulder_pan"]["drive_mode"] = 1
    saved(entries, arm.folder / "virtual.json")
    return lerobot_bus(entries, "normalized")


def test_it_reads_and_sets_the_ticks_that_it_would_in_lerobot(arm):
    bus, goal, seen = invert_the_base(arm), np.array([20.3, -30.1, 35.2, 10.4, -7.7, 40.1]), []
    rig = Rig(*arm.overrides, "episodes=1", "robot.time_limit=30")
    rig.source.policy = lambda state: seen.append(state) or [goal]
    half_ranges = calibrated_half_ranges(rig.settings.robot)
    to_arm = Conversion.between(NAMES, NORMALIZED, UNITS, half_ranges)
    rig.loop.source = ConvertedSource(rig.source, to_arm)
    assert rig.run() is None
    (episode,) = rig.episodes
    assert sent(bus, goal).tolist() in to_counts(arm.goals()).tolist()
    readings = episode.observations[STATE]
    assert np.array(seen) == pytest.approx(read(bus, to_counts(readings)), abs=1e-3)
    assert readings[-1, 0] == pytest.approx(-22.3, abs=1)  # stored in degrees: 20.3% of -110


def normalized_policy():
    """Untrained, and so small in its steps. It reads the joints alone."""
    joints = Feature((6,), names=NAMES, units=NORMALIZED)
    goals = replace(joints, low=(-100.0,) * 5 + (0.0,), high=(100.0,) * 6, max_step=(3.0,) * 6)
    spec = RobotSpec("so101_follower", {STATE: joints}, goals, 30.0)
    return build_policy(Recipe(NETWORK_POLICY), spec).snapshot(0)


def attach(arm, folder, *words):
    quick = ["robot.time_limit=5", "robot.safety.action_timeout=100", "robot.safety.bus_timeout=5"]
    words = [*arm.overrides, *quick, "episodes=1", f"episodes_dir={folder / 'episodes'}", *words]
    with started("attach", *words, cwd=folder) as process:
        assert process.wait(200) == 0, process.log.read_text()
        assert "leaked" not in process.log.read_text()
    (journal,) = (EpisodeJournal.open(path.parent) for path in folder.rglob("journal.json"))
    assert journal.spec.action.units == UNITS
    return next(iter(journal.episodes()))


def assert_started_at_start_and_stayed_near(episode, bus):
    readings = episode.observations[STATE]
    assert read(bus, to_counts(readings[0])) == pytest.approx(START, abs=6)  # a soft arm sags
    assert readings[0, 0] == pytest.approx(-33, abs=2)
    assert np.abs(episode.requested_actions - readings).max() < 3 * 1.7  # its step, in degrees


@pytest.mark.slow
def test_attach_converts_a_checkpoint_and_starts_where_its_data_did(arm, tmp_path):
    bus = invert_the_base(arm)
    files = policy_files(normalized_policy(), Origin("run", {}, START))
    path = Checkpoint.write(tmp_path / "policy", 0, files).path
    # As LeRobot's policies do. At the exit, Triton lists any of its objects that are left.
    (tmp_path / "judging.py").write_text(
        "import triton\nfrom robots.hardware.judges import NoJudge"
    )
    words = f"checkpoint={path}", "robot.judge._target_=judging.NoJudge"
    assert_started_at_start_and_stayed_near(attach(arm, tmp_path, *words), bus)


@contextmanager
def serving(snapshot, card):
    tasks = [DEFAULT_TASK]
    server = (LinkSettings(port=0), None, snapshot.spec, tasks, 0, snapshot)
    actor = RobotActor(RobotPlan("run", 0, tasks, tasks, 2), card, *server)
    try:
        yield actor
    finally:
        actor.close(finished=True)


@pytest.mark.slow
def test_a_run_collects_in_its_own_units_while_the_arm_keeps_degrees(arm, tmp_path):
    bus, snapshot = invert_the_base(arm), normalized_policy()
    with serving(snapshot, replace(PolicyCard.of(snapshot), start=START)) as actor:
        with ThreadPoolExecutor(1) as thread:
            link = [f"link.address={actor.address()}", "link.timeout=90"]
            attached = thread.submit(attach, arm, tmp_path, *link)
            wait_until(lambda: attached.done() or actor.report([], None).uploads)
            uploads = actor.report([], None).uploads
            actor.report([upload.episode.id for upload in uploads], None)
        kept, (upload,) = attached.result(), uploads
    assert_started_at_start_and_stayed_near(kept, bus)
    wanted = read(bus, to_counts(kept.observations[STATE]))
    assert upload.episode.observations[STATE] == pytest.approx(wanted, abs=1e-3)
    assert upload.episode.actions == pytest.approx(read(bus, to_counts(kept.actions)), abs=0.1)


def test_a_run_that_records_no_units_may_only_be_scored_in_stated_ones():
    snapshot = normalized_policy()
    card = replace(PolicyCard.of(snapshot), spec=with_joint_units(snapshot.spec, None))

    def errors(*words):
        settings = read_settings(["robot=so101_real", f"link.address={actor.address()}", *words])
        return " ".join(inspect(settings, needs_port=False).findings.errors)

    with serving(snapshot, card) as actor:
        assert "State them: units=" in errors("role=evaluate")
        assert not errors("role=evaluate", "units=normalized")
        assert "Set role=evaluate" in errors("role=collect", "units=normalized")
        recording = ["role=record", "teleop=so101_leader"]
        assert "Set role=evaluate" in errors(*recording, "units=normalized")
        assert not errors(*recording)
