"""Steps that a person chose join the demonstrations."""

from dataclasses import replace

import numpy as np
import pytest

from greenroom.run.request import new_config
from replay.queue import RolloutRef
from replay.service import ReplayService
from replay.step_columns import steps_of
from replay.step_table import StepTable
from replay.table import Draw, TableSettings
from tests.rollouts import numbered_rollout

CONFIG = new_config(["+exp=pendulum_sac", "replay.tables.transitions.min_steps=0"])
DRAWS = dict.fromkeys(["transitions", "demonstrations"], Draw(128, transitions=True))


def serve(service, index, by_person):
    rollout = numbered_rollout(20 * index, 20)
    rollout = replace(rollout, interventions=np.isin(rollout.rewards, by_person))
    serving, served = service.exchange(index, [RolloutRef.of(rollout)], DRAWS, 1000)
    assert serving.updates == 20  # one for each step, whoever chose it
    return served


def recorded(steps):
    table = StepTable("recorded", TableSettings("uniform", 10_000))
    table.insert(steps_of(numbered_rollout(1000, steps)))
    return {"demonstrations": table}


def test_with_no_data_the_demonstrations_are_the_interventions_so_far():
    service = ReplayService(CONFIG.replay, 0)
    assert serve(service, 0, []).keys() == {"transitions"}
    served = serve(service, 1, [22, 23, 30])
    assert set(served["demonstrations"].rewards) == {22, 23, 30}
    assert set(served["transitions"].rewards) == set(range(40))


def test_an_intervention_is_as_likely_as_any_recorded_step_in_every_update():
    shown = serve(ReplayService(CONFIG.replay, 0, recorded(12)), 0, [3, 4, 5, 6])["demonstrations"]
    by_person = (shown.rewards < 1000).reshape(20, 128)
    assert by_person.mean() == pytest.approx(4 / 16, abs=0.03)
    assert by_person.any(1).all() and not by_person.all(1).any()
    assert (shown.actions[:, 0, 0] == -shown.rewards).all()  # each row is still one step


def test_interventions_survive_a_resume():
    service = ReplayService(CONFIG.replay, 0, recorded(12))
    serve(service, 0, [3, 4])
    resumed = ReplayService(CONFIG.replay, 0, recorded(12), service.state())
    wanted, found = (serve(each, 1, [25])["demonstrations"] for each in (service, resumed))
    assert {3, 4, 25} < set(found.rewards) and (found.rewards == wanted.rewards).all()
