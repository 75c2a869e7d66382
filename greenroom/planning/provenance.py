"""A saved policy's units and first pose, from what it learned on, where it did not store them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from greenroom.checkpoints.lerobot import training_dataset
from greenroom.checkpoints.loading import Origin, SavedPolicy
from greenroom.planning.lineage import parents_data
from replay.datasets.facts import DataFacts, read_facts
from replay.datasets.settings import HUB_PREFIX, DataSettings
from robots.errors import InputError
from robots.recipe import Recipe
from robots.robot import Robot
from robots.units import with_joint_units


def facts_at_hand(saved: SavedPolicy) -> DataFacts | None:
    """Of its training data, if that is on this disk and can be read. Nothing is downloaded."""
    with suppress(InputError):
        if saved.origin.run_id:
            data = parents_data(saved, DataSettings())
        else:
            data = DataSettings((str(training_dataset(saved.path)[1]),))
        if data and not any(path.startswith(HUB_PREFIX) for path in data.paths):
            return read_facts(data, saved.snapshot.spec.action)
    return None


def simulated_start(robot: Recipe) -> tuple[float, ...] | None:
    """The `home` of a simulated robot's class, around which it starts its episodes."""
    home = getattr(robot.resolve(Robot), "home", None)  # type: ignore[type-abstract]
    return tuple(map(float, home)) if isinstance(home, np.ndarray | tuple | list) else None


def with_provenance(saved: SavedPolicy) -> SavedPolicy:
    """`saved` with the units and the start that it lacks, as far as they can be found."""
    spec, start = saved.snapshot.spec, saved.origin.start or _simulators_start(saved.origin)
    if not (start and spec.action.units) and (facts := facts_at_hand(saved)):
        spec, start = with_joint_units(spec, spec.action.units or facts.units), start or facts.start
    snapshot, origin = replace(saved.snapshot, spec=spec), replace(saved.origin, start=start)
    return replace(saved, snapshot=snapshot, origin=origin)


def _simulators_start(origin: Origin) -> tuple[float, ...] | None:
    robot, played = origin.config.get("robot"), origin.config.get("replay", {}).get("tables")
    with suppress(InputError):  # a user's own robot need not be importable here
        return simulated_start(Recipe.from_json(robot)) if robot and played else None
    return None
