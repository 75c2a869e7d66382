from dataclasses import replace

import numpy as np
import pytest

from replay.queue import RolloutRef
from replay.rollout import Rollout
from replay.service import ReplayService, ReplayState
from replay.step_columns import steps_of
from replay.step_table import StepTable
from replay.table import DEMONSTRATIONS, REHEARSAL, Draw, ReplaySettings, TableSettings
from robots.errors import InputError

STEP_BYTES = 21  # two observations, the action, the reward and the task, and the ending
DRAW = {"steps": Draw(2000)}


def rollout(tasks, first=0):
    """One column, whose rewards count the steps from `first`."""
    count, flags = len(tasks), np.zeros((len(tasks), 1), bool)
    numbers = np.arange(first, first + count + 1, dtype=np.float32)[:, None, None]
    actions, rewards, tasks = numbers[:-1], numbers[:-1, 0], np.array(tasks, np.int32)[:, None]
    seen, none = {"x": numbers}, {"x": numbers[:0, 0]}
    return Rollout(
        seen, actions, actions, rewards, rewards, flags, flags, none, flags, tasks, tasks
    )


def settings(steps, **changes):
    table = replace(TableSettings("uniform", steps * STEP_BYTES), **changes)
    return ReplaySettings({"steps": table}, 1)


def feed(service, index, tasks, first=0):
    return service.exchange(index, [RolloutRef.of(rollout(tasks, first))], DRAW, 1)[1]["steps"]


def test_a_busy_task_neither_evicts_nor_outweighs_a_quiet_one():
    service = ReplayService(settings(40), 0, task_weights=(1, 3))
    feed(service, 0, [1, 1])
    for index in range(1, 9):
        batch = feed(service, index, [0] * 10, first=10 * index)
    assert set(batch.rewards[batch.tasks == 1]) == {0, 1}
    assert set(batch.rewards[batch.tasks == 0]) == set(range(80, 90))
    assert batch.tasks.mean() == pytest.approx(0.75, abs=0.03)
    with pytest.raises(InputError, match=r"replay\.tables\.steps\.per_task=false"):
        feed(service, 9, [0] * 11)


def test_tasks_tables_keep_their_priorities_through_a_restore():
    tables = settings(40, sampler="prioritised", priority_exponent=1)
    service = ReplayService(tables, 0, task_weights=(1, 1, 1))
    batch = feed(service, 0, [0, 1, 0, 1, 1])
    service.reprioritise({"steps": (batch.ids, np.isin(batch.rewards, (2, 3)).astype(float))})
    state = service.state()
    saved = ReplayState(state.arrays, state.names, state.segments)
    restored = ReplayService(tables, 0, state=saved, task_weights=(1, 1, 1))
    ours, theirs = (feed(each, 1, [2], first=9) for each in (service, restored))
    assert set(ours.rewards) == {2, 3, 9} and np.array_equal(ours.rewards, theirs.rewards)


def test_rehearsal_is_its_share_of_the_demonstrations_unless_it_is_drawn_apart():
    sources = {name: StepTable(name, settings(99).tables["steps"]) for name in ("own", "old")}
    sources["own"].insert(steps_of(rollout([0] * 90)))
    sources["old"].insert(steps_of(rollout([1] * 3)))
    tables = {DEMONSTRATIONS: sources["own"], REHEARSAL: sources["old"]}
    service = ReplayService(ReplaySettings({}, 1), 0, tables, rehearsal_share=0.3)
    _, mixed = service.serve_offline({DEMONSTRATIONS: Draw(2000)}, range(1), 1)
    assert mixed[DEMONSTRATIONS].tasks.mean() == pytest.approx(0.3, abs=0.03)
    _, apart = service.exchange(0, [], dict.fromkeys(tables, Draw(50)), 1)
    assert not apart[DEMONSTRATIONS].tasks.any() and apart[REHEARSAL].tasks.all()
