"""Transitions of several steps, and goals in hindsight, against a walk along each robot's steps."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from replay.queue import RolloutRef
from replay.service import ReplayService
from replay.table import Draw, ReplaySettings, TableSettings
from robots.goals import Goals
from robots.spec import STATE
from tests.rollouts import numbered_rollout

GAMMA, GOAL = 0.5, "observation.goal"
LENGTH, WIDTH, SHARDS, ROUNDS = 5, 2, 2, 8


@dataclass
class Known:
    """A step, by the number that its observation and its reward hold."""

    leads_to: float
    terminated: bool
    truncated: bool
    by_person: bool


class Arrival(Goals):
    """A state is its own goal. Coming to it pays 1000, and ends the episode if `ends`."""

    features = (STATE, GOAL)

    def __init__(self, ends):
        self.ends = ends

    def achieved(self, seen):
        return seen[STATE]

    def aimed_at(self, seen, goals):
        return {GOAL: goals}

    def judge(self, seen, goals, terminated):
        there = (seen[STATE] == goals)[:, 0]
        return 1000.0 * there, terminated | (there & self.ends)


def random_rounds(seed):
    """Each round's rollouts, and what is known of every step in them."""
    rng, rounds, known = np.random.default_rng(seed), [], {}
    for index in range(ROUNDS):
        rounds.append([])
        for shard in range(SHARDS):
            kinds = rng.choice(3, (LENGTH, WIDTH), p=(0.8, 0.1, 0.1))
            ends = (list(zip(*np.nonzero(kinds == kind), strict=True)) for kind in (1, 2))
            rollout = numbered_rollout(1000 * shard + index * LENGTH * WIDTH, LENGTH, WIDTH, *ends)
            seen, final = (
                {**group, GOAL: np.full_like(group[STATE], -1)}
                for group in (rollout.observations, rollout.final_observations)
            )
            by_person = (rng.random((LENGTH, WIDTH)) < 0.2).cumsum(0) % 2 == 1
            rounds[-1].append(
                replace(
                    rollout, observations=seen, final_observations=final, interventions=by_person
                )
            )
            following = rollout.next_observations()[STATE][..., 0]
            columns = following, rollout.terminated, rollout.truncated, by_person
            for number, *facts in zip(
                rollout.rewards.flat, *(c.flat for c in columns), strict=True
            ):
                known[number] = Known(*facts)
    return rounds, known


def trajectory(known, number):
    """That step and those that the same driver took after it in its episode."""
    steps = [number]
    while (following := known.get((last := known[steps[-1]]).leads_to)) is not None:
        if following.by_person != last.by_person:
            break
        steps.append(last.leads_to)
    return steps


def served(rounds, draw, capacity_bytes=10**6, resume_at=None, goals=None, tasks=(1,)):
    tables = {
        "transitions": TableSettings("uniform", capacity_bytes),
        "demonstrations": TableSettings("uniform", capacity_bytes, keeps="interventions"),
    }
    settings = ReplaySettings(tables, 1, hindsight_share=0.75)
    service = ReplayService(settings, 0, task_weights=tasks, goals=goals)
    for index, rollouts in enumerate(rounds):
        if index == resume_at:
            service = ReplayService(settings, 0, {}, service.state(), tasks, goals=goals)
        refs = list(map(RolloutRef.of, rollouts))
        _, batches = service.exchange(index, refs, dict.fromkeys(tables, draw), 1)
    return batches


@pytest.mark.parametrize("seed", range(12))
def test_a_transition_stops_at_endings_time_limits_takeovers_and_the_newest_step(seed):
    rounds, known = random_rounds(seed)
    n_step, capacity = 2 + seed % 4, (10**6, 2500, 1700)[seed % 3]  # the small ones wrap around
    draw = Draw(600, transitions=True, n_step=n_step, gamma=GAMMA)
    batches = served(rounds, draw, capacity, resume_at=6 if seed % 2 else None)
    assert set(batches["transitions"].spans) == set(range(1, n_step + 1))
    assert (len(set(batches["transitions"].ids)) < 60) == (capacity < 10**6)
    for batch in batches.values():
        for row, number in enumerate(batch.observations[STATE][:, 0]):
            steps = trajectory(known, number)[:n_step]
            assert batch.spans[row] == len(steps)
            assert batch.rewards[row] == pytest.approx(steps @ GAMMA ** np.arange(len(steps)))
            assert batch.terminated[row] == known[steps[-1]].terminated
            assert batch.next_observations[STATE][row, 0] == known[steps[-1]].leads_to


def test_the_next_history_is_the_one_after_the_last_step():
    draw = Draw(200, history=3, transitions=True, n_step=4, gamma=GAMMA)
    batch = served([[numbered_rollout(0, 10)]], draw)["transitions"]
    ends = np.minimum(batch.ids + 4, 10)[:, None]
    assert (batch.next_observations[STATE][..., 0] == ends + np.arange(-2, 1)).all()


@pytest.mark.parametrize(("n_step", "ends"), [(1, False), (3, False), (1, True), (3, True)])
def test_hindsight_takes_a_goal_from_later_in_the_episode_and_judges_each_step_by_it(n_step, ends):
    rounds, known = random_rounds(n_step)
    draw = Draw(2000, transitions=True, n_step=n_step, gamma=GAMMA)
    batch = served(rounds, draw, goals=Arrival(ends))["transitions"]
    goals, places = batch.observations[GOAL][:, 0], []
    assert (goals == batch.next_observations[GOAL][:, 0]).all()
    assert (goals != -1).mean() == pytest.approx(0.75, abs=0.03)
    for row, number in enumerate(batch.observations[STATE][:, 0]):
        steps = trajectory(known, number)
        if goals[row] == -1:
            discounts = GAMMA ** np.arange(len(steps := steps[:n_step]))
            assert batch.rewards[row] == pytest.approx(steps @ discounts)
            continue
        place = [known[step].leads_to for step in steps].index(goals[row])
        places.append((place + 0.5) / len(steps))
        last = known[steps[: min(n_step, place + 1) if ends else n_step][-1]]
        assert batch.rewards[row] == 1000 * GAMMA**place * (place < n_step)
        assert batch.terminated[row] == (last.terminated or (ends and place < n_step))
        assert batch.next_observations[STATE][row, 0] == last.leads_to
    assert np.mean(places) == pytest.approx(0.5, abs=0.03)  # each as likely as any other


def test_hindsight_changes_every_observation_of_a_history_and_nothing_in_the_table():
    rounds, _ = random_rounds(0)
    draw = Draw(300, history=2, transitions=True)
    once, resumed = (served(rounds, draw, resume_at=at, goals=Arrival(False)) for at in (None, 4))
    goals = once["transitions"].observations[GOAL]
    assert (goals[:, 0] == goals[:, 1]).all() and 0.15 < (goals == -1).mean() < 0.35
    assert (goals == resumed["transitions"].observations[GOAL]).all()
