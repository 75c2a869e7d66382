"""From a config to what each worker is told. Whatever can be refused before Ray starts is."""

import logging
import os
from dataclasses import dataclass

import numpy as np

from actors.shard import ShardPlan
from evaluators.evaluator import EvaluationPlan
from greenroom.checkpoints.loading import SavedPolicy
from greenroom.config.schema import Config
from greenroom.run.sizes import check_round_size
from greenroom_link.address import KEY_VARIABLE
from learner.plan import LearnerPlan
from policies.network_settings import NETWORK_POLICY, NetworkSettings
from policies.snapshot import Snapshot
from robots.episodes import DEFAULT_TIME_LIMIT, Episodes, task_errors
from robots.errors import InputError
from robots.recipe import Recipe
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.spec import RobotSpec
from robots.task import Task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plans:
    spec: RobotSpec
    learner: LearnerPlan
    shards: ShardPlan | None  # None when nothing is simulated for training
    evaluation: EvaluationPlan | None


def make_plans(config: Config, parent: SavedPolicy | None) -> Plans:
    """`parent` is the policy that `init_from` names, if the run has yet to start from it."""
    if config.robot is None:
        raise InputError("Choose an experiment with +exp=NAME, or a robot with robot=NAME.")
    robot = try_robot(config.robot, config.tasks.trained + config.tasks.test, config.seed)
    spec = robot.spec
    if parent:
        require_fit(parent.snapshot, spec, f"init_from={config.init_from}")
    elif config.policy.target == NETWORK_POLICY:
        NetworkSettings(**config.policy.settings).inputs(spec)
    _check_settings(config, robot.simulated)
    if not config.offline:
        check_round_size(config, spec)

    rollout, shards = config.rollout, None
    if robot.simulated and not config.offline:
        shards = ShardPlan(
            config.robot,
            config.tasks.trained,
            config.seed,
            rollout.shard_size,
            rollout.steps,
            reset_on_error=rollout.on_error == "reset",
        )
    learner = LearnerPlan(
        config.algorithm,
        config.policy,
        spec,
        config.seed,
        frozenset(config.replay.tables),
        config.learner.device,
        config.learner.threads,
        initial=parent.snapshot if parent else None,
        inherited=config.init_from is not None,
    )
    return Plans(spec, learner, shards, _evaluation_plan(config, robot))


def try_robot(recipe: Recipe, tasks: tuple[Task, ...], seed: int) -> Robot:
    """One robot, stopped again after starting every task, to read its spec from."""
    with task_errors("constructor"):
        robot: Robot = recipe.build(Robot, 1)
    try:
        if robot.simulated:
            episodes = Episodes(robot, tasks)
            for index in range(len(tasks)):
                episodes.start(np.array([0]), [derive_seed(seed, "trial", index)], [index])
            if robot.time_limit is None:
                log.info(
                    "%s has no time limit, so its episodes are cut at %s steps.",
                    robot.spec.name,
                    f"{DEFAULT_TIME_LIMIT:,}",
                )
    finally:
        robot.stop()
    return robot


def require_fit(snapshot: Snapshot, spec: RobotSpec, source: str) -> None:
    if problems := snapshot.spec.mismatches(spec, snapshot.inputs):
        raise InputError(
            f"{source} holds a policy for {snapshot.spec.name}, which does not fit {spec.name}: "
            f"{'; '.join(problems)}."
        )
    rates = (snapshot.spec.fps, spec.fps)
    if rates[0] and rates[1] and not np.isclose(rates[0], rates[1], rtol=0.01):
        log.warning("The policy was trained at %g Hz, and the robot runs at %g Hz.", *rates)


def _evaluation_plan(config: Config, trained_on: Robot) -> EvaluationPlan | None:
    settings = config.eval
    recipe = settings.robot or (config.robot if trained_on.simulated else None)
    if not (recipe and settings.episodes and settings.actors):
        if settings.target is not None:
            raise InputError("eval.target is set, but nothing is evaluated. See eval.episodes.")
        return None
    tasks = config.tasks.evaluated
    if settings.episodes < len(tasks):
        raise InputError(f"eval.episodes={settings.episodes} cannot cover {len(tasks)} tasks.")
    if settings.robot:
        other = try_robot(settings.robot, tasks, config.seed).spec
        shown = [key for key, f in trained_on.spec.observations.items() if not f.privileged]
        if problems := trained_on.spec.mismatches(other, shown):
            raise InputError(f"eval.robot does not fit the policy: {'; '.join(problems)}.")
    return EvaluationPlan(recipe, tasks, config.seed, settings.episodes, settings.block_size)


def _check_settings(config: Config, simulated: bool) -> None:
    learner = config.learner
    if config.budget and not config.offline and config.total_updates is not None:
        raise InputError("total_updates is for offline learning. This run's is total_steps.")
    if not simulated and not config.offline and config.link.port is None:
        raise InputError("This robot's steps come over the link, so link.port must be given.")
    if config.link.port is not None:
        config.link.check(os.environ.get(KEY_VARIABLE))
    if learner.device == "cuda" and config.cluster.kind != "existing":
        from learner.service import choose_device  # imports torch, so only when it must

        choose_device(learner.device)
