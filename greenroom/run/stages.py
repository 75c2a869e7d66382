"""Runs the stages that come before an experiment's own, skipping those that are finished."""

import logging
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from greenroom.checkpoints.loading import load_saved_policy
from greenroom.checkpoints.run_folder import RunFolder, is_run
from greenroom.config.recording import RecordConfig
from greenroom.config.schema import Config
from greenroom.config.stages import in_stage, stage_configs
from greenroom.planning.checks import check_robot
from greenroom.run.recording import plan_recording, record
from replay.datasets.location import locate
from replay.datasets.settings import HUB_PREFIX
from robots.errors import InputError

log = logging.getLogger(__name__)

# Carries out a training stage, from its start or from where it was stopped.
type TrainStage = Callable[[Config], None]


def check_stages(config: Config, made: tuple[Path, ...] = ()) -> None:
    """Refuse all that can be without the results of the stages, which will be in `made`."""
    for name, stage in stage_configs(config).items():
        with in_stage(name):
            if isinstance(stage, Config):
                check_stages(stage, made)
            elif _exists_already(stage.checkpoint, made):
                plan_recording(stage)
        made += (stage.dataset,) if isinstance(stage, RecordConfig) else (stage.run_dir,)
    check_robot(config)
    for path in (config.init_from, config.expert_from):
        if path and _exists_already(path, made):
            load_saved_policy(path)
    for source in config.data.paths:
        if not source.startswith(HUB_PREFIX) and _exists_already(Path(source), made):
            try:
                locate(source)
            except InputError as error:
                coming = ", ".join(map(str, made)) or "nothing"
                raise InputError(f"{error} The stages before it make {coming}.") from error


def run_stages(config: Config, folder: RunFolder, train: TrainStage) -> None:
    summary = folder.new_summary()
    stages = stage_configs(config)
    for number, (name, stage) in enumerate(stages.items(), start=1):
        finished = _finished(stage.run_dir)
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
                else:
                    record(stage)
        except Exception as error:
            folder.write_summary(summary | {"status": "error", "error": str(error)})
            raise
        except KeyboardInterrupt:
            folder.write_summary(summary | {"status": "stopped"})
            log.info("To go on with this stage and the rest: resume=%s", config.run_dir)
            raise
    if stages:
        log.info("Stage %d of %d, the experiment's own.", len(stages) + 1, len(stages) + 1)


def _exists_already(path: Path | None, made: tuple[Path, ...]) -> bool:
    return path is None or not any(map(path.expanduser().resolve().is_relative_to, made))


def _finished(run_dir: Path) -> bool:
    """A run that missed its eval.target has `failed`, and has nothing more to do either."""
    if not is_run(run_dir):
        return False
    with closing(RunFolder.open(run_dir)) as folder:
        return folder.read_summary().get("status") in ("success", "failed")
