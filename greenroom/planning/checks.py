"""What is refused of a robot and the settings, before any data is read or Ray starts."""

import logging
import math
import os
from collections.abc import Mapping

import numpy as np

from greenroom.callbacks import check_callback
from greenroom.config.schema import Config
from greenroom.planning.curriculum import check_curriculum
from greenroom.planning.memory import step_bytes
from greenroom.planning.trial import repeat_note, trial_robot
from greenroom_link.address import KEY_VARIABLE
from policies.snapshot import Snapshot
from robots.episodes import DEFAULT_TIME_LIMIT, Episodes
from robots.errors import InputError
from robots.goals import Goals
from robots.recipe import Recipe
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.spec import RobotSpec
from robots.task import Task

log = logging.getLogger(__name__)


def require_robot(config: Config, remedy: str) -> None:
    if config.robot is None and not config.offline:
        raise InputError(remedy)


def check_robot(config: Config) -> Robot | None:
    """All that can be refused with no data and no earlier run at hand."""
    require_robot(config, "Choose an experiment with +exp=NAME, or a robot with robot=NAME.")
    tasks = config.tasks.trained + config.tasks.test
    recipe = config.robot and config.tasks.posed_to(config.robot)
    robot = try_robot(recipe, tasks, config.seed) if recipe else None
    _check_settings(config, bool(robot and robot.simulated))
    if robot and not config.offline:
        _check_round_size(config, robot.spec)
    if recipe and config.curriculum and not config.offline:
        check_curriculum(config, recipe)
    _check_labelling(config, robot)
    if config.learner.count > 1:
        _check_learners(config, bool(robot and robot.simulated))
    if config.reward_from and (
        "n_step" not in config.algorithm.settings or config.replay.hindsight
    ):
        raise InputError("reward_from is for learner=sac, without replay.hindsight.")
    if config.tasks.trial:
        _check_trials(config)
    if config.replay.hindsight:
        _check_hindsight(config, robot)
    if config.tasks.few_shot:
        _check_few_shot(config, robot)
    return robot


def try_robot(recipe: Recipe, tasks: tuple[Task, ...], seed: int) -> Robot:
    """One robot, stopped again after starting every task, to read its spec from."""
    with trial_robot(recipe) as robot:
        if robot.simulated:
            episodes = Episodes(robot, tasks)
            for index in range(len(tasks)):
                episodes.start(np.array([0]), [derive_seed(seed, "trial", index)], [index])
            for finding in robot.findings:
                log.info("%s", finding)
            for note in (*robot.notes, repeat_note(episodes, seed)):
                if note:
                    log.warning("%s", note)
            if robot.time_limit is None:
                log.info(
                    "%s has no time limit, so its episodes are cut at %s steps.",
                    robot.spec.name,
                    f"{DEFAULT_TIME_LIMIT:,}",
                )
    return robot


def require_fit(snapshot: Snapshot, spec: RobotSpec, source: str) -> None:
    if problems := snapshot.spec.mismatches(spec, snapshot.inputs):
        is_older = spec.spaces and not snapshot.spec.spaces and spec.name == snapshot.spec.name
        raise InputError(
            f"{source} holds a policy for {snapshot.spec.name}, which does not fit {spec.name}: "
            f"{'; '.join(problems)}."
            + (" If it is from a run in format 1, set robot.version=1." if is_older else "")
        )
    rates = (snapshot.spec.fps, spec.fps)
    if rates[0] and rates[1] and not np.isclose(rates[0], rates[1], rtol=0.01):
        log.warning("The policy was trained at %g Hz, and the robot runs at %g Hz.", *rates)


def require_updates(config: Config) -> None:
    """With `init_from`, a short run is a way to have that policy scored."""
    for name, table in config.replay.tables.items():
        rounds = math.ceil(config.budget / config.rollout.round_steps)
        if table.min_steps and rounds * config.rollout.round_steps <= table.min_steps:
            problem = (
                f"total_steps={config.budget} ends before the first update, which comes after "
                f"replay.tables.{name}.min_steps={table.min_steps}."
            )
            if not config.init_from:
                raise InputError(f"{problem} Raise the one, or lower the other.")
            log.warning("%s The policy will stay as it came.", problem)


def require_devices(devices: Mapping[str, str]) -> None:
    """Refuse one that torch cannot use on this machine. `devices` are by their config keys."""
    for key, name in devices.items():
        if name not in ("cpu", "auto"):
            from policies.policy import usable_device  # imports torch, so only when it must

            usable_device(name, key)


def _check_labelling(config: Config, robot: Robot | None) -> None:
    experts = bool(config.expert) + bool(config.expert_from)
    if not config.labelled:
        if config.rollout.by_expert:
            raise InputError("rollout.by_expert is set, but only learner=dagger has an expert.")
        if experts and not config.operator:
            raise InputError(
                "An expert is set, but only learner=dagger, an operator and `record` use one."
            )
        if config.operator and (experts != 1 or config.offline or not (robot and robot.simulated)):
            raise InputError(
                "operator takes over from simulated actors, and needs one expert: expert=NAME, or "
                "expert_from=RUN. On the virtual arm, attach with teleop=scripted."
            )
        return
    if config.operator:
        raise InputError("DAgger's expert labels every step, so it has no use for an operator.")
    if experts != 1:
        raise InputError("DAgger needs one expert: expert=NAME, or expert_from=RUN.")
    if not (robot and robot.simulated) or config.link.port is not None:
        raise InputError("DAgger labels the steps of simulated actors only, not those of a link.")
    if config.policy.settings.get("chunk", 1) != 1:
        raise InputError("DAgger's labels are for single steps, so policy.chunk must be 1.")


def _check_learners(config: Config, simulated: bool) -> None:
    count = config.learner.count
    if config.cluster.kind == "inline":
        raise InputError(f"learner.count={count} needs a process for each. Set cluster=local.")
    queued = any(table.sampler == "queue" for table in config.replay.tables.values())
    if queued and (shards := config.rollout.shards * simulated) < count:
        raise InputError(
            f"learner.count={count} needs a simulated shard for each learner, and there are "
            f"{shards} (rollout.envs / rollout.shard_size)."
        )


def _check_hindsight(config: Config, robot: Robot | None) -> None:
    if not (robot and robot.goals):
        raise InputError(
            "replay.hindsight needs a robot with goals: the SO-101's reach, a Gymnasium task with "
            "achieved_goal, desired_goal and compute_reward, or one that sets Robot.goals."
        )
    if "n_step" not in config.algorithm.settings:
        raise InputError("replay.hindsight is for learner=sac.")
    if config.policy.settings.get("memory") or config.tasks.condition:
        raise InputError(
            "replay.hindsight changes each step's goal, which a memory or a shown task would "
            "contradict. Set policy.memory=0 and tasks.condition=null."
        )
    robot.goals.build(Goals).check()


def _check_few_shot(config: Config, robot: Robot | None) -> None:
    tasks, prefix = config.tasks, "tasks.condition=demonstrations"
    if config.continual.enabled or config.link.port is not None:
        raise InputError(f"{prefix} cannot be used with continual.enabled or link.port.")
    if len(tasks.train) == 1 or not (tasks.train or config.offline):
        raise InputError(f"{prefix} needs 2 tasks or more in tasks.train. See tasks.sampler.")
    if not tasks.test and config.eval.episodes and (robot or config.eval.robot):
        raise InputError(f"{prefix} is scored on unseen tasks: give tasks.test, or eval=none.")


def _check_trials(config: Config) -> None:
    if config.replay.hindsight or config.link.port is not None:
        raise InputError("tasks.trial cannot be used with replay.hindsight or link.port.")
    if config.eval.episodes and not config.tasks.test:
        raise InputError("tasks.trial is scored on unseen tasks: give tasks.test, or eval=none.")


def _check_settings(config: Config, simulated: bool) -> None:
    for index, callback in enumerate(config.callbacks):
        check_callback(f"callbacks.{index}", callback)
    if config.budget and not config.offline and config.total_updates is not None:
        raise InputError("total_updates is for offline learning. This run's is total_steps.")
    if not simulated and not config.offline and config.link.port is None:
        raise InputError("This robot's steps come over the link, so link.port must be given.")
    if config.link.port is not None:
        config.link.check(os.environ.get(KEY_VARIABLE))
    if config.cluster.kind != "existing":  # whose GPUs may be on other nodes
        require_devices(config.devices)


def _check_round_size(config: Config, spec: RobotSpec) -> None:
    rollout = config.rollout
    a_round = f"a round of {rollout.round_steps:,} steps (rollout.envs x rollout.steps)"
    minibatch = config.algorithm.settings.get("minibatch_size", 0)
    if minibatch > rollout.round_steps:
        raise InputError(
            f"learner.minibatch_size={minibatch} is more than {a_round}. Lower it, or raise those."
        )
    least = rollout.round_steps * step_bytes(spec)
    for name, table in config.replay.tables.items():
        if least > table.capacity_bytes:
            raise InputError(
                f"replay.tables.{name}.capacity_bytes is {table.capacity_bytes:,} bytes, and "
                f"{a_round} takes over {least:,}."
            )
    if (config.actors.count or 0) > rollout.shards:
        log.warning(
            "Only %d of actors.count=%d are started: there are no more shards "
            "(rollout.envs / rollout.shard_size).",
            rollout.shards,
            config.actors.count,
        )
