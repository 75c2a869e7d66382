"""Sequences and histories from the tables, against numbered steps."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.datasets.demonstrations import load_demonstrations
from replay.datasets.settings import DataSettings
from replay.datasets.writer import write_dataset
from replay.queue import RolloutRef
from replay.service import ReplayService
from replay.table import Draw, ReplaySettings, TableSettings
from robots.spec import MEMORY, STATE
from tests.datasets import tiny
from tests.rollouts import numbered_rollout

WIDTH, STEP_BYTES = 3, 26


def remembering(first, length, rng):
    """Each step's memory is its own number. Episodes, tasks and takeovers end at random."""
    ends = [list(zip(*np.nonzero(rng.random((length, WIDTH)) < 0.15), strict=True)) for _ in "TL"]
    rollout = numbered_rollout(first, length, WIDTH, *ends)
    tasks = (np.cumsum(rollout.ended, axis=0) - rollout.ended).astype(np.int32) % 2
    by_person = rng.random((length, WIDTH)) < 0.6
    by_person[0, 0] = True
    memory = {MEMORY: rollout.rewards[..., None]}
    return replace(rollout, tasks=tasks, interventions=by_person, extras=memory)


def service_with(table, tasks=1, **more):
    return ReplayService(ReplaySettings({"steps": table}, 100), 0, task_weights=[1] * tasks, **more)


@given(
    st.lists(st.integers(1, 6), min_size=1, max_size=8),
    st.integers(1, 12),
    st.sampled_from([("uniform", "all"), ("prioritised", "all"), ("uniform", "interventions")]),
    st.sampled_from([1, 2]),
)
def test_a_row_follows_the_one_before_or_is_marked_first(lengths, sequence, kind, tasks):
    table = TableSettings(kind[0], tasks * 23 * (STEP_BYTES + 4), keeps=kind[1])
    service, rng = service_with(table, tasks), np.random.default_rng(len(lengths))
    draws = {"steps": Draw(20 * sequence, transitions=True, sequence=sequence, memory_size=1)}
    for index, length in enumerate(lengths):
        ref = RolloutRef.of(remembering(100 * index, length, rng))
        batch = service.exchange(index, [ref], draws, 2)[1]["steps"]
        now, following = batch.observations[STATE][:, 0], batch.next_observations[STATE][:, 0]
        assert len(batch) == 40 * sequence and batch.first[::sequence].all()
        assert (batch.memory[:, 0] == now).all() and (batch.rewards == now).all()
        follows = (following[:-1] == now[1:]) & (np.arange(1, len(now)) % sequence > 0)
        assert not (~batch.first[1:] & ~follows).any()
        if kind[1] == "interventions":  # where no takeover ends inside a run of steps
            assert (batch.first[1:] == ~follows).all()


def test_every_step_of_a_ring_that_has_wrapped_is_learned_from_equally_often():
    service = service_with(TableSettings("uniform", 20 * STEP_BYTES))
    draws = {"steps": Draw(8000, sequence=8, burn_in=3, memory_size=1)}
    for index in range(3):
        ref = RolloutRef.of(remembering(100 * index, 4, np.random.default_rng(index)))
        batch = service.exchange(index, [ref], draws, 4)[1]["steps"]
    ids, counts = np.unique(batch.ids.reshape(-1, 8)[:, 3:], return_counts=True)
    assert ids.tolist() == list(range(16, 36))
    assert counts == pytest.approx(1000, rel=0.12)


def test_the_burn_in_does_not_count_against_the_rate_limit():
    service = service_with(TableSettings("uniform", 10**6, samples_per_insert=5))
    draws = {"steps": Draw(16, sequence=8, burn_in=3, memory_size=1)}
    ref = RolloutRef.of(remembering(0, 10, np.random.default_rng(0)))
    assert service.exchange(0, [ref], draws, 100)[0].updates == 30 * 5 // 10


def test_a_history_stops_at_its_episodes_start_and_moves_on_to_the_true_final_observation():
    service = service_with(TableSettings("uniform", 10**6))
    ref = RolloutRef.of(numbered_rollout(0, 5, truncated=[(2, 0)]))
    batch = service.exchange(0, [ref], {"steps": Draw(99, 3, transitions=True)}, 1)[1]["steps"]
    both = np.hstack([batch.observations[STATE], batch.next_observations[STATE]])[..., 0]
    assert np.unique(both, axis=0).tolist() == [
        [0, 0, 0, 0, 0, 1],
        [0, 0, 1, 0, 1, 2],
        [0, 1, 2, 1, 2, 2.5],
        [3, 3, 3, 3, 3, 4],
        [3, 3, 4, 3, 4, 5],
    ]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    first, second, third = tiny.episodes()
    folders = [tmp_path_factory.mktemp("data") for _ in range(2)]
    write_dataset(folders[0], tiny.SPEC, [replace(first, final_observation=None), second])
    write_dataset(folders[1], tiny.SPEC, [third])
    return {
        weights: load_demonstrations(
            DataSettings(tuple(map(str, folders)), weights, validation_share=0), 0
        ).train
        for weights in (None, (3.0, 1.0))
    }


@given(st.integers(1, 20), st.booleans(), st.sampled_from([None, (3.0, 1.0)]))
def test_demonstrated_sequences_start_anew_with_each_episode(datasets, length, whole, weights):
    draw = Draw(400 * length, transitions=whole, sequence=length, memory_size=5)
    batch = datasets[weights].sample(draw, 1, np.random.default_rng(0))
    number, step = batch.observations[STATE].T
    assert (batch.first == (step == 0) | (np.arange(len(batch)) % length == 0)).all()
    goes_on = ~batch.first[1:]
    assert (np.diff(step)[goes_on] == 1).all() and (np.diff(number)[goes_on] == 0).all()
    assert batch.memory.shape == (len(batch), 5) and not batch.memory.any()
    assert np.mean(number == 2) == pytest.approx(0.25 if weights else 7 / (15 - whole), abs=0.07)


def test_demonstrations_and_labels_are_pooled_in_whole_sequences(datasets):
    service = service_with(TableSettings("uniform", 10**6), sources={"steps": datasets[None]})
    rollout = remembering(100, 5, np.random.default_rng(0))
    wide = {STATE: rollout.observations[STATE].repeat(2, -1)}
    finals = {STATE: rollout.final_observations[STATE].repeat(2, -1)}
    actions = rollout.executed_actions.repeat(2, -1)
    rollout = replace(
        rollout, observations=wide, final_observations=finals, executed_actions=actions
    )
    draws = {"steps": Draw(200, sequence=4, memory_size=1)}
    batch = service.exchange(0, [RolloutRef.of(rollout)], draws, 1)[1]["steps"]
    labelled = batch.observations[STATE][:, 0].reshape(-1, 4) >= 100
    assert (labelled.all(1) == labelled.any(1)).all() and 0 < labelled.mean() < 1
    assert ((batch.memory[:, 0] > 0) == labelled.ravel()).all()
