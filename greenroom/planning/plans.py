"""From a config to what each worker is told."""

from dataclasses import dataclass, replace
from pathlib import Path

from actors.shard import ShardPlan
from evaluators.evaluator import EvaluationPlan
from evaluators.few_shot import at_each_shot, with_sketches
from greenroom.checkpoints.loading import SavedPolicy, load_snapshot
from greenroom.checkpoints.run_state import read_critic
from greenroom.config.schema import Config
from greenroom.planning.checks import check_robot, require_fit, try_robot
from greenroom.planning.inputs import UnusableData, read_data
from greenroom.planning.memory import require_memory
from greenroom.planning.provenance import simulated_start
from greenroom.planning.trial import require_metrics, trial_robot
from learner.plan import LearnerPlan
from policies.classifier_file import classifier_sha256, read_card
from policies.lerobot.settings import LEROBOT_POLICY, LeRobotSettings
from policies.network_settings import NETWORK_POLICY, SQUASHED_POLICY, NetworkSettings
from policies.scripted import scripted_snapshot
from policies.snapshot import Snapshot
from replay.datasets.summary import DataSummary
from replay.marginal import COVERAGE_METRICS, Marginal
from replay.rehearsal import RehearsalPlan
from replay.table import DEMONSTRATIONS, VALIDATION
from robots.errors import InputError
from robots.metrics import is_reported, logged_name
from robots.recipe import Recipe
from robots.spec import RobotSpec
from robots.task import Task
from robots.task_feature import TASK
from robots.trials import FEEDBACK
from robots.units import with_joint_units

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
    start: tuple[float, ...] | None = None  # where the policy's episodes start, if that is known
    goals: Recipe | None = None  # of a `Goals`, with `replay.hindsight`
    classifier: Path | None = None

    @property
    def fingerprints(self) -> dict[str, str]:
        """Of all that the run reads again when it resumes, by name."""
        found = (
            {source.path: source.fingerprint for source in self.data.sources} if self.data else {}
        )
        if self.shards and self.shards.expert:
            found["The expert"] = self.shards.expert.sha256()
        if self.classifier:
            found[f"reward_from={self.classifier}"] = classifier_sha256(self.classifier)
        if self.learner.marginal:
            found["marginal.points"] = self.learner.marginal.fingerprint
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
    if config.reward_from:
        read_card(config.reward_from).require_fit(spec, f"reward_from={config.reward_from}")
        if data:  # whatever rewards they had are replaced
            _require_offered(tuple(read_card(config.reward_from).cameras), data, "The classifier")
            data = replace(data, has_rewards=True, unrewarded=())
    if config.tasks.trial:
        _require_offered((FEEDBACK,), data)
    require_memory(config, spec)
    if parent and (few_shot or not robot):
        require_fit(parent.snapshot, spec, f"init_from={config.init_from}")
    simulated = bool(robot and robot.simulated)
    units = _policy_units(config, spec, simulated, data, parent)
    shown = with_joint_units(_showing_only(spec, data) if data else spec, units)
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
        recipe, tasks = config.tasks.posed_to(config.robot, feature), config.tasks.trained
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
            device=config.actors.device,
            by_expert=rollout.by_expert,
            episode_steps=rollout.episode_steps,
            operator=config.operator,
        )
    learner = LearnerPlan(
        config.algorithm,
        config.policy,
        shown,
        config.seed,
        frozenset(tables),
        config.learner.device,
        config.learner.threads,
        initial=_within(parent.snapshot, spec, units) if parent else None,
        inherited=config.init_from is not None,
        data=data,
        kept=read_critic(parent.path) if parent and config.learner.keep_critic else None,
        image_shift=_image_shift(config, shown),
        colour_jitter=config.learner.colour_jitter,
        keeps_critic=config.learner.keep_critic,
        marginal=config.marginal.read(spec),
    )
    evaluation = _evaluation_plan(config, shown, simulated, data, learner.marginal)
    start = _start(config, simulated, data, parent)
    goals = robot.goals if robot and config.replay.hindsight else None
    return Plans(
        spec,
        learner,
        shards,
        evaluation,
        data,
        start=start,
        goals=goals,
        classifier=config.reward_from,
    )


def saved_expert(path: Path, spec: RobotSpec) -> Snapshot:
    snapshot = load_snapshot(path)
    require_fit(snapshot, spec, str(path))
    return snapshot


def _image_shift(config: Config, spec: RobotSpec) -> int:
    """Unless given, a 21st of the picture as in DrQ, or 0 so that frozen features can be kept."""
    if config.learner.image_shift is not None:
        return config.learner.image_shift
    policy = config.policy.settings
    frozen = policy.get("backbone") and policy.get("freeze_backbone", True)
    sides = [min(feature.shape[:2]) for feature in spec.observations.values() if feature.is_image]
    return 0 if frozen else min(sides, default=0) // 21


def _expert(config: Config, robot: Recipe, spec: RobotSpec, task: Task) -> Snapshot | None:
    if config.expert:
        return scripted_snapshot(config.expert, robot, task)
    return saved_expert(config.expert_from, spec) if config.expert_from else None


def _policy_units(
    config: Config,
    spec: RobotSpec,
    simulated: bool,
    data: DataSummary | None,
    parent: SavedPolicy | None,
) -> tuple[str, ...] | None:
    """None for a policy that copies data, or a parent, whose units are only assumed to fit."""
    if parent and parent.snapshot.spec.action.units:
        return parent.snapshot.spec.action.units
    learns_them = not config.offline and (simulated or not parent)
    return spec.action.units if learns_them or (data and data.units) else None


def _start(
    config: Config, simulated: bool, data: DataSummary | None, parent: SavedPolicy | None
) -> tuple[float, ...] | None:
    demonstrated = data.start if data else None
    inherited = parent.origin.start if parent else None
    if config.offline:
        return demonstrated or inherited
    simulators = simulated_start(config.robot) if config.robot and simulated else None
    return simulators or inherited or demonstrated


def _showing_only(spec: RobotSpec, data: DataSummary) -> RobotSpec:
    """What the demonstrations lack is kept from the policy, and left to critics and experts."""
    features = {
        key: feature if key in data.features else replace(feature, privileged=True)
        for key, feature in spec.observations.items()
    }
    return replace(spec, observations=features)


def _within(snapshot: Snapshot, spec: RobotSpec, units: tuple[str, ...] | None) -> Snapshot:
    """Without features that the policy never read, and a critic would look for in vain."""
    if snapshot.policy.target == LEROBOT_POLICY and snapshot.policy.settings["observations"]:
        own = spec  # LeRobot's own files have no names, units or rate
    else:
        features = {k: f for k, f in snapshot.spec.observations.items() if k in spec.observations}
        own = replace(snapshot.spec, observations=features)
    return replace(snapshot, spec=with_joint_units(own, units))


def _require_offered(
    inputs: tuple[str, ...], data: DataSummary | None, reader: str = "The policy"
) -> None:
    if data and (lacking := [key for key in inputs if key not in data.features]):
        raise UnusableData(
            f"{reader} reads {', '.join(lacking)}, and the demonstrations offer only "
            f"{', '.join(data.features)}. See data.cameras and data.rename."
        )


def _evaluation_plan(
    config: Config,
    spec: RobotSpec,
    simulated: bool,
    data: DataSummary | None,
    marginal: Marginal | None,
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
    recipe = config.tasks.posed_to(recipe, feature)
    if settings.episodes < len(tasks):
        raise InputError(
            f"eval.episodes={settings.episodes} cannot cover {len(tasks)} tasks{counted}."
        )
    if settings.robot:
        other = try_robot(recipe, tasks, config.seed).spec
        shown = [key for key, f in spec.observations.items() if not f.privileged]
        shown += [key for key, _ in marginal.elements if key not in shown] if marginal else []
        if problems := spec.mismatches(other, shown):
            raise InputError(f"eval.robot does not fit the policy: {'; '.join(problems)}.")
    metric = logged_name("eval", settings.metric)
    if is_reported(metric) and not (marginal and metric.split("/")[-1] in COVERAGE_METRICS):
        with trial_robot(recipe) as robot:
            require_metrics({metric: f"eval.metric={settings.metric}"}, robot, tasks, config.seed)
    return EvaluationPlan(
        recipe,
        tasks,
        config.seed,
        settings.episodes,
        settings.block_size,
        settings.device,
        settings.video_episodes,
        marginal,
    )
