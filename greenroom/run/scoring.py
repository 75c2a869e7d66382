"""A saved policy scored in this process, on the episodes that its run's evaluators played."""

import copy
import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from evaluators.evaluator import EvaluationPlan, Evaluator, video_of
from evaluators.few_shot import at_each_shot, mismatched, read_demonstrated, with_sketches
from evaluators.score import Score
from greenroom.checkpoints.loading import SavedPolicy
from greenroom.config.compose import compose, resolved
from greenroom.config.curriculum import without_curriculum
from greenroom.config.marginal import MarginalSettings
from greenroom.config.overrides import key_of, with_overrides
from greenroom.config.recipes import checked_section
from greenroom.config.schema import EvalSettings
from greenroom.config.tasks import to_tasks
from greenroom.planning.checks import require_devices, require_fit, try_robot
from greenroom.planning.lineage import parents_data
from policies.snapshot import Snapshot
from replay.datasets.settings import DataSettings
from robots.demonstrated_task import DemonstratedTask
from robots.errors import InputError, RunError
from robots.recipe import Recipe
from robots.settings.validation import validated
from robots.task import Task
from robots.task_feature import TASK

log = logging.getLogger(__name__)

_DEFAULT_EPISODES = 10  # for a run that had evaluation off


@dataclass(frozen=True)
class Showing:
    """What a few-shot policy is shown."""

    data: DataSettings | None  # None is its run's
    mismatched: bool


def checked_plan(saved: SavedPolicy, overrides: Sequence[str], showing: Showing) -> EvaluationPlan:
    plan = _plan(saved, overrides, showing)
    require_devices({"eval.device": plan.device})
    robot = try_robot(plan.robot, plan.tasks, plan.seed)
    if not robot.simulated:
        raise InputError("The run's robot is not simulated. Name one to play on with robot=NAME.")
    require_fit(saved.snapshot, robot.spec, str(saved.path))
    target = validated(MarginalSettings, saved.origin.config.get("marginal", {}), "marginal.")
    try:
        return replace(plan, marginal=target.read(robot.spec))
    except InputError as error:
        log.warning("Its coverage is not scored. %s", error)
        return plan


def play(plan: EvaluationPlan, snapshot: Snapshot, film: bool) -> tuple[Score, bytes | None]:
    if film and plan.video_episodes > plan.episodes:
        log.warning("Only %d episodes are played, and so filmed. See episodes=N.", plan.episodes)
    with closing(Evaluator(plan)) as evaluator, threadpool_limits(1, "blas"):
        played = [evaluator.play(snapshot, block, film) for block in plan.blocks()]
    video, video_error = video_of(played)
    if video_error:
        raise RunError(f"No video: {video_error}")
    return Score([outcome for block in played for outcome in block.outcomes]), video


def _plan(saved: SavedPolicy, overrides: Sequence[str], showing: Showing) -> EvaluationPlan:
    stored = dict(saved.origin.config) or compose([]) | {"robot": None}  # LeRobot's come with none
    stored["robot"] = stored["eval"]["robot"] or stored["robot"]
    if chosen := [word for word in overrides if word.startswith("robot=")]:
        stored["robot"] = compose(chosen)["robot"]
    values = copy.deepcopy({key: stored[key] for key in ("seed", "eval", "tasks", "robot")})
    values["eval"]["device"] = "cpu"  # this need not be the machine that it trained on
    keys = {key_of(word) for word in overrides} - {"tasks.shots"}
    if asked := any(key.startswith("tasks") for key in keys):
        values["tasks"]["earlier"] = []  # the tasks that were asked for, and no others
    plain = resolved(with_overrides(values, [word for word in overrides if word not in chosen]))
    if not plain["robot"]:
        raise InputError("The run had no robot. Name one to play on with robot=NAME.")
    settings = validated(EvalSettings, plain["eval"], "eval.")
    tasks = to_tasks(plain["tasks"])
    robot = checked_section("robot", without_curriculum(plain["robot"]))
    feature = saved.snapshot.spec.observations.get(TASK) if tasks.condition else None
    played, episodes = tasks.scored, settings.episodes or _DEFAULT_EPISODES
    if tasks.few_shot or showing.data or showing.mismatched:
        shown = _demonstrated(saved, tasks.test if asked or not showing.data else (), showing)
        played = at_each_shot(shown, min(tasks.shots, stored["tasks"]["shots"]))
        episodes = max(episodes, len(played))
    return EvaluationPlan(
        robot=tasks.posed_to(Recipe.from_json(robot), feature),
        tasks=played,
        seed=plain["seed"],
        episodes=episodes,
        block_size=settings.block_size,
        device=settings.device,
        video_episodes=settings.video_episodes,
    )


def _demonstrated(
    saved: SavedPolicy, tasks: Sequence[Task], showing: Showing
) -> tuple[DemonstratedTask, ...]:
    """With no `tasks`, those that the demonstrations were recorded on."""
    from replay.datasets.few_shot import require_demonstrated  # imports pyarrow

    data = showing.data or parents_data(saved, DataSettings()) or DataSettings()
    found = read_demonstrated(data, saved.snapshot)
    if len(found) == 1 and tasks:  # a user's few episodes need not be named after the task
        (only,) = found.values()
        found = {task.id: replace(only, id=task.id, params=task.params) for task in tasks}
    tasks = tasks or list(found.values())
    require_demonstrated(tasks, found, 1, "to be shown")
    shown = with_sketches(tasks, found)
    return mismatched(shown) if showing.mismatched else shown
