"""A table that holds each camera frame once."""

from dataclasses import replace

import numpy as np
import pytest

from replay.step_columns import steps_of
from replay.step_table import StepTable
from replay.table import Draw, TableSettings
from robots.errors import InputError
from robots.spec import STATE
from tests.rollouts import numbered_rollout

CAMERA, SHAPE = "observation.images.front", (32, 32, 3)
FRAME = np.prod(SHAPE)


def frames(numbers):
    """A picture for each number, which no other number has."""
    rngs = (np.random.default_rng(int(2 * number)) for number in numbers.flat)
    drawn = np.array([rng.integers(0, 256, SHAPE, np.uint8) for rng in rngs], np.uint8)
    return drawn.reshape(*numbers.shape[:-1], *SHAPE)


def filled(draw, capacity_bytes=10**8, rounds=6, **settings):
    table = StepTable("t", TableSettings("uniform", capacity_bytes, shares_frames=True, **settings))
    for index in range(rounds):
        rollout = numbered_rollout(20 * index, 10, 2, truncated=[(3, 1)])
        seen, final = (
            {**group, CAMERA: frames(group[STATE])}
            for group in (rollout.observations, rollout.final_observations)
        )
        table.insert(steps_of(replace(rollout, observations=seen, final_observations=final), draw))
    return table


def require_own_frames(table, draw):
    batch = table.sample(draw, 1, np.random.default_rng(0))
    for seen in (batch.observations, batch.next_observations):
        assert seen[CAMERA].dtype == np.uint8 and (seen[CAMERA] == frames(seen[STATE])).all()
    return batch


@pytest.mark.parametrize(("history", "n_step"), [(1, 1), (3, 1), (1, 3), (4, 2)])
def test_a_frame_is_held_once_whatever_the_history(history, n_step):
    draw = Draw(200, history, transitions=True, n_step=n_step)
    table = filled(draw)
    distinct = 120 + 2 + 6  # of the steps, after the newest ones, and at the episodes' ends
    assert distinct * FRAME < table.nbytes < distinct * FRAME + 120 * 150
    require_own_frames(table, draw)


@pytest.mark.parametrize("steps", [25, 40, 77])
def test_a_full_table_keeps_to_its_bytes_and_comes_back_from_its_state(steps):
    draw = Draw(200, 2, transitions=True, n_step=2)
    table = filled(draw, int(steps * FRAME))
    assert (steps - 3) * FRAME < table.nbytes <= steps * FRAME
    saved = table.steps_from(table.removed)
    assert sum(array.nbytes for array in saved.values()) < 1.02 * table.nbytes
    restored = StepTable("t", table.settings)
    restored.set_state(table.get_state(), [saved])
    assert (len(restored), restored.nbytes) == (len(table), table.nbytes)
    assert (require_own_frames(table, draw).ids == require_own_frames(restored, draw).ids).all()


def test_a_table_that_may_drop_nothing_says_when_its_frames_fill_it():
    with pytest.raises(InputError, match=r"replay\.tables\.t\.capacity_bytes"):
        filled(Draw(transitions=True), int(41 * FRAME), rounds=2, remover="none")
