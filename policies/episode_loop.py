"""A policy stepping a batch of simulated robots, for training, evaluation and recording alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from policies.predictor import Prediction, Rng
from policies.runner import PolicyRunner
from robots.episodes import Episodes
from robots.errors import TaskError
from robots.robot import Step
from robots.spec import Arrays

type Disturbance = Callable[[np.ndarray], np.ndarray]


class Transition(NamedTuple):
    observation: Arrays  # [B, ...] what the policy answered
    prediction: Prediction
    requested: np.ndarray  # [B, action] what the robots were sent
    step: Step  # with the rows that failed marked as truncated
    faults: dict[int, str]  # why they failed, by row
    error: TaskError | None  # what the task raised. Its row is unknown, so all have failed.


class EpisodeLoop:
    def __init__(self, episodes: Episodes, runner: PolicyRunner) -> None:
        self.episodes, self.runner = episodes, runner
        self.state = runner.initial_state(episodes.robot.size)  # the policy's

    def step(self, rng: Rng, disturb: Disturbance | None = None) -> Transition:
        """One step of every row. The caller starts a new episode in each that has ended."""
        episodes, seen, raised = self.episodes, self.episodes.observation, None
        told = self.runner.told(seen, episodes.tasks, episodes.task_indices)
        prediction, self.state = self.runner.act(told, self.state, episodes.lengths == 0, rng)
        actions = disturb(prediction.actions[:, 0]) if disturb else prediction.actions[:, 0]
        try:
            step = episodes.step(actions)
            faults = episodes.faults(step)
        except TaskError as error:
            nobody = np.zeros(len(actions), bool)
            step, raised = Step(seen, np.zeros(len(actions)), nobody, nobody, actions), error
            faults = dict.fromkeys(range(len(actions)), str(error))
        if faults:
            failed = np.isin(np.arange(len(actions)), list(faults))
            step = replace(step, truncated=step.truncated | failed)
        return Transition(seen, prediction, actions, step, faults, raised)

    def finish(
        self, numbers: Sequence[int], disturb: Disturbance | None = None
    ) -> Iterator[tuple[Transition, list[int]]]:
        """Play the episodes under way to their ends, without exploring. Errors give their numbers.

        Yields each step with the rows that it finished. Those play again, unreported, until the
        slowest is done, so that the batch, and with it the rounding, stays the same.
        """
        episodes, playing = self.episodes, set(range(len(numbers)))
        while playing:
            made = self.step(None, disturb)
            for row, fault in made.faults.items():
                where = f"episode {numbers[row]}, step {episodes.lengths[row]}"
                raise made.error or TaskError(f"{where}: {fault}")
            ended = np.flatnonzero(made.step.terminated | made.step.truncated)
            yield made, [row for row in ended.tolist() if row in playing]
            playing.difference_update(ended.tolist())
            if playing and len(ended):
                again = episodes.seeds[ended].tolist(), episodes.task_indices[ended].tolist()
                episodes.start(ended, *again)
