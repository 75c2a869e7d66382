import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.queue import Queue, RolloutRef
from replay.service import ReplayService, ReplayState
from replay.step_columns import steps_of
from replay.step_table import StepTable
from replay.table import Draw, ReplaySettings, TableSettings
from robots.errors import InputError
from robots.spec import STATE
from tests.rollouts import numbered_rollout

STEP_BYTES = sum(column.nbytes for column in steps_of(numbered_rollout(0, 1)).values())
DRAWS = {"steps": Draw(4, transitions=True)}


def settings(capacity, sampler="uniform", **others):
    return TableSettings(
        sampler, capacity * (STEP_BYTES + 4 * (sampler == "prioritised")), **others
    )


def filled(table_settings, *lengths):
    table = StepTable("steps", table_settings)
    for length in lengths:
        table.insert(steps_of(numbered_rollout(table.inserted, length)))
    return table


def sample(table, size):
    return table.sample(Draw(size, transitions=True), 1, np.random.default_rng(0))


def test_a_queue_holds_exactly_its_capacity_and_gives_each_rollout_once_in_order():
    refs = [RolloutRef.of(numbered_rollout(first, 5)) for first in range(3)]
    queue = Queue("rollouts", TableSettings("queue", 2 * refs[0].nbytes))
    for ref in refs:
        queue.insert(ref)
    assert (len(queue), queue.removed) == (10, 5)
    assert [ref.rollout.open().rewards[0, 0] for ref in queue.take()] == [1, 2]
    assert (queue.take(), queue.nbytes) == ([], 0)


def test_a_queue_that_may_not_remove_says_what_it_needs_and_loses_nothing():
    ref = RolloutRef.of(numbered_rollout(0, 5))
    queue = Queue("rollouts", TableSettings("queue", ref.nbytes, remover="none"))
    queue.insert(ref)
    with pytest.raises(InputError, match=f"{2 * ref.nbytes} bytes.*rollouts.capacity_bytes"):
        queue.insert(ref)
    assert len(queue) == 5


def test_a_queue_never_opens_what_it_holds():
    service = ReplayService(ReplaySettings({"rollouts": TableSettings("queue", 100)}, 1), seed=0)
    unopenable = RolloutRef(rollout=None, steps=5, nbytes=100)
    _, served = service.exchange(0, [unopenable], {"rollouts": Draw()}, 1)
    assert served["rollouts"] == [unopenable]


@pytest.mark.parametrize("sampler", ["uniform", "prioritised"])
def test_a_capacity_of_one_episode_holds_exactly_the_last(sampler):
    table = filled(settings(7, sampler), 7, 7, 7)
    assert set(sample(table, 500).rewards) == set(range(14, 21))
    with pytest.raises(InputError, match=r"8 steps.*steps\.capacity_bytes"):
        table.insert(steps_of(numbered_rollout(0, 8)))


def test_a_table_that_could_never_reach_its_minimum_is_refused():
    with pytest.raises(InputError, match="100 steps"):
        filled(settings(10, min_steps=100), 1)


@given(st.integers(8, 20), st.lists(st.integers(1, 8), min_size=1, max_size=10))
def test_a_table_holds_the_newest_steps_whole_within_its_bytes(capacity, lengths):
    table = filled(settings(capacity), *lengths)
    batch = sample(table, 600)
    assert table.nbytes <= table.settings.capacity_bytes
    assert set(batch.ids) == set(range(sum(lengths))[-capacity:])
    np.testing.assert_array_equal(batch.rewards, batch.ids)
    np.testing.assert_array_equal(batch.actions[:, 0, 0], -batch.ids)
    np.testing.assert_array_equal(batch.next_observations[STATE][:, 0], batch.ids + 1)


def test_a_step_at_an_episodes_end_leads_to_its_final_observation():
    steps = steps_of(numbered_rollout(0, 3, truncated=[(0, 0)], terminated=[(1, 0)]))
    assert steps[f"next/{STATE}"].ravel().tolist() == [0.5, 1.5, 3]
    assert steps["terminated"].tolist() == [False, True, False]


def test_steps_are_drawn_in_proportion_to_priority_and_weights_undo_it():
    table = filled(settings(4, "prioritised", priority_exponent=1, weight_exponent=1), 4, 2)
    table.reprioritise(np.arange(2, 6), np.array([1.0, 2, 3, 4]))
    table.reprioritise(np.arange(2), np.array([1e6, 1e6]))  # these have been removed
    batch = sample(table, 40_000)
    assert np.bincount(batch.ids)[2:] / 40_000 == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.01)
    assert np.bincount(batch.ids, batch.weights)[2:] / 40_000 == pytest.approx([0.1] * 4, abs=0.01)


def test_the_rate_limit_sets_the_updates_and_a_repeated_round_inserts_nothing():
    table = settings(100, samples_per_insert=2, min_steps=10)
    service = ReplayService(ReplaySettings({"steps": table}, 100), seed=0)
    servings = [
        service.exchange(index, [RolloutRef.of(numbered_rollout(0, 5))], DRAWS, 100)[0]
        for index in (0, 1, 2, 2, 3)
    ]
    assert [serving.updates for serving in servings] == [0, 0, 2, 2, 3]
    assert servings[-1].metrics["replay/steps_steps"] == 20


@given(st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=1, max_size=10))
def test_a_restored_service_draws_the_same_and_each_step_is_saved_once(rounds):
    tables = ReplaySettings({"steps": settings(12, "prioritised")}, 2)
    service, disk, inserted = ReplayService(tables, seed=3), {}, 0
    for index, (length, saves) in enumerate([*rounds, (1, True)]):
        _, served = service.exchange(
            index, [RolloutRef.of(numbered_rollout(inserted, length))], DRAWS, 2
        )
        service.reprioritise({"steps": (served["steps"].ids, served["steps"].rewards)})
        inserted += length
        if saves:
            state = service.state()
            disk |= state.segments
    saved = np.concatenate([steps["reward"] for steps in disk.values()])
    assert len(saved) == len(set(saved))

    restored = ReplayService(tables, 3, state=ReplayState(state.arrays, state.names, disk))
    refs = [RolloutRef.of(numbered_rollout(inserted, 3))]
    first, second = (s.exchange(99, refs, DRAWS, 2)[1]["steps"] for s in (service, restored))
    np.testing.assert_equal(vars(first), vars(second))
