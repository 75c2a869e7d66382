"""From the words of a command to a run that is checked, locked and ready to start."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from greenroom.checkpoints.loading import Origin, is_checkpoint, load_saved_policy
from greenroom.checkpoints.run_state import RunState
from greenroom.checkpoints.store import CheckpointStore
from greenroom.config.compose import compose, resolved
from greenroom.config.resuming import resumed_config
from greenroom.config.schema import Config
from greenroom.config.typed import to_config, to_values
from greenroom.run.folder import RunFolder, default_run_dir, require_unused
from greenroom.run.plans import Plans, make_plans
from robots.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    config: Config
    plans: Plans
    folder: RunFolder
    store: CheckpointStore
    state: RunState | None = None
    resumed: bool = False
    parent_id: str | None = None


def new_config(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> Config:
    values = compose(overrides, config_dirs)
    run_dir = values.get("run_dir") or default_run_dir(values["experiment"])
    values["run_dir"] = str(run_dir)
    return to_config(resolved(values))


def new_run(config: Config, overrides: Sequence[str]) -> Run:
    require_unused(config.run_dir)
    parent = load_saved_policy(config.init_from) if config.init_from else None
    if parent:  # the network is the parent's, whatever `policy` says
        for word in overrides:
            if word.lstrip("+").partition("=")[0].split(".")[0] == "policy":
                raise InputError(f"{word} cannot apply: init_from brings its own policy.")
        config = replace(config, policy=parent.snapshot.policy)
        log.info("Starting from the policy in %s.", parent.path)
    plans = make_plans(config, parent)
    folder = RunFolder.create(config.run_dir, to_values(config), overrides)
    parent_id = parent.origin.run_id if parent else None
    return Run(config, plans, folder, _store(config, folder), parent_id=parent_id)


def resumed_run(path: Path, overrides: Sequence[str]) -> Run:
    path = path.expanduser().resolve()
    folder = RunFolder.open(path)
    try:
        config = resumed_config(folder.read_config(), folder.path, folder.overrides, overrides)
        store = _store(config, folder)
        state = store.load(path if is_checkpoint(path) else None)
        parent = load_saved_policy(config.init_from) if config.init_from and not state else None
        plans = make_plans(config, parent)
    except BaseException:
        folder.close()
        raise
    return Run(config, plans, folder, store, state, resumed=True)


def _store(config: Config, folder: RunFolder) -> CheckpointStore:
    origin = Origin(folder.run_id, to_values(config))
    return CheckpointStore(folder.path, origin, config.checkpoint.keep)
