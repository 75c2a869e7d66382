import json
import logging

import pytest

from greenroom.experience.ledger import Ledger
from greenroom.experience.recorder import RunRecorder
from robots.spec import STATE, Feature, RobotSpec

DEFAULTS = {
    "experiment": "reach",
    "seed": 0,
    "run_dir": None,
    "policy": {"_target_": "policies.Mlp"},
    "learner": {"_target_": "learner.PPO", "lr": 0.001},
    "tasks": {"train": [{"id": "first", "params": {}}], "test": []},
}


class Lab:
    """Runs that share one ledger, each with a folder as a real run leaves it."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "experience.jsonl"

    def spec(self, robot="arm"):
        return RobotSpec(robot, {STATE: Feature((2,), names=("a", "b"))}, Feature((2,)), 30)

    def submit(self, name, robot="arm", lr=0.001, datasets=(), parent=None, metrics=()):
        run_dir = self.folder / name
        run_dir.mkdir(exist_ok=True)
        (run_dir / ".lock").touch()
        (run_dir / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in metrics))
        (run_dir / "summary.json").write_text(json.dumps({"run_id": name, "status": "running"}))
        config = DEFAULTS | {"run_dir": run_dir, "learner": DEFAULTS["learner"] | {"lr": lr}}
        spec = self.spec(robot)
        recorder = RunRecorder(self.path, run_dir, name, config, DEFAULTS, spec, datasets, parent)
        recorder.submitted()
        return recorder

    def finish(self, name, status="success", score=1.0, error=None, **setup):
        summary = {"status": status, "steps": 100, "error": error, "eval": {"return_mean": score}}
        self.submit(name, **setup).ended(summary)

    def history(self):
        return Ledger(self.path).read()

    def lines(self):
        records = map(json.loads, self.path.read_text().splitlines())
        return [(record["run_id"], record.get("status")) for record in records]


@pytest.fixture
def lab(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("greenroom"), "propagate", True)
    caplog.set_level(logging.INFO, "greenroom")
    return Lab(tmp_path)
