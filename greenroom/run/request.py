"""From the words of a command to a run that is checked, locked and ready to start."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from greenroom.checkpoints.kept_models import with_models_kept
from greenroom.checkpoints.kept_modules import keep_modules
from greenroom.checkpoints.loading import Origin, SavedPolicy, is_checkpoint, load_saved_policy
from greenroom.checkpoints.policy_changes import PolicyChanges
from greenroom.checkpoints.run_folder import (
    RunFolder,
    default_run_dir,
    is_finished,
    is_run,
    require_unused,
)
from greenroom.checkpoints.run_state import RunState
from greenroom.checkpoints.store import CheckpointStore
from greenroom.config.classifier import ClassifierConfig
from greenroom.config.compose import compose, resolved
from greenroom.config.overrides import key_of
from greenroom.config.places import placing_errors
from greenroom.config.recipes import takes
from greenroom.config.recording import RecordConfig
from greenroom.config.resuming import resumed_config
from greenroom.config.schema import Config
from greenroom.config.stages import (
    OFFLINE,
    Stage,
    in_stage,
    stage_configs,
    with_offline_stage,
    with_stages,
)
from greenroom.config.typed import to_config, to_values
from greenroom.planning.checks import check_robot, require_robot, require_updates
from greenroom.planning.inputs import UnusableData, require_unchanged
from greenroom.planning.lineage import moves_on, parents_data, with_lineage
from greenroom.planning.plans import Plans, make_plans
from greenroom.planning.provenance import with_provenance
from greenroom.planning.rehearsal import with_rehearsal
from greenroom.run.classifier import is_trained, train_classifier
from greenroom.run.recording import plan_recording, record
from greenroom.run.resumable import require_checkpoints, stored_config
from policies.classifier_file import read_card
from policies.lerobot.settings import LEROBOT_POLICY
from policies.network_settings import NetworkSettings
from replay.datasets.location import locate
from replay.datasets.settings import HUB_PREFIX
from robots.errors import InputError, suggest
from robots.paths import user_path
from robots.terminal import argument

log = logging.getLogger(__name__)

_POLICY_CHANGES = tuple(vars(PolicyChanges()))
# Carries out a training stage, from its start or from where it was stopped.
type TrainStage = Callable[[Config], None]


@dataclass(frozen=True)
class PreparedRun:
    config: Config
    plans: Plans
    folder: RunFolder
    store: CheckpointStore
    state: RunState | None = None
    resumed: bool = False
    parent_id: str | None = None


def new_config(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> Config:
    with placing_errors(overrides, config_dirs):
        return _composed_config(overrides, config_dirs)


def _composed_config(overrides: Sequence[str], config_dirs: Sequence[Path]) -> Config:
    values = compose(overrides, config_dirs)
    if isinstance(policy := values.get("policy"), dict) and "_target_" in policy:
        # An experiment's settings for the built-in network do not stand in the way of policy=mine.
        typed = set(map(key_of, overrides))
        is_other = "policy" in typed or "policy._target_" in typed
        for key in (
            vars(NetworkSettings()) if is_other or policy["_target_"] == LEROBOT_POLICY else ()
        ):
            if key in policy and f"policy.{key}" not in typed and not takes(policy, key):
                del policy[key]
        for key in _POLICY_CHANGES if values.get("init_from") else ():
            policy.pop(key, None)  # they are for the policy that it brings
    values["run_dir"] = str(values.get("run_dir") or default_run_dir(values["experiment"]))
    # Absolute before the rest is resolved: stages are found as ${run_dir}/stages/NAME.
    values["run_dir"] = str(user_path(resolved(values)["run_dir"]).resolve())
    return to_config(with_offline_stage(with_stages(resolved(values), config_dirs)))


def new_run(config: Config, overrides: Sequence[str], train_stage: TrainStage) -> PreparedRun:
    require_unused(config.run_dir)
    require_updates(config)
    offline = config.learner.offline_updates  # then the run itself starts from that stage
    inherits = config.stages[OFFLINE]["init_from"] if offline else config.init_from
    for word in overrides if inherits else ():
        if key_of(word).split(".")[0] == "policy" and (offline or not _changes_policy(word)):
            raise InputError(f"{word} cannot apply: init_from brings its own policy.")
    if config.stages:
        _check_stages(config)
        prepared = None
    else:  # nothing is written until all is checked
        prepared = _prepare(config, overrides)
    folder = RunFolder.create(config.run_dir, to_values(config), overrides)
    with folder.closed_on_error():
        keep_modules(to_values(config), folder.path)
        if (kept := with_models_kept(to_values(config), folder.path)) != to_values(config):
            folder.write_config(kept)
            config = to_config(kept)
            with _unlogged():  # it has all been said
                prepared = prepared and _prepare(config, overrides)
        _run_stages(config, folder, train_stage)
        config, plans, parent_id = prepared or _prepare(config, overrides)
        folder.write_config(to_values(config))
        require_unchanged(folder.path, plans.fingerprints)
        return PreparedRun(
            config, plans, folder, _store(config, folder, plans.start), parent_id=parent_id
        )


def resumed_run(path: Path, overrides: Sequence[str], train_stage: TrainStage) -> PreparedRun:
    path = user_path(path).resolve()
    with RunFolder.open(path).closed_on_error() as folder:
        stored = stored_config(folder)
        if stored.get("command") == "record":
            raise InputError(
                f"{path} is a recording. Go on with: record {argument('resume', path)}"
            )
        config = resumed_config(stored, folder.path, folder.overrides, overrides)
        return _go_on(config, folder, path if is_checkpoint(path) else None, train_stage)


def stage_run(config: Config, train_stage: TrainStage) -> PreparedRun:
    if not is_run(config.run_dir):
        return new_run(config, (), train_stage)
    with RunFolder.open(config.run_dir).closed_on_error() as folder:
        begun = to_config(stored_config(folder))  # has what it took from its init_from
        data = config.data if config.data.paths else begun.data
        config = replace(config, tasks=begun.tasks, eval=begun.eval, continual=begun.continual)
        return _go_on(
            replace(config, policy=begun.policy, robot=begun.robot, data=data),
            folder,
            None,
            train_stage,
        )


def _go_on(
    config: Config, folder: RunFolder, checkpoint: Path | None, train_stage: TrainStage
) -> PreparedRun:
    require_checkpoints(folder)
    store, parent_id = _store(config, folder), None
    if state := store.load(checkpoint):
        config, plans = with_rehearsal(config, make_plans(config, None), state.learner.snapshot)
        store.origin = replace(store.origin, start=store.origin.start or plans.start)
    else:
        store.close()
        _run_stages(config, folder, train_stage)
        config, plans, parent_id = _prepare(config, folder.overrides)
        store = _store(config, folder, plans.start)
    require_unchanged(folder.path, plans.fingerprints)
    return PreparedRun(config, plans, folder, store, state, resumed=True, parent_id=parent_id)


def _prepare(config: Config, overrides: Sequence[str]) -> tuple[Config, Plans, str | None]:
    """The config with what it takes from earlier runs, its plans, and its parent's id."""
    if not config.init_from:
        return *with_rehearsal(config, make_plans(config, None), None), None
    changes = [*filter(_changes_policy, overrides)]
    parent = with_provenance(load_saved_policy(config.init_from, changes))
    config, plans = _inherit(with_lineage(config, parent), parent, overrides)
    parent_id = parent.origin.run_id or None
    return *with_rehearsal(config, plans, parent.snapshot, parent_id), parent_id


def _inherit(config: Config, parent: SavedPolicy, overrides: Sequence[str]) -> tuple[Config, Plans]:
    config = replace(config, policy=parent.snapshot.policy)  # whatever `policy` says
    log.info("Starting from the policy in %s.", parent.path)
    chosen = config.data.paths or "data.paths" in map(key_of, overrides)
    if not (chosen or moves_on(config, parent)) and (data := parents_data(parent, config.data)):
        log.info(
            "Taking over its demonstrations (data.paths=[] to go without): %s",
            ", ".join(data.paths),
        )
        try:
            with_data = replace(config, data=data)
            return with_data, make_plans(with_data, parent)
        except UnusableData as error:
            log.warning("They are left out. %s", error)
    return config, make_plans(config, parent)


@contextmanager
def _unlogged() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def _changes_policy(word: str) -> bool:
    return key_of(word).split(".")[:2] in (["policy", key] for key in _POLICY_CHANGES)


def _store(
    config: Config, folder: RunFolder, start: tuple[float, ...] | None = None
) -> CheckpointStore:
    origin = Origin(folder.run_id, to_values(config), start)
    return CheckpointStore(folder.path, origin, config.checkpoint.keep)


def _check_stages(config: Config, made: tuple[Path, ...] = ()) -> None:
    """Refuse all that can be without the results of the stages, which will be in `made`."""
    for name, stage in stage_configs(config).items():
        with in_stage(name):
            if isinstance(stage, Config):
                # A mistyped name makes a new stage, which has no robot.
                others = config.stages.keys() - {name}
                hint = f" Or is its name mistyped? {suggest(name, others)}" if others else ""
                require_robot(stage, f"it needs a robot, as by choose: {{robot: NAME}}.{hint}")
                _check_stages(stage, made)
            elif (
                isinstance(stage, RecordConfig)
                and stage.virtual_arm is None
                and _exists_already(stage.checkpoint, made)
            ):
                plan_recording(stage)
        made += (_result_of(stage),)
    check_robot(config)
    for path in (config.init_from, config.expert_from):
        if path and _exists_already(path, made):
            load_saved_policy(path)
    if config.reward_from and _exists_already(config.reward_from, made):
        read_card(config.reward_from)
    for source in config.data.paths:
        if not source.startswith(HUB_PREFIX) and _exists_already(Path(source), made):
            try:
                locate(source)
            except InputError as error:
                coming = ", ".join(map(str, made)) or "nothing"
                raise InputError(f"{error} The stages before it make {coming}.") from error


def _run_stages(config: Config, folder: RunFolder, train: TrainStage) -> None:
    """Run the stages that come before an experiment's own, skipping those that are finished."""
    summary = folder.new_summary()
    stages = stage_configs(config)
    for number, (name, stage) in enumerate(stages.items(), start=1):
        finished = _finished(stage)
        note = " is finished already" if finished else ""
        log.info("Stage %d of %d, %s%s.", number, len(stages) + 1, name, note)
        if finished:
            continue
        summary["stage"] = name
        folder.write_summary(summary)
        try:
            with in_stage(name):
                if isinstance(stage, Config):
                    train(stage)
                elif isinstance(stage, RecordConfig):
                    record(stage)
                else:
                    train_classifier(stage)
        except Exception as error:
            folder.write_summary(summary | {"status": "error", "error": str(error)})
            raise
        except KeyboardInterrupt:
            folder.write_summary(summary | {"status": "stopped"})
            log.info(
                "To go on with this stage and the rest: %s", argument("resume", config.run_dir)
            )
            raise
    if stages:
        log.info("Stage %d of %d, the experiment's own.", len(stages) + 1, len(stages) + 1)


def _exists_already(path: Path | None, made: tuple[Path, ...]) -> bool:
    return path is None or not any(map(user_path(path).resolve().is_relative_to, made))


def _result_of(stage: Stage) -> Path:
    if isinstance(stage, Config):
        return stage.run_dir
    return stage.dataset if isinstance(stage, RecordConfig) else stage.output


def _finished(stage: Stage) -> bool:
    if isinstance(stage, ClassifierConfig):
        return is_trained(stage)
    if not is_run(stage.run_dir):
        return False
    with closing(RunFolder.open(stage.run_dir)) as folder:
        return is_finished(folder.path)
