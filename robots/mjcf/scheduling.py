"""Commands and events, at each reset or on each row's own schedule."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from robots.errors import InputError
from robots.mjcf.entries import Entry
from robots.mjcf.observing import described, values_of
from robots.mjcf.simulation import Simulation
from robots.task import Task


class Scheduler:
    def __init__(
        self, sim: Simulation, commands: Mapping[str, Entry], events: Mapping[str, Entry]
    ) -> None:
        self._sim, self._commands, self._events = sim, commands, events
        self.kinds: dict[str, Any] = {}  # each command's Elements, as its term gave them

    def probe(self) -> None:
        """Call every term once, so that all that they keep exists before a state is saved."""
        sim, rows = self._sim, np.arange(self._sim.size)
        for name, entry in self._commands.items():
            self.kinds[name] = elements = described(sim, "", entry, entry(sim, rows))
            names = [f"{name}.{element.lstrip('.')}" for element in elements.names]
            sim.command_elements[name] = replace(elements, names=names)
            sim.commands[name] = sim.memory(entry.key, (len(names),))
            self._held(name)
        for entry in self._events.values():
            entry(sim, rows)

    def start_events(self, rows: np.ndarray) -> None:
        for entry in self._events.values():
            if entry.options.every is None:
                entry(self._sim, rows)
                self._sim.changed()
            self._plan(entry, rows)
        self.derive_constants(rows)

    def start_commands(self, rows: np.ndarray, tasks: list[Task]) -> None:
        """A task's parameter with a command's name holds it at that value."""
        for name, entry in self._commands.items():
            self._command(name, rows)
            self._plan(entry, rows)
            for row, task in zip(rows, tasks, strict=True):
                if name in task.params:
                    self.hold(name, row, self._parameter(name, task))

    def hold(self, name: str, row: int, values: np.ndarray) -> None:
        """Until the episode ends."""
        self._sim.commands[name][row], self._held(name)[row] = values, True

    def advance(self) -> None:
        sim = self._sim
        for name, entry in self._commands.items():
            if len(rows := self._due(entry)) and len(free := rows[~self._held(name)[rows]]):
                self._command(name, free)
        for entry in self._events.values():
            if len(rows := self._due(entry)):
                sim.has_varied = False
                entry(sim, rows)
                sim.changed()
                if sim.has_varied:
                    self.derive_constants(rows)

    def derive_constants(self, rows: np.ndarray) -> None:
        derived_from = mujoco.MjModel._setconst_inputs
        if any(field in derived_from or field.startswith("opt.") for field in self._sim.varied):
            self._sim.batch.set_const(rows)

    def _command(self, name: str, rows: np.ndarray) -> None:
        values = values_of(self._commands[name](self._sim, rows))
        self._sim.commands[name][rows] = values.reshape(len(rows), -1)

    def _held(self, name: str) -> np.ndarray:
        return self._sim.memory(f"{self._commands[name].key}.held", dtype=bool)

    def _due(self, entry: Entry) -> np.ndarray:
        if entry.options.every is None:
            return np.empty(0, int)
        rows = np.flatnonzero(self._sim.steps >= self._sim.memory(f"{entry.key}.due"))
        if len(rows):
            self._plan(entry, rows)
        return rows

    def _plan(self, entry: Entry, rows: np.ndarray) -> None:
        if entry.options.every is not None:
            sim = self._sim
            sim.stream = entry.stream - 1  # the term's own draws count upwards from there
            least, most = entry.options.every
            wait = np.rint(sim.uniform(least, most, rows) / sim.dt)
            sim.memory(f"{entry.key}.due")[rows] = sim.steps[rows] + wait

    def _parameter(self, name: str, task: Task) -> np.ndarray:
        names, given = self.kinds[name].names, task.params[name]
        try:
            values = np.array(given, float).reshape(len(names))
        except (TypeError, ValueError):
            values = np.array([np.nan])
        if not np.isfinite(values).all():
            raise InputError(
                f"Task {task.id} has {name}={given!r}. It must be [{', '.join(names)}]."
            )
        return values
