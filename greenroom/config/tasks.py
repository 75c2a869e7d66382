"""The `tasks` section, with its sampler expanded into the lists that a run keeps."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, is_dataclass
from itertools import product
from typing import Annotated, Any, Literal

from annotated_types import Gt, Le

from robots.errors import InputError
from robots.recipe import Recipe
from robots.settings.spelling import plain
from robots.settings.validation import validated
from robots.spec import Feature
from robots.task import DEFAULT_TASK, Task
from robots.task_feature import encode_task, id_feature, params_feature, showing_task
from robots.task_sampler import TaskSampler
from robots.trials import in_trials


@dataclass(frozen=True)
class TaskSettings:
    train: tuple[Task, ...]
    test: tuple[Task, ...]
    weights: tuple[float, ...] | None = None
    sampler: None = None  # `expanded` has put its tasks in the lists
    condition: Literal["id", "params", "demonstrations"] | None = None
    id_size: Annotated[int, Gt(0), Le(65_536)] = 16
    earlier: tuple[Task, ...] | None = None  # None until `init_from` has been read
    shots: Annotated[int, Gt(0), Le(1024)] = 4
    keyframes: Annotated[int, Gt(0), Le(1024)] = 4
    trial: Annotated[int, Gt(0), Le(1000)] | None = None

    def __post_init__(self) -> None:
        for name in ("train", "test", "earlier"):
            for task, count in Counter(task.id for task in getattr(self, name) or ()).items():
                if count > 1:
                    raise InputError(f"tasks.{name} has the id '{task}' {count} times.")
        weights, count = self.weights, len(self.trained)
        if weights is not None and not (
            len(weights) == count and all(0 < weight < math.inf for weight in weights)
        ):
            raise InputError(
                f"tasks.weights={list(weights)}: one above 0 is wanted for each of the {count} "
                "in tasks.train."
            )
        if feature := self.feature:
            self._require_encodable(feature)
        if self.few_shot or self.trial:
            self._require_unseen()

    @property
    def trained(self) -> tuple[Task, ...]:
        return self.train or (DEFAULT_TASK,)

    @property
    def evaluated(self) -> tuple[Task, ...]:
        return self.test or self.trained

    @property
    def scored(self) -> tuple[Task, ...]:
        """What simulated evaluators play: the run's own tasks, then those of its ancestors."""
        own = {task.id for task in self.evaluated}
        return (*self.evaluated, *(task for task in self.earlier or () if task.id not in own))

    @property
    def feature(self) -> Feature | None:
        """The policy's `observation.task`, unless its demonstrations decide that."""
        if self.condition == "params":
            return params_feature(self.trained[0])
        return id_feature(self.id_size) if self.condition == "id" else None

    @property
    def few_shot(self) -> bool:
        return self.condition == "demonstrations"

    def posed_to(self, robot: Recipe, feature: Feature | None = None) -> Recipe:
        """That robot as a policy meets it: showing the task as `feature`, and playing trials."""
        return in_trials(showing_task(robot, feature or self.feature), self.trial)

    def _require_unseen(self) -> None:
        for task, trained in product(self.test, self.train):
            if task.id == trained.id or (task.params and task.params == trained.params):
                raise InputError(
                    f"The test task '{task.id}' is the training task '{trained.id}'. A policy "
                    "that adapts to its task is scored on tasks that it never saw."
                )

    def _require_encodable(self, feature: Feature) -> None:
        owners: dict[bytes, str] = {}
        for task in (*self.trained, *self.scored):
            owner = owners.setdefault(encode_task(feature, task).tobytes(), task.id)
            if self.condition == "id" and owner != task.id:
                raise InputError(
                    f"The tasks '{owner}' and '{task.id}' have the same code at "
                    f"tasks.id_size={self.id_size}. Raise it, or rename one."
                )


def expanded(section: Any) -> Any:
    """The section with the sampler's tasks in place of the sampler, so that it is asked once."""
    if not isinstance(section, Mapping) or section.get("sampler") is None:
        return section
    for name in ("train", "test", "weights"):
        if section.get(name):
            raise InputError(
                f"tasks.sampler and tasks.{name} are both given. Set tasks.sampler=null, or "
                f"tasks.{name}={'null' if name == 'weights' else '[]'}."
            )
    if not isinstance(section["sampler"], Mapping) or "_target_" not in section["sampler"]:
        raise InputError("tasks.sampler needs a _target_, such as robots.task_sampler.TaskRanges.")
    recipe = Recipe.from_json(section["sampler"])
    kind = recipe.resolve(TaskSampler)  # type: ignore[type-abstract]
    if is_dataclass(kind):
        sampler = validated(kind, recipe.settings, "tasks.sampler.")
    else:
        sampler = Recipe(recipe.target, plain(dict(recipe.settings))).build(TaskSampler)
    return {**section, **asdict(sampler.sample()), "sampler": None}


def to_tasks(section: Any) -> TaskSettings:
    return validated(TaskSettings, expanded(section), "tasks.")
