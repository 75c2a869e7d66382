"""What a healthy robot does: go home, play an episode, and at last go to rest."""

import logging
import math
import signal
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from actors.robot.chunks import Choice, ChunkPlayer
from actors.robot.protocol import Orders, Tally
from actors.robot.source import Source
from actors.robot.take import Take
from robots.hardware.clock import ControlClock
from robots.hardware.guard import Guard
from robots.hardware.health import Fault
from robots.hardware.judges import Judge, Verdict
from robots.hardware.keys import Key
from robots.hardware.operator import Operator
from robots.hardware.teleop import HandOver
from robots.spec import STATE, Arrays
from robots.task import Task

log = logging.getLogger(__name__)

_LATE, _GIVE_UP = 0.5, 0.8  # of a period: an action counts as late; it waits for the next period
_SETTLE_SECONDS = 3.0


class Leave(Exception):
    """The operator wants an orderly exit."""


@dataclass
class Routine:
    """Every method may raise: a Fault or any other error asks for a freeze."""

    guard: Guard
    clock: ControlClock
    judge: Judge
    operator: Operator
    source: Source
    keep: Callable[[Take, bool], None]  # takes an episode, and whether it was interrupted
    tally: Tally

    def __post_init__(self) -> None:
        self._settings = self.guard.device.settings
        self._images: Arrays = {}
        self._signals_heard: int | None = None  # set while going to rest

    def work(self, episodes: int | None, wait: bool) -> None:
        """Play until `episodes` have been completed since attaching."""
        self._signals_heard = None
        while episodes is None or self.tally.episodes < episodes:
            self._tick()
            self._glide(self.guard.limits.home, "home")
            if wait:
                self.operator.forget()
                log.info("At home. Press Enter to start the next episode.")
                while not self.operator.has_pressed(Key.GO):
                    self._hold()
            while (orders := self.source.orders(self.tally.episodes)) is None:
                self._hold()
            self._play(orders)

    def park(self) -> None:
        """Go slowly to rest. Nothing but the robot's own safety can stop this."""
        self._signals_heard = len(self.operator.signals)
        self._tick()
        self._glide(self.guard.limits.rest, "rest")

    def _glide(self, pose: np.ndarray, name: str) -> None:
        way = np.abs(pose - self.guard.goal) / self.guard.limits.slow_step
        # Twice the straight way, since the workspace may call for a detour.
        for _ in range(2 * math.ceil(way.max()) + self._settings.periods(_SETTLE_SECONDS)):
            arrived = self.guard.glide(pose)
            self._tick()
            if arrived:
                return
        raise Fault(f"{name} was not reached: the robot is at {self.guard.measured.round(1)}")

    def _play(self, orders: Orders) -> None:
        self.judge.begin(orders.seed, Task(**orders.task))
        self.operator.forget()
        self._hold()
        observation = self._observe()
        take, player = Take(orders, observation), ChunkPlayer(self.source, orders)
        hand_over = HandOver(self.guard.limits.slow_step)
        try:
            while len(take) != self._settings.time_limit:
                choice = self._choose(orders, player, observation)
                goal = hand_over.blend(choice.action, self.guard.goal, choice.by_person)
                executed = self.guard.move(goal)
                self.tally.interventions += choice.by_person and orders.role != "record"
                self._finish_period(late=self.clock.phase() > _LATE)
                observation = self._observe()
                verdict = self._verdict(observation)
                take.add(choice, executed, observation, verdict)
                if self.operator.has_pressed(Key.REDO):
                    log.info("That episode is discarded.")
                    return
                if verdict.terminated:
                    break
        except Exception:
            if len(take):
                self.keep(take, True)
            raise
        self.tally.episodes += 1
        self.keep(take, False)
        self.guard.hold()

    def _choose(self, orders: Orders, player: ChunkPlayer, observation: Arrays) -> Choice:
        """The step's action. The robot holds through each period that passes without one."""
        player.see(observation)
        timeout = self._settings.safety.action_timeout
        for _ in range(self._settings.periods(timeout)):
            teleoperator = self.operator.teleoperator
            if teleoperator and (orders.role == "record" or self.operator.in_control):
                player.drop_plan()
                action = teleoperator.goal(self.guard.goal, self.guard.limits)
                return Choice(action, np.zeros_like(action), by_person=True)
            if choice := player.next(max(0, _GIVE_UP - self.clock.phase()) * self.clock.period):
                return choice
            self.guard.hold()
            self._finish_period(late=True)
        raise Fault(f"no action has come for {timeout:g} s")

    def _verdict(self, observation: Arrays) -> Verdict:
        verdict = self.judge.judge(observation)
        if not math.isfinite(verdict.reward):
            raise Fault(f"the judge gave a reward of {verdict.reward}")
        if self.operator.has_pressed(Key.SUCCESS):
            return Verdict(1.0, success=True, terminated=True)
        if self.operator.has_pressed(Key.FAILURE):
            return Verdict(verdict.reward, success=False, terminated=True)
        return verdict

    def _observe(self) -> Arrays:
        observation = {STATE: self.guard.measured.astype(np.float32), **self._images}
        for key, value in self.judge.observe(observation).items():
            observation[key] = np.asarray(value, self.judge.features[key].dtype)
            if not np.isfinite(value).all():
                raise Fault(f"the judge gave {value} as {key}")
        return observation

    def _finish_period(self, late: bool) -> None:
        before = self.clock.ticks
        self._tick()
        skipped = self.clock.ticks - before - 1
        self.tally.periods += 1 + skipped
        self.tally.late += late + skipped

    def _hold(self) -> None:
        self.guard.hold()
        self._tick()

    def _tick(self) -> None:
        """End one control period, and begin the next with a reading."""
        working = self._signals_heard is None
        self.guard.inspect(heat=working)  # rest is the cure for heat
        self.clock.tick()
        self.operator.listen(teleoperator=working)
        signals = self.operator.signals[self._signals_heard :]
        if signal.SIGHUP in signals:
            raise Fault("the terminal has closed")
        if signal.SIGINT in signals and not working:
            raise Fault("Ctrl-C on the way to rest")
        reading = self.guard.sense()
        if not working:
            return
        if signals or self.operator.has_pressed(Key.PARK):
            raise Leave
        for name, cause in reading.stale_cameras.items():
            raise Fault(f"stale camera {name}: {cause}")
        self._images = reading.images
        self.source.keep_up(self.tally)
