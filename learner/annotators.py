"""A run's steps as SAC is to learn from them: with a classifier's rewards, and in a head's terms.

They run in the replay service, once for each step, where no control loop waits for them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from policies.network_settings import BASE_ACTION
from policies.overlay_settings import (
    HEAD_ACTION,
    OverlaySettings,
    fitted,
    robots_actions,
    within_reach,
)
from policies.predictor import PLANNED
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from replay.annotation import Annotator
from replay.rollout import Rollout
from robots.spec import STATE, Arrays
from robots.task import DEFAULT_TASK, Task


def build_annotators(
    classifier: Path | None, overlay: Snapshot | None, tasks: Sequence[Task]
) -> list[Annotator]:
    annotators: list[Annotator] = [ClassifierRewards(classifier)] if classifier else []
    if overlay:
        steers = OverlaySettings(**overlay.policy.settings).kind == "steering"
        annotators.append(SteeringSteps(overlay) if steers else ResidualSteps(overlay, tasks))
    return annotators


class ClassifierRewards:
    """1 for each step that leads to what looks like success, in place of the task's reward."""

    def __init__(self, folder: Path) -> None:
        from policies.classifier import SuccessClassifier  # imports torch

        self._classifier = SuccessClassifier.load(folder)

    def __call__(self, rollout: Rollout) -> Rollout:
        following = rollout.next_observations()
        pictures = {key: np.concatenate(following[key]) for key in self._classifier.cameras}
        success = self._classifier.is_success(pictures).reshape(rollout.rewards.shape)
        # Success pays at every step, so to end an episode for it would be to punish it.
        return replace(
            rollout,
            rewards=success.astype(np.float32),
            terminated=np.zeros_like(success),
            truncated=rollout.ended,
        )


class _HeadSteps:
    def __init__(self, overlay: Snapshot) -> None:
        self._settings = OverlaySettings(**overlay.policy.settings)
        self._spec = self._settings.head_spec(overlay.spec)

    def _for_head(
        self, rollout: Rollout, seen: Arrays, final: Arrays, chosen: np.ndarray
    ) -> Rollout:
        return replace(
            rollout,
            observations=fitted(rollout.observations | seen, self._spec),
            final_observations=fitted(rollout.final_observations | final, self._spec),
            executed_actions=chosen.astype(np.float32),
        )


class ResidualSteps(_HeadSteps):
    """Adds the frozen policy's action to each observation, and makes the actions corrections.

    Where a person drove, that policy is played along their steps, chunk by chunk as on a robot.
    """

    def __init__(self, overlay: Snapshot, tasks: Sequence[Task] = (DEFAULT_TASK,)) -> None:
        super().__init__(overlay)
        self._tasks = tasks
        self._base = PolicyRunner(self._settings.base_snapshot(overlay.weights))
        self._map = robots_actions(overlay.spec)

    def __call__(self, rollout: Rollout) -> Rollout:
        played = ~rollout.interventions & (HEAD_ACTION in rollout.extras)
        blank = np.zeros(rollout.executed_actions.shape, np.float32)
        now, after = rollout.extras.get(BASE_ACTION, blank).copy(), blank.copy()
        following = rollout.next_observations()
        for robot, span in _episode_pieces(rollout):
            seen = {
                key: np.concatenate([values[span, robot], following[key][span, robot][-1:]])
                for key, values in rollout.observations.items()
            }
            seen = self._base.told(
                seen,
                self._tasks,
                np.full(span.stop - span.start + 1, rollout.tasks[span.start, robot]),
            )
            frozen = self._filled_in(seen, now[span, robot], played[span, robot])
            now[span, robot], after[span, robot] = frozen[:-1], frozen[1:]
        state = rollout.observations.get(STATE)
        executed = self._map.invert(rollout.executed_actions, None if state is None else state[:-1])
        nearest = np.clip((executed - now) / self._settings.limit, -1, 1)
        chosen = np.where(played[..., None], rollout.extras.get(HEAD_ACTION, blank), nearest)
        shown, final = np.concatenate([now, after[-1:]]), after[rollout.ended]
        return self._for_head(rollout, {BASE_ACTION: shown}, {BASE_ACTION: final}, chosen)

    def _filled_in(self, seen: Arrays, known: np.ndarray, played: np.ndarray) -> np.ndarray:
        """The frozen policy's action for each of `seen`, which has one row more than the others."""
        actions, state = np.concatenate([known, known[-1:]]), self._base.initial_state(1)
        for step in np.flatnonzero([*~played, True]).tolist():
            one = {key: values[step][None] for key, values in seen.items()}
            first = np.array([step == 0 or played[step - 1]])
            made, state = self._base.act(one, state, first, None)
            actions[step] = within_reach(self._map, made.actions[:, 0], one)[0]
        return actions


class SteeringSteps(_HeadSteps):
    """Makes each chunk one step, whose action is its noise and whose reward is its mean.

    A person's steps come from no noise, so they are left out.
    """

    def __call__(self, rollout: Rollout) -> Rollout | None:
        if PLANNED not in rollout.extras:
            return None
        planned, by_person = rollout.extras[PLANNED], rollout.interventions
        length, chunk = len(planned), self._settings.base_chunk
        closes = rollout.ended.copy()
        closes[:-1] |= (planned | by_person)[1:]
        keep, lasts, rewards = np.zeros_like(closes), [], []
        for robot, step in np.argwhere((planned & ~by_person).T).tolist():
            last = step + int(np.argmax([*closes[step:-1, robot], True]))
            if closes[last, robot] or length - step >= chunk:  # else the next rollout has its end
                keep[step, robot] = True
                lasts.append((last, robot))
                rewards.append(rollout.rewards[step : last + 1, robot].sum() / chunk)
        if not lasts:
            return None
        ends = tuple(np.transpose(lasts))
        terminated = rollout.terminated[ends][:, None]
        chunks = replace(
            rollout.keeping(keep),
            rewards=np.array(rewards, np.float32)[:, None],
            terminated=terminated,
            truncated=~terminated,
        )
        final = {key: values[ends] for key, values in rollout.next_observations().items()}
        return self._for_head(chunks, {}, final, chunks.extras[HEAD_ACTION])


def _episode_pieces(rollout: Rollout) -> Iterator[tuple[int, slice]]:
    """Each column's runs of steps that belong to one episode."""
    for robot, ended in enumerate(rollout.ended.T):
        edges = [0, *(np.flatnonzero(ended[:-1]) + 1).tolist(), len(ended)]
        yield from ((robot, slice(*pair)) for pair in pairwise(edges))
