"""Both ends of a robot's link in one process."""

import socket
import time
from dataclasses import replace
from types import SimpleNamespace

from actors.link.settings import LinkSettings
from actors.robot.actor import RobotActor, RobotPlan
from actors.robot.card import PolicyCard
from actors.robot.link_source import LinkAddress, LinkSource
from actors.robot.uploader import EpisodeUploader
from actors.robot.writer import EpisodeWriter
from greenroom.coordinator.robots import AttachedRobots
from greenroom.run.request import new_config
from robots.hardware.real_robot import describe
from robots.recipe import Recipe
from robots.task import DEFAULT_TASK
from tests.hardware.rig import Rig
from tests.snapshots import untrained_snapshot

STEPS = 12


class Run:
    """A run's side of the link, with the test in the coordinator's place."""

    def __init__(self, folder, snapshot=None):
        self.snapshot = snapshot or untrained_snapshot(Recipe("robots.so101.reach.Reach"))
        self.rows, self.port = [], 0
        config = new_config(["+exp=so101_reach", f"run_dir={folder}", "eval.robot_episodes=2"])
        tracker = SimpleNamespace(log=lambda step, row: self.rows.append({"step": step} | row))
        self.start()
        link = SimpleNamespace(ask=lambda method, *arguments: method(self.actor, *arguments))
        self.robots = AttachedRobots(config, self.snapshot.spec, tracker, link)
        self.robots.scores.steps[0] = 0

    def start(self, run_id="run"):
        tasks, snapshot = [DEFAULT_TASK], self.snapshot
        server = (LinkSettings(port=self.port), None, snapshot.spec, tasks, 0, snapshot)
        plan = RobotPlan(run_id, 0, tasks, tasks, 2)
        self.actor = RobotActor(plan, PolicyCard.of(snapshot), *server)
        self.link = LinkAddress(self.actor.address(), timeout=100)
        self.port = int(self.actor.address().rpartition(":")[2])

    def kill(self):
        """What is in the actor's memory is lost, and nobody is told goodbye."""
        for channel in self.actor._router.listener.channels():
            channel._socket.shutdown(socket.SHUT_RDWR)
        self.actor.close(finished=False)

    def take(self, step, oldest_version):
        taken = self.robots.take(step, oldest_version)
        return replace(taken, rollouts=[ref.rollout.open() for ref in taken.rollouts])

    def rewind(self, step):
        self.robots.restore(SimpleNamespace(step=step))

    def publish(self, version, best=False):
        self.robots.scores.steps[version] = 100 * version
        self.actor.publish(replace(self.snapshot, version=version), best)


class Attachment(Rig):
    """A rig whose source and writer are the real ones."""

    period = 60  # seconds that an action may take: here only a lost one is late

    def __init__(self, run, arm, folder, *overrides, name="arm", snapshot="latest"):
        super().__init__(*arm.overrides, f"robot.time_limit={STEPS}", *overrides)
        spec = describe(self.settings.robot, self.loop.judge)
        hello = {"name": name, "role": self.settings.role, "snapshot": snapshot}
        self.source = LinkSource(run.link, "run", hello | {"spec": spec.to_json()})
        self.uploader = EpisodeUploader(folder, run.link, "run")
        self.writer = EpisodeWriter(folder, spec, name, self.uploader)
        self.loop.source, self.loop.sink = self.source, self.writer

    def tick(self):
        super().tick()
        if self.tally.frozen or self.source._awaits_orders:
            time.sleep(0.02)  # the other side needs real time

    def leave(self):
        self.writer.close()
        self.source.close(self.tally)
        self.uploader.close(0)
        return list(self.writer.journal(self.settings.role).episodes())
