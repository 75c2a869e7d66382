import shutil
from dataclasses import replace

import msgspec
import pytest

from greenroom.experience.ledger import Ledger
from greenroom.experience.records import DatasetRef, RunRecord
from greenroom.planning.plans import make_plans
from greenroom.planning.rehearsal import with_rehearsal
from greenroom.run.rehearsal_set import leave_rehearsal_set
from greenroom.run.request import new_config
from policies.snapshot import Snapshot
from replay.journal import EpisodeJournal
from robots.spec import Feature
from tests.continual.posts import ROBOT, demonstrate


class Past:
    """A ledger of runs that each left a real dataset, and a run about to start."""

    def __init__(self, folder):
        self.folder, self.count = folder, 0
        words = [f"experience.path={folder / 'ledger'}", "continual.enabled=true"]
        self.config = new_config([*ROBOT, *words, f"run_dir={folder / 'new'}"])
        self.plans = make_plans(self.config, None)

    def add(self, name, spec=None, copy_of=None, **fields):
        path, spec, self.count = self.folder / name, spec or self.plans.spec, self.count + 1
        if copy_of:
            shutil.copytree(self.folder / copy_of, path)
        else:
            demonstrate(path, "left", seed=self.count)
        usual = {"status": "success", "robot": spec.name, "policy": self.config.policy.target}
        left = (DatasetRef(str(path), EpisodeJournal.open(path).fingerprint()),)
        record = RunRecord(
            **(usual | fields), format_version=1, run_id=name, time="", run_dir=name, host="",
            datasets_left=left, spec=msgspec.Raw(msgspec.json.encode(spec.to_json())),
        )  # fmt: skip
        Ledger(self.config.experience.path).append(record)

    def chosen(self, parent=None, own=(), **settings):
        data = replace(self.config.data, paths=tuple(str(self.folder / name) for name in own))
        continual = replace(self.config.continual, **settings)
        config = replace(self.config, data=data, continual=continual)
        config, _ = with_rehearsal(config, make_plans(config, None), None, parent)
        return [dataset.run for dataset in config.continual.datasets]


@pytest.fixture
def past(tmp_path):
    return Past(tmp_path)


def test_ancestors_come_first_then_the_newest_of_the_runs_that_fit(past):
    past.add("grandparent")
    past.add("old")
    past.add("parent", parent="grandparent")
    past.add("new")
    past.add("copy", copy_of="parent")
    past.add("current")
    past.add("failed", status="failed")
    past.add("other_policy", policy="elsewhere.Policy")
    past.add("other_robot", robot="another")
    past.add("other_joints", spec=replace(past.plans.spec, action=Feature((2,))))
    assert past.chosen("parent", own=["current"]) == ["parent", "grandparent", "new", "old"]
    assert past.chosen("parent", max_datasets=3) == ["parent", "grandparent", "current"]


def test_moved_data_is_named_and_does_not_use_up_the_cap(past, said):
    past.add("kept")
    past.add("moved")
    (past.folder / "moved").rename(past.folder / "elsewhere")
    assert past.chosen(max_datasets=1) == ["kept"]
    assert f"{past.folder / 'moved'}, from moved, is left out" in said.text
    assert "Without init_from there is nothing to forget" in said.text


def test_an_ordinary_run_with_no_successes_plays_no_rehearsal_episodes(past):
    config = replace(past.config, continual=replace(past.config.continual, enabled=False))
    unplayable = Snapshot(0, {}, past.plans.spec, config.policy, ())
    assert leave_rehearsal_set(config, past.plans, unplayable, succeeded=False) == []
