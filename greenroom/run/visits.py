"""Where a run's final policy goes, kept beside its target for the report to draw."""

import json
import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from evaluators.evaluator import EvaluationPlan, Evaluator
from greenroom.tracking.saved_run import VISITS, VISITS_VERSION
from policies.snapshot import Snapshot
from replay.durable import write_durably
from robots.errors import RunError

log = logging.getLogger(__name__)

_EPISODES = 4
_MOST_POINTS = 2000  # of the target, and of each episode


def leave_visits(run_dir: Path, plan: EvaluationPlan | None, policy: Snapshot) -> None:
    if not (plan and plan.marginal):
        return
    try:
        with closing(Evaluator(replace(plan, device="cpu"))) as evaluator:
            played = evaluator.play(policy, range(min(_EPISODES, plan.episodes)))
        visits = {
            "format_version": VISITS_VERSION,
            "names": plan.marginal.names,
            "target": _thinned(plan.marginal.points),
            "visited": [_thinned(points) for points in played.visited],
        }
        write_durably(run_dir / VISITS, f"{json.dumps(visits)}\n".encode())
    except (OSError, RunError) as error:  # the training itself has gone well
        log.warning("The visited points are not drawn: %s", error)


def _thinned(points: np.ndarray) -> list[list[float]]:
    # At random, since a stride could fall in step with a periodic motion.
    kept = np.sort(np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS])
    return [[float(f"{value:.5g}") for value in point] for point in points[kept]]
