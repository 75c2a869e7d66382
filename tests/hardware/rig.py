"""The hardware process on a clock that never sleeps, with a test's script run between periods."""

import os
from dataclasses import asdict

import numpy as np
import pytest

from actors.robot.control_loop import ControlLoop
from actors.robot.protocol import Answer, Orders, Tally
from actors.robot.supervisor import Supervisor
from greenroom.attach.inspection import inspect
from greenroom.attach.settings import read_settings
from robots.errors import RunError
from robots.hardware.guard import Guard
from robots.hardware.keys import Keyboard
from robots.hardware.operator import Operator
from robots.so101.kinematics import HOME
from robots.spec import STATE
from robots.task import DEFAULT_TASK


def sweep(state):
    """Turns the base for as long as a test lasts."""
    return [[state[0] + 4, *HOME[1:]]]


class ScriptedSource:
    """Answers with `policy(state)`, `delay` periods after it is asked."""

    def __init__(self, role):
        self.policy, self.delay, self.trouble = sweep, 0, None
        self.role, self.asked = role, 0
        self._question = None

    def keep_up(self, tally):
        if self.trouble:
            raise self.trouble
        self._waited = getattr(self, "_waited", 0) + 1

    def orders(self, completed):
        return Orders(self.role, completed, asdict(DEFAULT_TASK), inputs=(STATE,))

    def ask(self, request, observation):
        self._question, self._waited = (request, observation[STATE]), 0
        self.asked += 1

    def answer(self, timeout):
        if self._question is None or self._waited < self.delay:
            return None
        (request, state), self._question = self._question, None
        actions = np.array(self.policy(state), float)
        return Answer(request, actions, actions[0], -1.0, 7, {})


class KeptInMemory:
    """A sink that adds each episode, with its frames, to a list."""

    ready = True

    def __init__(self, episodes):
        self._episodes = episodes

    def keep(self, recorder, interrupted):
        episode, frames = recorder.episode("e", interrupted), recorder.new_frames()
        for key in frames[0] if frames else ():
            episode.observations[key] = np.stack([seen[key] for seen in frames[:-1]])
            episode.final_observation[key] = frames[-1][key]
        self._episodes.append(episode)

    def withdraw(self):
        self._episodes.pop()

    add_frames = discard = confirm = lambda *_: None


class Rig:
    """It is also the clock."""

    period = 1 / 30
    most_periods = 3000

    def __init__(self, *overrides):
        self.settings = read_settings(overrides)
        checked = inspect(self.settings)
        assert not checked.findings.errors
        self.device, self.tally, self.ticks = checked.device, Tally(), 0
        self.source, self.episodes = ScriptedSource(self.settings.role), []
        self._pipe = os.pipe()
        self.operator = Operator(Keyboard(self._pipe[0]), checked.teleoperator)
        if checked.teleoperator:
            checked.teleoperator.connect()
        self.loop = ControlLoop(
            Guard(self.device, self),
            self,
            checked.judge,
            self.operator,
            self.source,
            KeptInMemory(self.episodes),
            self.tally,
            self.settings.role,
        )

    def run(self, script=()):
        """Run the session. Returns its error if it left the robot holding."""
        self._script, self._done = iter(script), not script
        settings = self.settings
        try:
            Supervisor(self.loop, settings.episodes, settings.wait, settings.rejoin).run()
        except RunError as error:
            return error
        finally:
            for descriptor in self._pipe:
                os.close(descriptor)
            assert self._done or next(self._script, "done") == "done", "the session ended early"
        return None

    def camera(self, name):
        return self.device.cameras[name]._camera

    def press(self, keys):
        os.write(self._pipe[1], keys.encode())

    def until(self, condition, periods=400):
        for _ in range(periods):
            if condition():
                return
            yield
        raise AssertionError(f"that did not happen within {periods} periods")

    def periods(self, count):
        yield from range(count)

    def under_way(self, steps=10):
        wanted = self.tally.periods + steps
        yield from self.until(lambda: self.tally.periods >= wanted)

    def frozen(self, within=400):
        yield from self.until(lambda: self.tally.frozen, within)

    def tick(self):
        self.ticks += 1
        try:
            assert self.ticks < self.most_periods, "the session never ended"
            next(self._script, None)
        except Exception as error:  # the session would take it for a reason to freeze
            pytest.fail(f"in period {self.ticks}: {error!r}")

    def phase(self):
        return 0.0
