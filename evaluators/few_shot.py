"""The tasks that a few-shot policy plays, each with the demonstrations that it is shown."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from policies.snapshot import Snapshot
from replay.datasets.settings import DataSettings
from robots.demonstrated_task import DemonstratedTask, SketchLayout
from robots.errors import InputError
from robots.task import Task
from robots.task_feature import TASK

log = logging.getLogger(__name__)


def layout_of(snapshot: Snapshot) -> SketchLayout | None:
    """None unless the policy is shown demonstrations."""
    return SketchLayout.of(snapshot.spec.observations[TASK]) if TASK in snapshot.inputs else None


def with_sketches(
    tasks: Sequence[Task], found: Mapping[str, DemonstratedTask]
) -> tuple[DemonstratedTask, ...]:
    return tuple(replace(found[task.id], params=task.params) for task in tasks)


def at_each_shot(tasks: Sequence[DemonstratedTask], most: int) -> tuple[DemonstratedTask, ...]:
    """Each task with one demonstration, then with two, as far as it has any."""
    counts = range(1, most + 1)
    return tuple(replace(t, shots=n) for n in counts for t in tasks if n <= len(t.sketches))


def mismatched(tasks: Sequence[DemonstratedTask]) -> tuple[DemonstratedTask, ...]:
    """Each task with the demonstrations of the next."""
    if len(tasks) < 2:
        raise InputError("mismatched=true needs the demonstrations of two tasks or more.")
    pairs = zip(tasks, [*tasks[1:], tasks[0]], strict=True)
    return tuple(replace(task, sketches=other.sketches) for task, other in pairs)


def read_demonstrated(settings: DataSettings, snapshot: Snapshot) -> dict[str, DemonstratedTask]:
    """The tasks of these datasets, as that policy is shown them. Unfit data is refused."""
    from replay.datasets.features import ACTION
    from replay.datasets.few_shot import demonstrated_tasks
    from replay.datasets.opening import open_matched  # imports pyarrow

    if not (layout := layout_of(snapshot)):
        raise InputError(
            "This policy is not shown demonstrations: that takes tasks.condition=demonstrations."
        )
    sketched = {key: f for key, f in snapshot.spec.observations.items() if key in layout.sizes}
    settings = replace(settings, cameras=(), actions=ACTION in layout.sizes)
    datasets, spec, findings = open_matched(settings, replace(snapshot.spec, observations=sketched))
    if lacking := sketched.keys() - spec.observations.keys():
        raise InputError(
            f"The policy is shown {', '.join(sorted(lacking))}, which the demonstrations lack."
        )
    for finding in findings:
        log.warning("%s", finding)
    return demonstrated_tasks(datasets, layout)
