"""What a healthy robot does: get ready, play an episode, and at last go to rest."""

import logging
import math
import signal
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from actors.robot.chunks import ChunkPlayer, StepAction
from actors.robot.protocol import Orders, Role, Tally
from actors.robot.recorder import EpisodeRecorder, EpisodeSink
from actors.robot.source import Source
from actors.robot.status import Driver, Status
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
_SETTLE_SECONDS, _LYING_SECONDS = 3.0, 5.0


class Leave(Exception):
    """The operator wants an orderly exit."""


@dataclass
class ControlLoop:
    """Every method may raise: a Fault or any other error asks for a freeze."""

    guard: Guard
    clock: ControlClock
    judge: Judge
    operator: Operator
    source: Source
    sink: EpisodeSink
    tally: Tally
    role: Role
    status: Status = field(default_factory=Status)

    def __post_init__(self) -> None:
        self._settings = self.guard.device.settings
        self._images: Arrays = {}
        self._signals_heard: int | None = None  # set while going to rest
        # Between episodes the robot follows the teleoperator, and does not go home.
        self._follows = self.role == "record" and self._settings.reset_seconds is not None
        self._scene_is_used = False
        self._finishing = False  # the operator has asked for no more episodes
        self._hand_over = HandOver(self.guard.limits.slow_step)

    def work(self, episodes: int | None, wait: bool) -> None:
        """Play until `episodes` have been completed since attaching."""
        self._signals_heard, self._finishing = None, False
        self._hand_over = HandOver(self.guard.limits.slow_step)
        just_played = False
        while episodes is None or self.tally.episodes < episodes:
            try:
                self._get_ready(wait, just_played)
            finally:
                self.status.reset_seconds_left, self.status.awaited_keys = None, ()
                self.sink.confirm()
            just_played = self._play(self._next_orders())

    def park(self) -> None:
        """Go slowly to rest. Nothing but the robot's own safety can stop this."""
        self._signals_heard = len(self.operator.signals)
        self.status.enter(Driver.GOING_TO_REST, "space or Ctrl-C stops the robot where it is")
        self._tick()
        self._glide(self.guard.limits.rest, "rest")
        self._until(self.guard.lie_down, _LYING_SECONDS, "the robot does not come to lie at rest")

    def _get_ready(self, wait: bool, just_played: bool) -> None:
        """Bring the robot to where the next episode starts, and give time to reset the scene."""
        self._tick()
        if self._follows:
            while not self._follow():
                self.status.enter(Driver.PERSON, "the robot is catching up with the teleoperator")
                self._tick()
            self._tick()
        else:
            self.status.enter(Driver.GOING_HOME)
            self._glide(self.guard.limits.home, "home")
        reset_seconds = self._settings.reset_seconds
        seconds = math.inf if wait else (reset_seconds or 0) * self._scene_is_used
        may_redo = just_played and reset_seconds is not None
        for key in (Key.GO, Key.NEXT):  # pressed before the operator was asked
            self.operator.has_pressed(key)
        end = self.clock.ticks + seconds * self._settings.fps
        while self.clock.ticks < end:
            if may_redo and self.operator.has_pressed(Key.REDO):
                self.sink.withdraw()
                self.tally.episodes -= 1
                may_redo = False
                log.info("The last episode is discarded.")
            if self.operator.starts_with(Key.GO) or self.operator.starts_with(Key.NEXT):
                return
            self.status.awaited_keys = (Key.GO, Key.REDO) if may_redo else (Key.GO,)
            if not wait:
                self.status.reset_seconds_left = (end - self.clock.ticks) / self._settings.fps
            limit = "" if wait else f", or wait {seconds:g} s"
            self._idle(f"reset the scene. Press Enter to start the next episode{limit}.")

    def _next_orders(self) -> Orders:
        while not self.sink.ready:
            self._idle("the last episode is still being saved")
        patience = self.clock.ticks + self._settings.periods(1)
        while (orders := self.source.orders(self.tally.episodes)) is None:
            self._idle("waiting for the run" if self.clock.ticks > patience else None)
        return orders

    def _glide(self, pose: np.ndarray, name: str) -> None:
        periods = (np.abs(pose - self.guard.goal) / self.guard.limits.slow_step).max()
        # Twice the straight way, since the workspace may call for a detour.
        seconds = 2 * periods / self._settings.fps + _SETTLE_SECONDS
        failure = f"{name} was not reached (robot.safety.arrival_error)"
        self._until(lambda: self.guard.glide(pose), seconds, failure)

    def _until(self, step: Callable[[], bool], seconds: float, failure: str) -> None:
        """Take a `step` in each period until it says that it was the last."""
        for _ in range(self._settings.periods(seconds)):
            done = step()
            self._tick()
            if done:
                return
        raise Fault(f"{failure}: it is at {self.guard.measured.round(1)}")

    def _play(self, orders: Orders) -> bool:
        """False if the operator discarded the episode."""
        self.judge.begin(orders.seed, Task(**orders.task))
        while not self.judge.is_ready():
            self._idle("the scene is being reset")
        self.operator.forget()
        self._idle()
        if not self._follows:
            self._hand_over = HandOver(self.guard.limits.slow_step)
        observation = self._observe()
        recorder, self._scene_is_used = EpisodeRecorder(orders, observation, self._images), True
        try:
            finished = self._fill(recorder, observation)
        except Exception:
            if len(recorder):
                self.sink.keep(recorder, interrupted=True)
            else:
                self.sink.discard()
            self.sink.confirm()
            raise
        finally:
            self.status.episode_seconds = None
        if finished:
            self.tally.episodes += 1
            self.sink.keep(recorder, interrupted=False)
        else:
            self.sink.discard()
            log.info("That episode is discarded.")
        if self._settings.reset_seconds is None:  # else there is still time to think better of it
            self.sink.confirm()
        self._stand_by()
        return finished

    def _fill(self, recorder: EpisodeRecorder, observation: Arrays) -> bool:
        """Add steps until the episode ends. False if it is to be played again."""
        player, pressed = ChunkPlayer(self.source, recorder.orders), self.operator.has_pressed
        detail = f"episode {self.tally.episodes + 1}"
        periods_before, late_before = self.tally.periods, self.tally.late
        while len(recorder) != self._settings.time_limit:
            self.status.episode_seconds = len(recorder) / self._settings.fps
            began = self.clock.ticks
            choice = self._choose(recorder.orders, player, observation)
            goal = self._hand_over.blend(choice.action, self.guard.goal, choice.by_person)
            executed = self.guard.move(goal)
            late = self.clock.phase() > _LATE
            # The goal is out, so from here on nothing in this period is urgent.
            self.status.enter(Driver.PERSON if choice.by_person else Driver.POLICY, detail)
            changed = self.guard.limits.differ(executed, goal)
            recorder.changed_goals += changed
            self.sink.add_frames(recorder)
            self._finish_period(late)
            recorder.periods = self.tally.periods - periods_before
            recorder.late = self.tally.late - late_before
            self.tally.steps += 1
            self.tally.changed_goals += changed
            self.tally.interventions += choice.by_person and recorder.orders.role != "record"
            skipped = self.clock.ticks - began - 1
            self.status.note_skipped(skipped)
            observation = self._observe()
            verdict = self._verdict(observation)
            recorder.add(choice, executed, observation, verdict, skipped)
            if pressed(Key.REDO):
                return False
            if verdict.terminated or pressed(Key.NEXT) or self._finishing:
                break
        return True

    def _choose(self, orders: Orders, player: ChunkPlayer, observation: Arrays) -> StepAction:
        """The step's action. The robot holds through each period that passes without one."""
        player.see(observation)
        timeout = self._settings.safety.action_timeout
        for _ in range(self._settings.periods(timeout)):
            teleoperator = self.operator.teleoperator
            if teleoperator and (orders.role == "record" or self.operator.in_control):
                player.drop_plan()
                action = teleoperator.goal(self.guard.goal, self.guard.limits)
                return StepAction(action, np.zeros_like(action), by_person=True)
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

    def _idle(self, why: str | None = None) -> None:
        """One period outside an episode."""
        self._stand_by()
        if why:
            self.status.enter(Driver.PERSON if self._follows else Driver.HOLDING, why)
        self._tick()

    def _stand_by(self) -> None:
        if self._follows:
            self._follow()
        else:
            self.guard.hold()

    def _follow(self) -> bool:
        """Send the teleoperator's goal. False while the gap to it is still being closed."""
        assert self.operator.teleoperator is not None
        wanted = self.operator.teleoperator.goal(self.guard.goal, self.guard.limits)
        goal = self._hand_over.blend(wanted, self.guard.goal, True)
        self.guard.move(goal)
        return not self.guard.limits.differ(goal, wanted)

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
        self._finishing |= self.operator.has_pressed(Key.FINISH)
        finished = self._finishing and self.status.episode_seconds is None
        if signals or finished or self.operator.has_pressed(Key.PARK):
            raise Leave
        for name, cause in reading.stale_cameras.items():
            raise Fault(f"stale camera {name}: {cause}")
        self._images = reading.images
        self.source.keep_up(self.tally)
