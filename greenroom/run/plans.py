"""From a config to what each worker is told. Whatever can be refused before Ray starts is."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from actors.shard import ShardPlan
from evaluators.evaluator import EvaluationPlan
from greenroom.checkpoints.loading import SavedPolicy, load_snapshot
from greenroom.config.schema import Config
from greenroom.continual.rehearsal import RehearsalPlan
from greenroom.few_shot import at_each_shot, with_sketches
from greenroom.run.inputs import UnusableData, read_data
from greenroom.run.sizes import check_round_size
from greenroom_link.address import KEY_VARIABLE
from learner.plan import LearnerPlan
from policies.lerobot.settings import LEROBOT_POLICY, LeRobotSettings
from policies.network_settings import NETWORK_POLICY, NetworkSettings
from policies.scripted import scripted_snapshot
from policies.snapshot import Snapshot
from policies.squashed_predictor import SQUASHED_POLICY
from replay.datasets.summary import DataSummary
from replay.table import DEMONSTRATIONS, VALIDATION
from robots.episodes import DEFAULT_TIME_LIMIT, Episodes, task_errors
from robots.errors import InputError
from robots.recipe import Recipe
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.spec import RobotSpec
from robots.task import Task
from robots.task_feature import TASK, showing_task

log = logging.getLogger(__name__)

_POLICY_SETTINGS: dict[str, type[NetworkSettings | LeRobotSettings]] = {
    NETWORK_POLICY: NetworkSettings,
    SQUASHED_POLICY: NetworkSettings,
    LEROBOT_POLICY: LeRobotSettings,
}


@dataclass(frozen=True)
class Plans:
    spec: RobotSpec
    learner: LearnerPlan
    shards: ShardPlan | None  # None when nothing is simulated for training
    evaluation: EvaluationPlan | None
    data: DataSummary | None = None  # its `sources` have each dataset's path and fingerprint
    rehearsal: RehearsalPlan | None = None

    @property
    def fingerprints(self) -> dict[str, str]:
        """Of all that the run reads again when it resumes, by name."""
        found = (
            {source.path: source.fingerprint for source in self.data.sources} if self.data else {}
        )
        if self.shards and self.shards.expert:
            found["The expert"] = self.shards.expert.sha256()
        return found


def make_plans(config: Config, parent: SavedPolicy | None) -> Plans:
    """`parent` is the policy that `init_from` names, if the run has yet to start from it."""
    robot, data, tables = check_robot(config), None, set(config.replay.tables)
    few_shot = config.tasks.few_shot  # then the spec is whole only once the data has been read
    if robot and parent and not few_shot:
        require_fit(parent.snapshot, robot.spec, f"init_from={config.init_from}")
    if config.data.paths:
        spec, data = read_data(config, robot.spec if robot else None)
        tables |= {DEMONSTRATIONS, VALIDATION} if data.validation_episodes else {DEMONSTRATIONS}
    elif robot and not (config.offline or few_shot):
        spec = robot.spec
    else:
        raise InputError("This learner needs demonstrations: give data.paths=[FOLDER,...].")
    if parent and (few_shot or not robot):
        require_fit(parent.snapshot, spec, f"init_from={config.init_from}")
    shown = _showing_only(spec, data) if data else spec
    if parent:
        _require_offered(parent.snapshot.inputs, data)
    elif config.policy.target in _POLICY_SETTINGS and not config.init_from:
        settings = _POLICY_SETTINGS[config.policy.target](**config.policy.settings)
        if settings.observations:
            _require_offered(settings.inputs(spec), data)
        settings.inputs(shown)

    rollout, shards = config.rollout, None
    feature = spec.observations[TASK] if few_shot else config.tasks.feature
    if config.robot and robot and robot.simulated and not config.offline:
        recipe, tasks = showing_task(config.robot, feature), config.tasks.trained
        tasks = with_sketches(tasks, data.demonstrated) if data and few_shot else tasks
        shards = ShardPlan(
            recipe,
            tasks,
            config.seed,
            rollout.shard_size,
            rollout.steps,
            reset_on_error=rollout.on_error == "reset",
            expert=_expert(config, recipe, spec, tasks[0]),
            weights=config.tasks.weights,
        )
    learner = LearnerPlan(
        config.algorithm,
        config.policy,
        shown,
        config.seed,
        frozenset(tables),
        config.learner.device,
        config.learner.threads,
        initial=_within(parent.snapshot, spec) if parent else None,
        inherited=config.init_from is not None,
        data=data,
    )
    simulated = bool(robot and robot.simulated)
    return Plans(spec, learner, shards, _evaluation_plan(config, shown, simulated, data), data)


def check_robot(config: Config) -> Robot | None:
    """All that can be refused with no data and no earlier run at hand."""
    if config.robot is None and not config.offline:
        raise InputError("Choose an experiment with +exp=NAME, or a robot with robot=NAME.")
    tasks = config.tasks.trained + config.tasks.test
    recipe = config.robot and showing_task(config.robot, config.tasks.feature)
    robot = try_robot(recipe, tasks, config.seed) if recipe else None
    _check_settings(config, bool(robot and robot.simulated))
    if robot and not config.offline:
        check_round_size(config, robot.spec)
    _check_labelling(config, robot)
    if config.tasks.few_shot:
        _check_few_shot(config, robot)
    return robot


def saved_expert(path: Path, spec: RobotSpec) -> Snapshot:
    snapshot = load_snapshot(path)
    require_fit(snapshot, spec, str(path))
    return snapshot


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


def _expert(config: Config, robot: Recipe, spec: RobotSpec, task: Task) -> Snapshot | None:
    if config.expert:
        return scripted_snapshot(config.expert, robot, task)
    return saved_expert(config.expert_from, spec) if config.expert_from else None


def _showing_only(spec: RobotSpec, data: DataSummary) -> RobotSpec:
    """What the demonstrations lack is kept from the policy, and left to critics and experts."""
    features = {
        key: feature if key in data.features else replace(feature, privileged=True)
        for key, feature in spec.observations.items()
    }
    return replace(spec, observations=features)


def _within(snapshot: Snapshot, spec: RobotSpec) -> Snapshot:
    """Without features that the policy never read, and a critic would look for in vain."""
    if snapshot.policy.target == LEROBOT_POLICY and snapshot.policy.settings["observations"]:
        return replace(snapshot, spec=spec)  # LeRobot's own files have no names, units or rate
    features = {k: f for k, f in snapshot.spec.observations.items() if k in spec.observations}
    return replace(snapshot, spec=replace(snapshot.spec, observations=features))


def _require_offered(inputs: tuple[str, ...], data: DataSummary | None) -> None:
    if data and (lacking := [key for key in inputs if key not in data.features]):
        raise UnusableData(
            f"The policy reads {', '.join(lacking)}, and the demonstrations offer only "
            f"{', '.join(data.features)}. See data.cameras and data.rename."
        )


def _evaluation_plan(
    config: Config, spec: RobotSpec, simulated: bool, data: DataSummary | None
) -> EvaluationPlan | None:
    settings = config.eval
    recipe = settings.robot or (config.robot if simulated else None)
    if not (recipe and settings.episodes and settings.actors):
        if settings.target is not None:
            raise InputError("eval.target is set, but nothing is evaluated. See eval.episodes.")
        return None
    feature, tasks, counted = config.tasks.feature, config.tasks.scored, ""
    if data and config.tasks.few_shot:
        feature, shots = spec.observations[TASK], config.tasks.shots
        tasks = at_each_shot(with_sketches(config.tasks.test, data.demonstrated), shots)
        counted = f", counting each once for each of tasks.shots={shots}"
    recipe = showing_task(recipe, feature)
    if settings.episodes < len(tasks):
        raise InputError(
            f"eval.episodes={settings.episodes} cannot cover {len(tasks)} tasks{counted}."
        )
    if settings.robot:
        other = try_robot(recipe, tasks, config.seed).spec
        shown = [key for key, f in spec.observations.items() if not f.privileged]
        if problems := spec.mismatches(other, shown):
            raise InputError(f"eval.robot does not fit the policy: {'; '.join(problems)}.")
    return EvaluationPlan(recipe, tasks, config.seed, settings.episodes, settings.block_size)


def _check_labelling(config: Config, robot: Robot | None) -> None:
    experts = bool(config.expert) + bool(config.expert_from)
    if not config.labelled:
        if experts:
            raise InputError("An expert is set, but only learner=dagger and `record` use one.")
        return
    if experts != 1:
        raise InputError("DAgger needs one expert: expert=NAME, or expert_from=RUN.")
    if not (robot and robot.simulated) or config.link.port is not None:
        raise InputError("DAgger labels the steps of simulated actors only, not those of a link.")
    for key in ("history", "chunk"):
        if config.policy.settings.get(key, 1) != 1:
            raise InputError(f"DAgger's labels are for single steps, so policy.{key} must be 1.")


def _check_few_shot(config: Config, robot: Robot | None) -> None:
    tasks, prefix = config.tasks, "tasks.condition=demonstrations"
    if config.continual.enabled or config.link.port is not None:
        raise InputError(f"{prefix} cannot be used with continual.enabled or link.port.")
    if len(tasks.train) == 1 or not (tasks.train or config.offline):
        raise InputError(f"{prefix} needs 2 tasks or more in tasks.train. See tasks.sampler.")
    if not tasks.test and config.eval.episodes and (robot or config.eval.robot):
        raise InputError(f"{prefix} is scored on unseen tasks: give tasks.test, or eval=none.")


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
