"""The rehearsal set that an RL run leaves: a few successful episodes of its final policy."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from threadpoolctl import threadpool_limits

from actors.demonstrator import Demonstrator, RecordingPlan, episode_id
from greenroom.config.schema import Config
from greenroom.planning.plans import Plans
from policies.snapshot import Snapshot
from replay.datasets.new_folder import new_folder
from replay.episode import Episode
from replay.journal import JOURNAL_FILE, EpisodeJournal
from robots.errors import InputError, RunError
from robots.seeds import derive_seed

log = logging.getLogger(__name__)

_ATTEMPTS = 4  # at each episode
_BLOCK = 32  # episodes played as one batch


def leave_rehearsal_set(
    config: Config, plans: Plans, policy: Snapshot, succeeded: bool
) -> list[dict[str, str]]:
    """`datasets` in `summary.json`. `succeeded` is whether the final evaluation ever did."""
    if not _is_worth_it(config, policy, succeeded):
        return []
    # Named by the weights, so that extending the run does not change what others rehearse.
    folder = config.run_dir / "rehearsal" / policy.sha256()[:12]
    try:
        if not folder.exists():
            source = _played(config, plans, policy) if plans.shards else _attached(config)
            if not (episodes := list(source)):
                log.info("No rehearsal set is left: no episode succeeded.")
                return []
            with new_folder(folder) as partial:
                journal = EpisodeJournal(partial, plans.spec)
                for number, episode in enumerate(episodes):
                    journal.add(replace(episode, id=episode_id(number)))
            log.info("Left %d episodes for later runs to rehearse in %s.", len(episodes), folder)
        return [{"path": str(folder), "fingerprint": EpisodeJournal.open(folder).fingerprint()}]
    except (OSError, InputError, RunError) as error:  # the training itself has gone well
        log.warning("No rehearsal set is left: %s", error)
        return []


def _is_worth_it(config: Config, policy: Snapshot, succeeded: bool) -> bool:
    """Nobody knows yet whether a run will be built on, so it is left unasked where it is cheap."""
    if config.offline or not config.continual.episodes or config.experience.path is None:
        return False
    if config.tasks.few_shot:  # it has demonstrations of every task already
        return False
    sees = any(feature.is_image for feature in policy.spec.observations.values())
    return config.continual.enabled or bool(config.tasks.train) or (succeeded and not sees)


def _played(config: Config, plans: Plans, policy: Snapshot) -> Iterator[Episode]:
    """Where the task does not say what success is, every episode counts."""
    assert plans.shards
    tasks, seed = plans.shards.tasks, derive_seed(config.seed, "rehearsal")
    wanted = range(max(config.continual.episodes, len(tasks)))
    size = min(len(wanted), _BLOCK)
    plan = RecordingPlan(plans.shards.robot, tasks, seed, policy)
    with closing(Demonstrator(plan, size)) as demonstrator, threadpool_limits(1, "blas"):
        for first in wanted[::size]:
            block = range(first, first + size)
            missing = set(wanted[first : first + size])
            for attempt in range(_ATTEMPTS):
                for index, episode in zip(block, demonstrator.play(block, attempt), strict=True):
                    if index in missing and episode.success is not False:
                        missing.remove(index)
                        yield episode
                if not missing:
                    break


def _attached(config: Config) -> Iterable[Episode]:
    """The last successes among the episodes that attached robots collected."""
    from actors.robot.rollouts import outcome_of  # most runs are spared these
    from actors.robot.uploads import EPISODES_FOLDER

    folder = config.run_dir / EPISODES_FOLDER / "collect"
    if not (folder / JOURNAL_FILE).exists():
        return ()
    journal = EpisodeJournal.open(folder)
    episodes = (journal.read(name) for name in reversed(journal.ids()) if name in journal)
    successes = (episode for episode in episodes if outcome_of(episode, "collect").success)
    return islice(successes, config.continual.episodes)
