"""The few things that earlier runs have to say to one that is about to start."""

import heapq
import re
from collections.abc import Callable
from pathlib import Path

from greenroom.experience.history import History, setting_words
from greenroom.experience.lessons import UNEVENTFUL
from greenroom.experience.records import Run, Score

MOST_HINTS = 3
_CANDIDATES = 50  # enough to find three that say different things
# Being stopped or killed says more of the day than of the settings.
_WEIGHT_OF_STATUS = {"error": 1, "failed": 1, "stopped": -1, "killed": -1}
_FIGURES = re.compile(r"[-\d.,]+")


def hints(history: History, new: Run) -> list[str]:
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


def score_text(score: Score | None) -> str:
    parts = []
    if score is not None and score.return_mean is not None:
        parts.append(f"return {score.return_mean:,.{0 if abs(score.return_mean) >= 100 else 2}f}")
    if score is not None and score.success_rate is not None:
        parts.append(f"{score.success_rate:.0%} success")
    return ", ".join(parts)


def _best(related: list[Run], new: Run) -> Run | None:
    def rank(run: Run) -> tuple[float, float]:
        assert run.score is not None and run.score.return_mean is not None
        return run.score.success_rate or 0.0, run.score.return_mean

    comparable = [
        run
        for run in related
        if run.score is not None
        and run.score.return_mean is not None
        and (run.robot, run.tasks, run.test_tasks) == (new.robot, new.tasks, new.test_tasks)
    ]
    return max(comparable, key=rank, default=None)


def _relevance(new: Run, fingerprints: set[str], history: History) -> Callable[[Run], int]:
    chosen = [(key, value) for key, value in new.settings.items() if key != "seed"]

    def of(run: Run) -> int:
        return (
            4 * (run.run_id == new.parent)
            + 4 * (run.run_id in history.notes)  # a person thought it worth saying
            + 3 * (run.robot == new.robot)
            + 3 * (run.algorithm == new.algorithm)
            + 3 * _shares_data(run, fingerprints)
            + 2 * (run.experiment == new.experiment)
            + 2 * (run.tasks == new.tasks)
            + 2 * sum(map(run.settings.items().__contains__, chosen))
            + (run.policy == new.policy)
            + _WEIGHT_OF_STATUS.get(run.status, 0)
        )

    return of


def _shares_data(run: Run, fingerprints: set[str]) -> bool:
    return not fingerprints.isdisjoint([dataset.fingerprint for dataset in run.datasets])


def _gist(run: Run, history: History) -> tuple[str, ...]:
    return (_FIGURES.sub("", run.lesson or ""), *history.notes.get(run.run_id, ()))


def _describe(run: Run, new: Run, history: History) -> str:
    words = sorted(setting_words(run), key=setting_words(new).__contains__)  # differences first
    words = [word if len(word) <= 60 else f"{word[:57]}..." for word in words]
    settings = " ".join(words[:6]) + (f" and {len(words) - 6} more" if len(words) > 6 else "")
    facts = [run.status if run.status != "success" else "", score_text(run.score)]
    parts = [
        f"{Path(run.run_dir).name} ({', '.join(fact for fact in facts if fact) or run.status})",
        f"with {settings}." if settings else "with its defaults.",
        run.lesson if run.lesson != UNEVENTFUL else None,
        *(f"Note: {note}" for note in history.notes.get(run.run_id, [])[-3:]),
    ]
    return " ".join(" ".join(part for part in parts if part).split())
