"""What the release stored opens whole, and gives what it gave then.

The SO-101 twin's figures are those of the release's twin: its servos, ranges and step limit.
"""

import json
import shutil

import pytest

import greenroom
from tests.release import readings
from tests.release.internals import bus_events
from tests.release.readings import STORED, assert_holds, command, copied, released

# Another CPU rounds differently, and training carries that on.
ACTING, PLAYING, TRAINING = 1e-4, 1e-3, 2e-3


@pytest.mark.parametrize("name", released("actions"))
def test_a_policy_acts_as_it_did(name):
    assert_holds(readings.actions(STORED / name), released("actions")[name], ACTING)


@pytest.mark.parametrize("name", released("scores"))
def test_a_policy_is_scored_on_the_robot_that_it_began_with(name):
    assert_holds(readings.scores(STORED / name), released("scores")[name], PLAYING)


@pytest.mark.parametrize("name", ["ppo_reach", "sac_lift", "few_shot_with_stages"])
def test_a_stopped_run_resumes_on_the_robot_that_it_began_with(name, tmp_path):
    run_dir, wanted = copied(f"runs/{name}", tmp_path), released("endings")[name]
    assert json.loads((run_dir / "summary.json").read_text())["status"] == "stopped"
    assert_holds(readings.resumed(run_dir), wanted, TRAINING)
    if name != "few_shot_with_stages":  # and so do the checkpoints that it has written since
        assert_holds(readings.scores(run_dir), wanted["evaluation_returns"], TRAINING)


def test_a_new_run_starts_from_a_stored_policy():
    words = ["+exp=cartpole", f"init_from={STORED / 'policies/discrete'}", "total_steps=1"]
    words += ["rollout.steps=16", "eval.episodes=2", "cluster=inline"]
    summary = greenroom.train([*words, "wandb.mode=disabled", "run_dir=next"])
    # Its one round only warms the critic up.
    assert summary["eval"]["returns"] == released("scores")["policies/discrete"]


@pytest.mark.parametrize("name", released("datasets"))
def test_a_dataset_opens_whole(name):
    assert_holds(readings.dataset(STORED / name), released("datasets")[name], 1e-9)


@pytest.mark.parametrize("name", released("journals"))
def test_a_robots_episodes_open_whole(name, tmp_path):
    assert_holds(readings.journal(copied(name, tmp_path)), released("journals")[name], 1e-9)


def test_a_robots_episodes_become_the_dataset_that_attach_wrote(tmp_path):
    (journal,) = copied("journals/played", tmp_path).glob("*/collect")
    command("dataset", journal, "output=converted")
    pairs = zip(
        readings.dataset(tmp_path / "converted")["episodes"],
        released("datasets")["datasets/played"]["episodes"],
        strict=True,
    )
    for found, wanted in pairs:
        assert_holds(found, {key: wanted[key] for key in ("steps", "observations")}, 1e-9)


def test_a_bus_log_opens_whole():
    lines = (STORED / "bus.jsonl").read_text().splitlines()
    assert_holds(bus_events(STORED / "bus.jsonl"), [json.loads(line) for line in lines])


def test_the_ledger_lists_every_run_and_is_only_appended_to(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "300")
    ledger = shutil.copy(STORED / "experience.jsonl", tmp_path / "ledger.jsonl")
    before, where = ledger.read_bytes(), f"experience.path={ledger}"
    records = [json.loads(line) for line in before.splitlines()]
    runs = {record["run_id"]: record for record in records if record["record"] == "run"}
    named = {run["run_dir"].rpartition("/")[2]: run_id[:6] for run_id, run in runs.items()}

    for status in ("success", "stopped"):
        listed = command("experience", where, f"status={status}", "limit=50")
        wanted = {run_id for run_id, run in runs.items() if run["status"] == status}
        assert wanted and {run_id for run_id in runs if run_id[:6] in listed} >= wanted
    assert named["ppo_reach"] in command("experience", where, "search=Überschwingt")
    shown = command("experience", where, f"run={named['residual']}", "lesson=Keep it.")
    assert named["act"] in shown and "Keep it." in shown  # its parent
    assert ledger.read_bytes().startswith(before) and ledger.read_bytes() != before
    assert "warning" not in capsys.readouterr().err  # which a skipped line gives
