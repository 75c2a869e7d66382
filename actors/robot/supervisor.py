"""A robot's time under torque: working, frozen, and the two ways in which it ends."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from actors.robot.control_loop import ControlLoop, Leave
from actors.robot.source import LinkLost, RunOver
from actors.robot.status import Driver
from robots.errors import RunError
from robots.hardware.clock import watchdog
from robots.hardware.health import Fault
from robots.hardware.keys import Key

log = logging.getLogger(__name__)

_BRAKING_SECONDS = 1.0  # that the guard needs to find the goals which a frozen robot is left with


@dataclass
class Supervisor:
    loop: ControlLoop
    episodes: int | None = None  # leave after this many
    wait: bool = False  # for the operator, before each episode
    rejoin: bool = False  # after a lost link, without the operator's word

    def run(self) -> None:
        """Return once the robot is at rest with torque off. On any error it is left holding."""
        guard = self.loop.guard
        try:
            guard.power_up()
            with watchdog(self.loop.clock, guard.halt_wheels):
                self._work_until_parked()
        except Fault as fault:
            raise RunError(
                f"The robot is frozen ({fault}) and still holds its pose. To send it to rest, "
                "attach with episodes=0. Support it before you cut its power."
            ) from fault
        else:
            guard.device.release()
            self.loop.status.enter(Driver.RESTING, "the robot is at rest, and its torque is off.")
        finally:
            with suppress(Fault):  # even `sys.exit` in a user's judge must not leave wheels turning
                guard.halt_wheels()
            guard.device.leave_holding()

    def _work_until_parked(self) -> None:
        loop, leaving = self.loop, False
        while True:
            try:
                if loop.tally.frozen:
                    loop.tally.frozen = False
                    loop.guard.resume()
                if leaving:
                    return loop.park()
                loop.work(self.episodes, self.wait)
                leaving = True
            except (Leave, RunOver):
                leaving = True
            except Exception as error:
                fault = error if isinstance(error, Fault) else Fault(f"an exception: {error!r}")
                loop.guard.freeze(fault)
                loop.tally.frozen = True
                loop.tally.freezes += 1
                loop.status.enter(Driver.FROZEN, str(fault), None if fault is error else error)
                leaving |= self._stay_frozen(fault)

    def _stay_frozen(self, fault: Fault) -> bool:
        """Hold until told to go on (False) or to go to rest (True). Raises to leave it holding."""
        loop, operator = self.loop, self.loop.operator
        log.info("Enter goes on, p goes to rest.")
        typed_ahead = True  # such keys were not an answer to this freeze
        braked = loop.clock.ticks + _BRAKING_SECONDS / loop.clock.period
        while True:
            loop.clock.tick()
            newer = loop.guard.stay_frozen()
            try:
                operator.listen(teleoperator=False)
            except Fault as stop:
                newer = stop
            if newer and isinstance(fault, LinkLost):
                fault = newer
                loop.status.enter(Driver.FROZEN, str(fault))
            if typed_ahead:
                operator.forget()
                typed_ahead = False
            linked, over = self._link_state()
            unharmed = isinstance(fault, LinkLost)
            if operator.starts_with(Key.PARK) or (unharmed and operator.wants_to_leave):
                return True
            if operator.starts_with(Key.GO):
                if linked or over:
                    return over
                log.warning("The link is still down. Press Enter again when it is back.")
            if unharmed and self.rejoin and (linked or over):
                return over
            # With nobody at the keys, only a link that comes back is worth waiting for.
            awaited = operator.is_reachable or (unharmed and not over)
            if (operator.signals or not awaited) and loop.clock.ticks >= braked:
                raise fault

    def _link_state(self) -> tuple[bool, bool]:
        """Whether the link is up, and whether the run is over."""
        try:
            self.loop.source.keep_up(self.loop.tally)
        except Fault:
            return False, False
        except RunOver:
            return False, True
        return True, False
