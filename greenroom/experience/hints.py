"""The few things that earlier runs have to say to one that is about to start."""

import heapq
import math
import re
from collections.abc import Callable
from operator import attrgetter

from greenroom.experience.history import History, setting_words
from greenroom.experience.lessons import UNEVENTFUL
from greenroom.experience.records import RecordedScore, RunRecord

MOST_HINTS = 3
_CANDIDATES = 50  # enough to find three that say different things
# Being stopped or killed says more of the day than of the settings.
_WEIGHT_OF_STATUS = {"error": 1, "failed": 1, "stopped": -1, "killed": -1}
_FIGURES = re.compile(r"[-\d.,]+")
_OF_ALGORITHM = re.compile(r"(learner|replay)\.(?!_target_)")
_problem = attrgetter("robot", "tasks", "test_tasks")


def hints(history: History, new: RunRecord) -> list[str]:
    """The best score on the same problem, then the lessons of the most similar runs."""
    fingerprints = {dataset.fingerprint for dataset in new.datasets}
    related = [
        run
        for run in history.ended()
        if run.run_id != new.run_id and (run.robot == new.robot or _shares_data(run, fingerprints))
    ]
    lines = []
    if best := _best(related, new):
        lines.append(f"Best so far: {_describe(best, new, history)}")
    teaching = [r for r in related if r.lesson != UNEVENTFUL or r.run_id in history.notes]
    said = {_gist(best, history)} if best else set()
    # nlargest keeps the order of equals, which is newest first.
    for run in heapq.nlargest(_CANDIDATES, teaching, key=_relevance(new, fingerprints, history)):
        if len(lines) < MOST_HINTS and (gist := _gist(run, history)) not in said:
            said.add(gist)
            lines.append(_describe(run, new, history))
    return lines


def score_text(score: RecordedScore | None) -> str:
    parts = []
    if score is not None and score.return_mean is not None:
        parts.append(f"return {score.return_mean:,.{0 if abs(score.return_mean) >= 100 else 2}f}")
    if score is not None and score.success_rate is not None:
        parts.append(f"{score.success_rate:.0%} success")
    return ", ".join(parts)


def _best(related: list[RunRecord], new: RunRecord) -> RunRecord | None:
    best, top = None, (-math.inf, -math.inf)
    for run in related:
        if (score := run.score) is None or score.return_mean is None:
            continue
        rank = score.success_rate or 0.0, score.return_mean
        if rank > top and _problem(run) == _problem(new):
            best, top = run, rank
    return best


def _relevance(
    new: RunRecord, fingerprints: set[str], history: History
) -> Callable[[RunRecord], int]:
    """Called for every run of a ledger, so it looks nothing up twice and calls next to nothing."""
    chosen = [(key, value) for key, value in new.settings.items() if key != "seed"]
    parent, robot, algorithm, policy = new.parent, new.robot, new.algorithm, new.policy
    experiment, tasks, notes = new.experiment, new.tasks, history.notes

    def of(run: RunRecord) -> int:
        points, settings = _WEIGHT_OF_STATUS.get(run.status, 0), run.settings
        if run.run_id == parent:
            points += 4
        if run.run_id in notes:  # a person thought it worth saying
            points += 4
        if run.robot == robot:
            points += 3
        if run.algorithm == algorithm:
            points += 3
        if run.experiment == experiment:
            points += 2
        if run.tasks == tasks:
            points += 2
        if run.policy == policy:
            points += 1
        for dataset in run.datasets:
            if dataset.fingerprint in fingerprints:
                points += 3
                break
        for key, value in chosen:
            if key in settings and settings[key] == value:
                points += 2
        return points

    return of


def _shares_data(run: RunRecord, fingerprints: set[str]) -> bool:
    return not fingerprints.isdisjoint([dataset.fingerprint for dataset in run.datasets])


def _gist(run: RunRecord, history: History) -> tuple[str, ...]:
    return (_FIGURES.sub("", run.lesson or ""), *history.notes.get(run.run_id, ()))


def _describe(run: RunRecord, new: RunRecord, history: History) -> str:
    words = sorted(setting_words(run), key=setting_words(new).__contains__)  # differences first
    if run.algorithm != new.algorithm:  # then every key of its learner differs, and says little
        words = [word for word in words if not _OF_ALGORITHM.match(word)]
    words = [word if len(word) <= 60 else f"{word[:57]}..." for word in words]
    settings = " ".join(words[:6]) + (f" and {len(words) - 6} more" if len(words) > 6 else "")
    facts = [run.status if run.status != "success" else "", score_text(run.score)]
    parts = [
        f"{run.name} ({', '.join(fact for fact in facts if fact) or run.status})",
        f"with {settings}." if settings else "with its defaults.",
        run.lesson if run.lesson != UNEVENTFUL else None,
        *(f"Note: {note}" for note in history.notes.get(run.run_id, [])[-3:]),
    ]
    return " ".join(" ".join(part for part in parts if part).split())
