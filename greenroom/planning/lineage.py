"""What a run keeps of its ancestors: their tasks, to go on scoring them, and their scores.

It is read from the parent's own folder and frozen in the config, so it needs no ledger.
"""

import json
import logging
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path

from greenroom.checkpoints.loading import SavedPolicy
from greenroom.config.schema import Ancestor, Config, ContinualSettings
from greenroom.config.tasks import TaskSettings, to_tasks
from greenroom.planning.checks import try_robot
from replay.datasets.settings import DataSettings
from robots.errors import InputError, TaskError
from robots.settings.validation import validated
from robots.task import Task
from robots.task_feature import TASK
from robots.trials import FEEDBACK

log = logging.getLogger(__name__)


def with_lineage(config: Config, parent: SavedPolicy) -> Config:
    stored = parent.origin.config
    if "tasks" not in stored:  # a model of LeRobot's
        return config
    before = to_tasks(stored["tasks"])
    config = replace(config, tasks=_conditioned_alike(config, before, parent))
    if FEEDBACK in parent.snapshot.inputs and not config.tasks.trial:
        config = replace(config, tasks=replace(config.tasks, trial=before.trial))
    if config.tasks.earlier is None and not config.tasks.few_shot:  # which scores new tasks only
        config = replace(config, tasks=replace(config.tasks, earlier=(*_earlier(config, before),)))
    tasks, settings = config.tasks, config.eval
    if settings.episodes and (added := tasks.scored[len(tasks.evaluated) :]):
        log.info("Earlier tasks are scored too: %s.", ", ".join(task.id for task in added))
        if len(tasks.evaluated) <= settings.episodes < len(tasks.scored):
            settings = replace(settings, episodes=len(tasks.scored))
    older = validated(ContinualSettings, stored.get("continual", {}), "continual.").lineage
    trained = tuple(task.id for task in before.trained)
    newest = Ancestor(Path(stored["run_dir"]).name, trained, _final_scores(parent))
    continual = replace(config.continual, lineage=(*older, newest))
    return replace(config, eval=settings, continual=continual)


def moves_on(config: Config, parent: SavedPolicy) -> bool:
    """Whether both runs name their training tasks, and have none in common."""
    before = {task["id"] for task in parent.origin.config.get("tasks", {}).get("train", ())}
    now = {task.id for task in config.tasks.train}
    return bool(before and now) and before.isdisjoint(now)


def parents_data(parent: SavedPolicy, own: DataSettings) -> DataSettings | None:
    """The `data` of the parent's run, if it had any, with whatever `own` changes in it."""
    stored = parent.origin.config.get("data") or {}
    if not stored.get("paths"):
        return None
    values = {item.name: getattr(own, item.name) for item in fields(own)}
    changed = {name: v for name, v in values.items() if v != getattr(DataSettings(), name)}
    return replace(validated(DataSettings, stored, "data."), **changed)


def _conditioned_alike(config: Config, before: TaskSettings, parent: SavedPolicy) -> TaskSettings:
    if TASK in parent.snapshot.inputs and before.condition:
        shown = {key: getattr(before, key) for key in ("id_size", "shots", "keyframes")}
        return replace(config.tasks, condition=before.condition, **shown)
    if config.tasks.condition and TASK not in parent.snapshot.inputs:
        raise InputError(
            f"tasks.condition={config.tasks.condition} cannot apply: the policy of "
            f"init_from={config.init_from} does not read {TASK}. Set tasks.condition=null."
        )
    return config.tasks


def _earlier(config: Config, before: TaskSettings) -> Iterator[Task]:
    """Those that the parent was scored on, which this run is not and its robot can play."""
    robot, own = config.eval.robot or config.robot, {task.id for task in config.tasks.evaluated}
    oldest_first = {task.id: task for task in (*(before.earlier or ()), *before.evaluated)}
    tasks = tuple(task for task in oldest_first.values() if task.id not in own)
    if not (robot and tasks):
        return

    def refusal(*tried: Task) -> Exception | None:
        try:
            try_robot(config.tasks.posed_to(robot), tried, config.seed)
        except (InputError, TaskError) as error:
            return error
        return None

    all_fit = refusal(*tasks) is None  # spares building the robot once for each
    for task in tasks:
        if all_fit or not (error := refusal(task)):
            yield task
        else:
            log.warning("The earlier task '%s' is not scored. %s", task.id, error)


def _final_scores(parent: SavedPolicy) -> dict[str, dict[str, float | None]]:
    """Empty unless this checkpoint is its run's final policy, and that was scored."""
    try:
        summary = json.loads((parent.path.resolve().parent.parent / "summary.json").read_bytes())
        if summary["weights_sha256"] != parent.snapshot.sha256():
            return {}
        return {
            task: {name: score[name] for name in ("return_mean", "success_rate")}
            for task, score in summary["eval"]["tasks"].items()
        }
    except (OSError, ValueError, LookupError, TypeError):
        return {}
