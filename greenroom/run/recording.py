"""A recording, from its config to a dataset. Running it again goes on where it stopped."""

import logging
import shutil
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from actors.demonstrator import Demonstrator, RecordingPlan, episode_id
from evaluators.score import Score
from greenroom.checkpoints.loading import load_saved_policy, load_snapshot
from greenroom.checkpoints.run_folder import RunFolder, is_run, moved
from greenroom.cluster.interface import Call, Cluster, Worker, WorkerLost, WorkerRole, WorkerSpec
from greenroom.cluster.interruption import Interruption
from greenroom.cluster.opening import open_cluster
from greenroom.cluster.pool import Pool, RetryCounter
from greenroom.config.curriculum import without_curriculum
from greenroom.config.recipes import checked_section
from greenroom.config.recording import RecordConfig, to_record_values
from greenroom.config.resuming import differences
from greenroom.config.stages import INHERITED, merged
from greenroom.config.tasks import to_tasks
from greenroom.planning.checks import require_devices, try_robot
from greenroom.planning.inputs import require_unchanged
from greenroom.planning.plans import saved_expert
from greenroom.run.arm_recording import record_on_arm
from policies.scripted import scripted_snapshot
from replay.episode import Episode
from replay.journal import EpisodeJournal
from replay.rollout import Outcome
from robots.errors import InputError, RunError
from robots.recipe import Recipe
from robots.spec import RobotSpec
from robots.terminal import argument

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02
_REPORT_SECONDS = 5.0
_JOURNAL = "journal"


def record(config: RecordConfig, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Returns what `summary.json` holds."""
    config = _completed(config)
    planned = plan_recording(config) if config.virtual_arm is None else None
    with closing(_open_folder(config, overrides)) as folder:
        if config.checkpoint:
            snapshot = planned[0].snapshot if planned else load_snapshot(config.checkpoint)
            require_unchanged(folder.path, {str(config.checkpoint): snapshot.sha256()})
        summary = folder.read_summary()
        if summary.get("status") == "success" and config.dataset.exists():
            log.info("%s is already recorded.", config.dataset)
            return summary
        started, summary = time.monotonic(), folder.new_summary()
        folder.write_summary(summary)
        try:
            episodes = _simulated(config, *planned) if planned else record_on_arm(config)
            summary |= {"status": "success", "data": _described(episodes, config)}
        except KeyboardInterrupt:
            summary["status"] = "stopped"
            resume = argument("resume", folder.path)
            log.info("Stopped. Go on with the same command, or with record %s", resume)
            raise
        except Exception as error:
            summary |= {"status": "error", "error": str(error)}
            raise
        finally:
            summary["seconds"] = time.monotonic() - started
            folder.write_summary(summary)
        if planned:
            shutil.rmtree(folder.path / _JOURNAL)
        return summary


def plan_recording(config: RecordConfig) -> tuple[RecordingPlan, RobotSpec]:
    config = _completed(config)
    assert config.robot
    recipe = config.tasks.posed_to(Recipe.from_json(config.robot))
    by_id = {task.id: task for task in (*config.tasks.trained, *config.tasks.test)}
    tasks = tuple(by_id.values())
    robot = try_robot(recipe, tasks, config.seed)
    if not robot.simulated:
        raise InputError("record plays simulated robots. For a real one, use attach role=record.")
    if config.cluster.kind != "existing":
        require_devices(config.devices)
    if config.checkpoint:
        snapshot = saved_expert(config.checkpoint, robot.spec)
    else:
        assert config.expert
        snapshot = scripted_snapshot(config.expert, recipe, tasks[0])
    plan = RecordingPlan(
        recipe,
        tasks,
        config.seed,
        snapshot,
        config.noise,
        config.only_successes,
        config.attempts,
        config.actors.device,
    )
    return plan, robot.spec


def _completed(config: RecordConfig) -> RecordConfig:
    """With the robot and tasks of the checkpoint's run, where the config names none."""
    if config.virtual_arm is not None:
        return config
    robot, tasks = config.robot, config.tasks
    trained = load_saved_policy(config.checkpoint).origin.config if config.checkpoint else {}
    if trained.get("tasks", {}).get("condition"):  # its policy must be told the task in its way
        tasks_then = to_tasks(trained["tasks"])
        named = tasks if tasks.train or tasks.test else tasks_then
        tasks = replace(named, condition=tasks_then.condition, id_size=tasks_then.id_size)
    if config.checkpoint and "_target_" not in (robot or {}):
        robot = merged(trained.get("robot") or {}, robot or {})
        if not (tasks.train or tasks.test) and "tasks" in trained:
            tasks = to_tasks(trained["tasks"])
    tasks = replace(tasks, trial=tasks.trial or trained.get("tasks", {}).get("trial"))
    if not robot:
        raise InputError("Choose the robot to record on with robot=NAME.")
    return replace(config, robot=checked_section("robot", without_curriculum(robot)), tasks=tasks)


def _open_folder(config: RecordConfig, overrides: Sequence[str]) -> RunFolder:
    values = to_record_values(config)
    if not is_run(config.run_dir):
        if config.output and config.output.exists() and any(config.output.glob("*")):
            raise InputError(f"output={config.output} already exists, and is never overwritten.")
        return RunFolder.create(config.run_dir, values, overrides)
    with RunFolder.open(config.run_dir).closed_on_error() as folder:
        stored = folder.read_config()
        if stored.get("command") != "record":
            raise InputError(f"run_dir={folder.path} holds a training run. Choose another.")
        for key, old, new in differences(moved(stored, folder.path), values):
            # A checkpoint is known by its weights, wherever it is.
            if key.partition(".")[0] not in (*INHERITED, "run_dir", "attempts", "checkpoint"):
                raise InputError(
                    f"{folder.path} is a recording with {key}={old}, so it cannot go on with "
                    f"{key}={new}. Choose another run_dir or output."
                )
    return folder


def _fill(journal: EpisodeJournal, config: RecordConfig, plan: RecordingPlan) -> None:
    total = config.episodes * len(plan.tasks)
    missing = deque(index for index in range(total) if episode_id(index) not in journal)
    log.info("Recording in %s: %d of %d episodes to go.", config.run_dir, len(missing), total)
    if not missing:
        return
    reported = time.monotonic()
    with Interruption() as interruption, open_cluster(config) as cluster:
        played = _played(missing, config, plan, cluster, interruption)
        for done, episode in enumerate(played, start=total - len(missing) + 1):
            journal.add(episode)
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                log.info("Recorded %d of %d episodes.", done, total)


def _played(
    missing: deque[int],
    config: RecordConfig,
    plan: RecordingPlan,
    cluster: Cluster,
    interruption: Interruption,
) -> Iterator[Episode]:
    """An actor is given its next episode only once the caller has stored its last."""
    spec = WorkerSpec(WorkerRole.ACTOR, partial(Demonstrator, plan), plan.device)
    pool = Pool(cluster, spec, config.actors.count, len(missing), config.faults.retries)
    retries = RetryCounter(config.faults.retries)
    jobs: dict[Worker, tuple[int, Call[Episode]]] = {}
    while missing or jobs:
        if interruption.requested:
            raise KeyboardInterrupt
        pool.tend(busy=jobs)
        for actor in pool.ready:
            if missing and actor not in jobs:
                index = missing.popleft()
                call = actor.call(Demonstrator.record, index, patience=retries.patience(index))
                jobs[actor] = index, call
        cluster.wait(_POLL_SECONDS)
        for actor in [actor for actor, (_, call) in jobs.items() if call.done]:
            index, call = jobs.pop(actor)
            try:
                yield call.result()
            except WorkerLost as error:
                retries.add(index, error)
                missing.appendleft(index)
            except RunError as error:
                raise error.at(f"episode {index}") from None


def _simulated(config: RecordConfig, plan: RecordingPlan, spec: RobotSpec) -> Iterable[Episode]:
    from replay.datasets.writer import write_dataset  # imports pyarrow

    journal = EpisodeJournal(config.run_dir / _JOURNAL, spec)
    _fill(journal, config, plan)
    # It appears whole or not at all, so one that is there was written just before a kill.
    if not (config.dataset / "meta/info.json").exists():
        write_dataset(config.dataset, journal.spec, journal.episodes())
    return journal.episodes()


def _described(episodes: Iterable[Episode], config: RecordConfig) -> dict[str, Any]:
    outcomes = [
        Outcome(float(e.rewards.sum(dtype=float)), len(e), e.success, e.task.id)
        for e in episodes
        if e.rewards is not None
    ]
    score = Score(outcomes)
    log.info("Wrote %s: %s.", config.dataset, score)
    return {
        "path": str(config.dataset),
        "episodes": len(outcomes),
        "frames": sum(outcome.length for outcome in outcomes),
        "return_mean": score.return_mean,
        "success_rate": score.success_rate,
    }
