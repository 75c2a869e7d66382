"""Builds a run's replay service, inside its worker."""

from greenroom.config.schema import Config
from greenroom.planning.inputs import load_data
from greenroom.planning.plans import Plans
from replay.service import ReplayService, ReplayState
from replay.table import DEMONSTRATIONS, REHEARSAL, VALIDATION, StepSource
from robots.errors import InputError


def build_replay(config: Config, plans: Plans, state: ReplayState | None) -> ReplayService:
    sources: dict[str, StepSource] = {}
    tasks = config.tasks
    if plans.data:
        data = load_data(config, plans.spec if config.robot else None)
        for now, checked in zip(data.summary.sources, plans.data.sources, strict=True):
            if now.fingerprint != checked.fingerprint:
                raise InputError(f"{now.path} has changed while the run was using it.")
        sources[DEMONSTRATIONS] = data.train
        if data.validation:
            sources[VALIDATION] = data.validation
    if plans.rehearsal:
        sources[REHEARSAL] = plans.rehearsal.load().train
    weights, share = tasks.weights or [1.0] * len(tasks.trained), plans.learner.rehearsal_share
    return ReplayService(config.replay, config.seed, sources, state, weights, share)
