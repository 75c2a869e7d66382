"""Six servos that answer packets, with the faults that can be asked of them."""

import math

import numpy as np

from robots.errors import InputError, suggest
from robots.so101.kinematics import JOINTS
from robots.so101.single_arm import SingleArm
from robots.virtual_arm import registers
from robots.virtual_arm.bus_log import BusLog
from robots.virtual_arm.packets import PING, READ, SYNC_READ, SYNC_WRITE, WRITE, Packet
from robots.virtual_arm.registers import GOAL_POSITION, LOAD, POSITION, TEMPERATURE, TORQUE_ENABLE

FAULTS = (
    "corrupt, silence, unplug, power-cut, stall JOINT, move JOINT POSITION, heat JOINT CELSIUS, "
    "carry GRAMS, clear"
)


class ServoBus:
    """Unlike a real servo, these protect themselves against nothing: every mistake shows."""

    def __init__(self, body: SingleArm, log: BusLog) -> None:
        self._body, self._log = body, log
        self._memories = [registers.power_on(joint) for joint in JOINTS]
        self._time = 0.0
        self._silent = False
        self.plugged = True
        self._answers_to_corrupt = 0

    def advance_to(self, seconds: float) -> None:
        self._time = seconds
        self._body.advance_to(seconds)

    def handle(self, packet: Packet) -> bytes:
        """Carry out an instruction, and return what the servos answer."""
        if self._silent:
            self._log.add(self._time, "unheard")
            return b""
        given, answers = packet.parameters, []
        if packet.instruction == PING:
            answers = [Packet(servo, 0) for servo in _present([packet.servo])]
        elif packet.instruction == READ and len(given) == 2:
            answers = self._read(_present([packet.servo]), *given)
        elif packet.instruction == SYNC_READ and len(given) > 2:
            answers = self._read(_present(list(given[2:])), *given[:2])
        elif packet.instruction == WRITE and len(given) > 1:
            self._write(given[0], {packet.servo: given[1:]})
            answers = [Packet(servo, 0) for servo in _present([packet.servo])]
        elif packet.instruction == SYNC_WRITE and len(given) > 2:
            starts = range(2, len(given), given[1] + 1)
            self._write(given[0], {given[at]: given[at + 1 : at + 1 + given[1]] for at in starts})
        reply = bytearray(b"".join(answer.encode() for answer in answers))
        if reply and self._answers_to_corrupt:
            self._answers_to_corrupt -= 1
            reply[-2] ^= 0x04  # under the checksum
            self._log.add(self._time, "corrupted")
        return bytes(reply)

    def inject(self, request: str) -> None:
        """Start one of `FAULTS`."""
        match request.split():
            case ["corrupt"]:
                self._answers_to_corrupt += 1
            case ["silence"]:
                self._silent = True
            case ["unplug"]:
                self.plugged = False
            case ["power-cut"]:
                self._silent = True
                self._memories = [registers.power_on(joint) for joint in JOINTS]
                self._drive()
            case ["stall", joint]:
                self._body.held[_index(joint)] = self._body.positions[_index(joint)]
            case ["move", joint, position]:
                self._body.held[_index(joint)] = _number(position, -180, 180)
            case ["heat", joint, celsius]:
                TEMPERATURE.put(self._memories[_index(joint)], round(_number(celsius, 0, 255)))
            case ["carry", grams]:
                self._body.payload = _number(grams, 0, 2000) / 1000
            case ["clear"]:
                self.plugged, self._body.payload = True, 0.0
                self._silent, self._body.held[:] = False, np.nan
                for memory in self._memories:
                    TEMPERATURE.put(memory, 30)
            case _:
                raise InputError(f"There is no fault '{request}'. Choose from: {FAULTS}.")
        self._log.add(self._time, "fault", request=request, position=self._body.positions)

    def _read(self, servos: list[int], address: int, size: int) -> list[Packet]:
        counts = registers.to_counts(self._body.positions)
        loads = self._body.loads * 1000
        for memory, count, load in zip(self._memories, counts.tolist(), loads, strict=True):
            POSITION.put(memory, count)
            LOAD.put(memory, round(load))
        if address == POSITION.address:
            self._log.add(self._time, "read", position=registers.from_counts(counts), load=loads)
        size = min(size, 250)  # what a packet has room for
        return [Packet(s, 0, bytes(self._memories[s - 1][address:][:size])) for s in servos]

    def _write(self, address: int, values: dict[int, bytes]) -> None:
        for servo in _present(list(values)):
            value = values[servo][: 256 - address]
            self._memories[servo - 1][address : address + len(value)] = value
        goals = self._drive()
        if address in (GOAL_POSITION.address, TORQUE_ENABLE.address):
            self._log.add(
                self._time,
                "goal" if address == GOAL_POSITION.address else "torque",
                servos=list(values),
                goal=goals,
                torque=self._each(TORQUE_ENABLE),
                position=self._body.positions,
            )

    def _drive(self) -> np.ndarray:
        goals = registers.from_counts(self._each(GOAL_POSITION))
        self._body.aim(goals)
        self._body.power(self._each(registers.MAX_TORQUE) / 1000 * (self._each(TORQUE_ENABLE) > 0))
        return goals

    def _each(self, register: registers.Register) -> np.ndarray:
        return np.array([register.get(memory) for memory in self._memories])


def _present(servos: list[int]) -> list[int]:
    return [servo for servo in servos if 1 <= servo <= len(JOINTS)]


def _index(joint: str) -> int:
    if joint not in JOINTS:
        raise InputError(f"There is no joint '{joint}'. {suggest(joint, JOINTS)}")
    return JOINTS.index(joint)


def _number(text: str, low: float, high: float) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise InputError(f"'{text}' must be a number from {low} to {high}.")
    return value
