"""Gives a run the datasets that it rehearses: found in the ledger once, checked at each start."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

from greenroom.config.schema import Config
from greenroom.experience.history import History
from greenroom.experience.ledger import Ledger
from greenroom.experience.records import RunRecord
from greenroom.planning.plans import Plans
from policies.snapshot import Snapshot
from replay.datasets.selection import for_each_dataset
from replay.rehearsal import RehearsalPlan, RehearsedDataset
from replay.table import REHEARSAL
from robots.errors import InputError

log = logging.getLogger(__name__)


def with_rehearsal(
    config: Config, plans: Plans, policy: Snapshot | None, parent_id: str | None = None
) -> tuple[Config, Plans]:
    """The config with the choice frozen in it. `policy` is the one that the run goes on from."""
    settings = config.continual
    if not settings.enabled:
        return config, plans
    if not config.init_from:
        log.info("Without init_from there is nothing to forget: continual.enabled only adds data.")
    tasks, inputs = config.tasks, policy.inputs if policy else _inputs(config, plans)
    known = (*tasks.trained, *(tasks.earlier or ()))
    plan = RehearsalPlan(plans.spec, inputs, known, tasks.feature, config.seed, config.data)
    offered: Iterable[RehearsedDataset] | None = settings.datasets
    if offered is None:
        offered = _on_offer(_history(config), parent_id, config.policy.target, plan)
    held = {source.fingerprint for source in plans.data.sources} if plans.data else set()
    plan = plan.choosing(offered, held, settings.max_datasets)
    chosen = plan.datasets
    config = replace(config, continual=replace(settings, datasets=chosen))
    if not chosen:
        log.warning("Nothing is rehearsed: no earlier successful run has data that fits this one.")
        return config, plans
    lines = [f"\n  {data.path} ({data.fingerprint[:12]}) from {data.run}" for data in chosen]
    log.info("Rehearsing, at a share of %g:%s", settings.share, "".join(lines))
    tables = plans.learner.tables | {REHEARSAL}
    learner = replace(plans.learner, tables=tables, rehearsal_share=settings.share)
    return config, replace(plans, learner=learner, rehearsal=plan)


def _on_offer(
    history: History, parent_id: str | None, policy: str, wanted: RehearsalPlan
) -> Iterator[RehearsedDataset]:
    """The data of successful runs like this one: the ancestors', nearest first, then the newest."""
    ancestors = history.ancestors(parent_id)
    for run in ancestors:
        if run.status != "success":
            log.warning("%s is not rehearsed: its status is %s.", run.name, run.status)
        elif not (run.datasets_left or run.datasets):
            log.warning("%s is not rehearsed: it left no data.", run.name)
    # An ancestor's robot may go by another name, since its policy has been found to fit.
    others = (run for run in history.ended() if run.robot == wanted.spec.name)
    for run in (*ancestors, *(run for run in others if run.policy == policy)):
        has_data = run.datasets_left or run.datasets
        if run.status == "success" and has_data and wanted.fits(run.robot_spec()):
            yield from _datasets_of(run)


def _datasets_of(run: RunRecord) -> Iterator[RehearsedDataset]:
    for data in run.datasets_left:
        yield RehearsedDataset(data.path, data.fingerprint, run.name)
    if run.datasets:
        chosen = for_each_dataset(run.settings.get("data.episodes"), len(run.datasets))
        for data, episodes in zip(run.datasets, chosen, strict=True):
            yield RehearsedDataset(data.path, data.fingerprint, run.name, episodes)


def _history(config: Config) -> History:
    if config.experience.path is None:
        raise InputError(
            "continual.enabled=true finds its data in the ledger, and experience.path is null. "
            "Name the ledger that the earlier runs are in."
        )
    try:
        return Ledger(config.experience.path).read()
    except (OSError, InputError) as error:
        log.warning("The experience ledger %s cannot be read: %s", config.experience.path, error)
        return History()


def _inputs(config: Config, plans: Plans) -> tuple[str, ...]:
    """What a new policy will read."""
    features = plans.learner.spec.observations
    named = config.policy.settings.get("observations")
    return tuple(named or (key for key, feature in features.items() if not feature.privileged))
