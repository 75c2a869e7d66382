"""A run from its start to its summary, however it ends."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from greenroom.cluster.interruption import Interruption
from greenroom.cluster.opening import open_cluster
from greenroom.config.overrides import parse_override
from greenroom.config.places import placing_errors
from greenroom.config.schema import Config
from greenroom.config.typed import to_values
from greenroom.coordinator.coordinator import Coordinator
from greenroom.experience.recorder import RunRecorder
from greenroom.experience.records import DatasetRef
from greenroom.planning.inputs import describe_data
from greenroom.run.rehearsal_set import leave_rehearsal_set
from greenroom.run.request import PreparedRun, new_config, new_run, resumed_run, stage_run
from greenroom.run.visits import leave_visits
from greenroom.tracking.tracker import Tracker
from robots.errors import RunError
from robots.terminal import argument

log = logging.getLogger(__name__)


def train(overrides: Sequence[str], config_dirs: Sequence[Path] = ()) -> dict[str, Any]:
    words = [word for word in overrides if not word.lstrip("+").startswith("resume=")]
    resume = [parse_override(word)[1] for word in overrides if word not in words]
    if resume and resume[-1] is not None:
        return _carry_out(resumed_run(Path(str(resume[-1])), words, _train_stage))
    config = new_config(words, config_dirs)
    with placing_errors(words, config_dirs):
        run = new_run(config, words, _train_stage)
    return _carry_out(run)


def _train_stage(config: Config) -> None:
    _carry_out(stage_run(config, _train_stage))


def _carry_out(run: PreparedRun) -> dict[str, Any]:
    with closing(run.folder), closing(run.store), Interruption() as interruption:
        return _Training(run, interruption).carry_out()


class _Training:
    def __init__(self, run: PreparedRun, interruption: Interruption) -> None:
        self._run, self._interruption = run, interruption
        self._started = time.monotonic()
        self._coordinator: Coordinator | None = None
        config, folder = run.config, run.folder
        self._values, self._resume = to_values(config), argument("resume", folder.path)
        self._tracker = Tracker(
            folder.path, folder.run_id, self._values, config.wandb, config.budget, config.unit
        )
        sources = run.plans.data.sources if run.plans.data else ()
        self._recorder = RunRecorder(
            config.experience.path,
            folder.path,
            folder.run_id,
            self._values,
            to_values(new_config([])) if config.experience.path else {},
            run.plans.spec,
            [DatasetRef(source.path, source.fingerprint) for source in sources],
            run.parent_id,
        )
        steps = run.state.step if run.state else 0
        self._summary = folder.new_summary() | {"unit": config.unit, "steps": steps}
        if run.plans.data:
            self._summary["data"] = describe_data(run.plans.data)

    def carry_out(self) -> dict[str, Any]:
        try:
            self._train()
        except KeyboardInterrupt:
            self._summary["status"] = "stopped"
            raise
        except OSError as error:
            message = f"{error}. Once that is mended, go on with {self._resume}"
            self._summary |= {"status": "error", "error": message}
            raise RunError(message) from error
        except Exception as error:
            self._summary |= {"status": "error", "error": str(error)}
            raise
        finally:
            self._end()
        return self._summary

    def _train(self) -> None:
        run, config = self._run, self._run.config
        log.info("Run folder: %s", run.folder.path)
        if run.resumed:
            self._summary["resumed_from_step"] = step = self._summary["steps"]
            log.info(
                "Resuming from step %d%s.", step, "" if run.state else ": nothing was saved yet"
            )
            run.folder.write_config(self._values)
        run.folder.write_summary(self._summary)
        self._recorder.submitted()
        with open_cluster(config) as cluster:
            self._coordinator = Coordinator(
                config, run.plans, cluster, self._tracker, run.store, self._interruption
            )
            result = self._coordinator.run(run.state)
        succeeded = bool(result.summary.get("eval", {}).get("success_rate"))
        if left := leave_rehearsal_set(config, run.plans, result.snapshot, succeeded):
            self._summary["datasets"] = left
        leave_visits(config.run_dir, run.plans.evaluation, result.snapshot)
        self._summary |= result.summary
        self._summary |= {"steps": result.step, "weights_sha256": result.snapshot.sha256()}

    def _end(self) -> None:
        run, summary, coordinator = self._run, self._summary, self._coordinator
        run.store.close()
        if saved := run.store.checkpoints.paths():
            summary["checkpoint"] = str(saved[-1])
        if coordinator:
            summary["steps_per_second"] = coordinator.steps_per_second
            if "weights_sha256" not in summary:
                summary["steps"] = coordinator.step
        summary["seconds"] = time.monotonic() - self._started
        try:
            run.folder.write_summary(summary)
        except OSError as error:
            log.warning("summary.json cannot be written: %s.", error.strerror)
        self._tracker.close(summary)
        self._recorder.ended(summary)
        if summary["status"] == "stopped":
            where = f"saved {saved[-1].name}" if saved else "nothing was saved yet"
            log.info("Stopped; %s. Go on with %s", where, self._resume)
        elif summary["status"] != "error":
            log.info("Done in %.1f s. See %s", summary["seconds"], run.folder.path / "report.html")
