"""The rehearsal set of a run that has no simulator."""

from types import SimpleNamespace

import numpy as np

from actors.robot.uploads import EpisodeStore, Upload
from greenroom.run.rehearsal_set import leave_rehearsal_set
from greenroom.run.request import new_config
from replay.episode import Episode
from replay.journal import EpisodeJournal
from robots.recipe import Recipe
from tests.snapshots import untrained_snapshot


def test_a_success_that_a_person_helped_with_is_not_the_policys(tmp_path):
    policy = untrained_snapshot(Recipe("robots.so101.reach.Reach"))
    seen = {key: np.zeros((2, *f.shape), f.dtype) for key, f in policy.spec.observations.items()}
    store = EpisodeStore(tmp_path / "robot_episodes", policy.spec)
    for name, by_person in (("alone", [False, False]), ("helped", [False, True])):
        steps = {"rewards": np.ones(2, np.float32), "interventions": np.array(by_person)}
        episode = Episode(name, seen, np.zeros((2, 6), np.float32), success=True, **steps)
        store.add(Upload("collect", episode))

    config = new_config(["+exp=so101_reach", f"run_dir={tmp_path}"])
    plans = SimpleNamespace(shards=None, spec=policy.spec)
    (left,) = leave_rehearsal_set(config, plans, policy, succeeded=True)
    (kept,) = EpisodeJournal.open(tmp_path / left["path"]).episodes()
    assert not kept.interventions.any()
