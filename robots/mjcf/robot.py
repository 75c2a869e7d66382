"""`robot=mujoco`: any MJCF file, with a task made of terms."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from robots.chance import stream_of
from robots.errors import InputError, suggest
from robots.metrics import REWARD_PREFIX
from robots.mjcf.building import build
from robots.mjcf.describing import findings_of, setup_of
from robots.mjcf.driving import Driver
from robots.mjcf.entries import LISTS, Entry
from robots.mjcf.filming import Stage
from robots.mjcf.loading import model_files, model_path
from robots.mjcf.observing import Observer, shape_of
from robots.mjcf.scheduling import Scheduler
from robots.mjcf.settings import MjcfSettings, StairSettings
from robots.mjcf.simulation import Simulation
from robots.mjcf.terrain import mark_ground
from robots.mujoco_batch import MujocoRobot
from robots.robot import Step
from robots.settings.validation import validated
from robots.spec import Arrays, RobotSpec
from robots.state import nest, unnest
from robots.task import Task
from robots.task_params import refuse_unknown_params

_STAIRS = stream_of("stairs")
# They decide what a checkpoint or the spec holds.
_FIXED_OPTIONS = ("delay", "scale")


class MjcfRobot(MujocoRobot):
    def __init__(self, size: int, **settings: Any) -> None:
        self.settings = chosen = validated(MjcfSettings, settings, "robot.")
        self.path = model_path(chosen.model)
        built = build(self.path, chosen)
        mark_ground(built.model)
        super().__init__(size, built.model)
        self.time_limit = max(round(chosen.episode_seconds * chosen.fps), 1)
        self.sim = sim = Simulation(self.batch, built, self.path, chosen)
        self._given = {
            section: {
                name: given for name, given in getattr(chosen, section).items() if given is not None
            }
            for section in LISTS
        }
        self.terms = {
            section: {name: Entry.of(section, name, given) for name, given in entries.items()}
            for section, entries in self._given.items()
        }
        self._driver = Driver(sim, built.substeps, chosen.action.delay)
        self.scheduler = Scheduler(sim, self.terms["commands"], self.terms["events"])
        self._observer = self._probe()
        features, setup = self._observer.features, setup_of(sim, chosen, self.terms, self._observer)
        name = self.path.parent.name if self.path.stem == "scene" else self.path.stem
        self.spec = RobotSpec(name, features, built.actuation.feature, chosen.fps, setup=setup)
        self.findings = findings_of(sim, chosen)

    @classmethod
    def files(cls, settings: Mapping[str, Any]) -> Mapping[str, Sequence[Path]]:
        model = settings.get("model")
        return {} if model is None else {"model": model_files(model_path(model))}

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        sim, in_order = self.sim, np.sort(rows)
        for row, task in zip(rows, tasks, strict=True):
            refuse_unknown_params(task, {*sim.commands, *sim.params_read})
            sim.params[row] = task.params
        sim.seeds[rows] = seeds
        self._stand(in_order)
        self.scheduler.start_events(in_order)
        self.batch.forward(in_order)
        self.scheduler.start_commands(rows, list(tasks))
        sim.changed()
        return self._observer.observe(rows)

    def step(self, actions: np.ndarray) -> Step:
        sim = self.sim
        executed = self._driver.drive(actions)
        self.expose_blow_ups()
        sim.steps += 1
        sim.changed()
        terminated, truncated = np.zeros((2, self.size), bool)
        sim.terminated = terminated
        for entry in self.terms["terminations"].values():
            ended = truncated if entry.options.time_out else terminated
            np.logical_or(ended, entry(sim), out=ended)
        rewards, metrics = np.zeros(self.size), {}
        for name, entry in self.terms["rewards"].items():
            metrics[REWARD_PREFIX + name] = part = entry.options.weight * entry(sim)
            rewards += part
        for name, entry in self.terms["metrics"].items():
            metrics[name] = np.array(entry(sim), float)
        passed = [entry(sim) for entry in self.terms["success"].values()]
        success = np.all(passed, axis=0) if passed else None
        self.scheduler.advance()
        observation = self._observer.observe()
        return Step(observation, rewards, terminated.copy(), truncated, executed, success, metrics)

    def adjust(self, settings: Mapping[str, float]) -> None:
        changes: dict[tuple[str, str], dict[str, float]] = {}
        for setting, value in settings.items():
            section, name, option = (*setting.split(".", 2), "", "")[:3]
            if setting == "stairs.height" and self.settings.stairs.height is not None:
                values = vars(self.settings.stairs) | {"height": value}
                self.sim.terrain.stairs = validated(StairSettings, values, "robot.stairs.")
            elif setting in self._adjustable:
                changes.setdefault((section, name), {})[option] = value
            else:
                raise InputError(
                    f"{setting} cannot be adjusted. {suggest(setting, self._adjustable)}"
                )
        for (section, name), changed in changes.items():
            self.terms[section][name] = Entry.of(
                section, name, self._given[section][name] | changed
            )
        self._observer.configure()

    def get_state(self) -> Arrays:
        kept = self._kept()
        return super().get_state() | {key: values.copy() for key, values in kept.items()}

    def set_state(self, state: Arrays) -> None:
        for field in unnest("model", state):
            self.sim.vary(field)
        for name, values in unnest("memory", state).items():
            self.sim.memory(name, values.shape[1:], values.dtype)
        for key, values in self._kept().items():
            values[...] = state[key]
        self.sim.terrain.raise_treads()
        self.scheduler.derive_constants(np.arange(self.size))
        super().set_state(state)
        self.sim.changed()

    def render(self, row: int) -> np.ndarray:
        return self.stage.draw(row)

    def stop(self) -> None:
        self.sim.cameras.close()
        if stage := self.__dict__.pop("stage", None):
            stage.close()

    @cached_property
    def stage(self) -> Stage:
        """Made when it is first wanted, since it loads the meshes."""
        return Stage(self.path, self.sim, self.scheduler.kinds)

    @cached_property
    def _adjustable(self) -> list[str]:
        settings = ["stairs.height"] * (self.settings.stairs.height is not None)
        for section, entries in self.terms.items():
            for name, entry in entries.items():
                own = {k: v for k, v in vars(entry.options).items() if k not in _FIXED_OPTIONS}
                settings += [
                    f"{section}.{name}.{option}"
                    for option, value in (own | dict(entry.arguments)).items()
                    if isinstance(value, int | float | tuple) and not isinstance(value, bool)
                ]
        return settings

    def _kept(self) -> Arrays:
        sim = self.sim
        return (
            nest("memory", sim.remembered)
            | nest("model", sim.varied)
            | {"stairs": sim.terrain.tops}
        )

    def _stand(self, rows: np.ndarray) -> None:
        """In the pose, on new ground, with the file's own model and nothing remembered."""
        sim = self.sim
        self.clear(rows)
        for values in sim.remembered.values():
            values[rows] = 0
        for field, values in sim.varied.items():
            values[rows] = sim.default(field)
        self.qpos[rows] = sim.anatomy.qpos
        self._driver.reset(rows)
        sim.changed()
        if sim.terrain.has_stairs:
            sim.stream = _STAIRS
            sim.terrain.lay(rows, sim.uniform(0, 1, rows, (sim.terrain.draws,)))
        if sim.anatomy.feet:
            ground = sim.terrain.height(sim.base_position[:, None])
            self.qpos[rows, sim.base_columns[0] + 2] += ground[rows, 0]

    def _probe(self) -> Observer:
        """Call each term once: a wrong name fails now, and the fields that it reads get bound."""
        sim, rows = self.sim, np.arange(self.size)
        self._stand(rows)
        with np.errstate(all="ignore"):  # fields are zero until the batch has computed them
            self.scheduler.probe()
            for section in ("terminations", "rewards", "metrics", "success"):
                for entry in self.terms[section].values():
                    values = np.asarray(entry(sim))
                    if values.shape != (self.size,) or values.dtype.kind not in "fiub":
                        given = shape_of(sim, values)
                        raise InputError(
                            f"{entry.key} must give one number a robot, and gave {given}."
                        )
            return Observer(sim, self.terms["observations"])
