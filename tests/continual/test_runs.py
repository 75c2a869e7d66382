import json
import shutil

import numpy as np
import pytest

import greenroom
from greenroom import cli
from greenroom.experience.ledger import Ledger
from greenroom.tracking.report import forgetting_table
from greenroom.tracking.saved_run import SavedRun
from replay.datasets.reader import open_dataset
from robots.errors import InputError
from robots.task import Task
from tests.continual.posts import PPO, cloned, config_of, run, successes, task_words
from tests.running import metrics


@pytest.fixture
def lab(tmp_path, first):
    """A folder whose ledger has the first run and no other."""
    shutil.copy(first.with_name("ledger.jsonl"), tmp_path)
    return tmp_path


def test_a_run_is_in_the_ledger_from_submission_to_its_end(first):
    ledger, summary = first.with_name("ledger.jsonl"), SavedRun.load(first).summary
    statuses = [json.loads(line)["status"] for line in ledger.read_text().splitlines()]
    assert statuses == ["submitted", "success"]
    (record,) = Ledger(ledger).read().ended()
    assert (record.run_id, record.checkpoint) == (summary["run_id"], summary["checkpoint"])
    assert (record.algorithm, record.tasks, record.steps) == ("learner.bc.BC", ("left",), 150)
    assert record.datasets[0].fingerprint == open_dataset(first.with_name("first_data")).fingerprint
    assert record.task_scores["left"].success_rate == 1
    assert record.settings["learner.lr"] == 0.02
    assert "observation.task" in record.robot_spec().observations


@pytest.mark.slow
def test_without_rehearsal_the_first_task_is_lost_and_the_report_says_so(lab, first):
    rates = successes(cloned(lab / "second", "right", f"init_from={first}"))
    assert rates["right"] == 1 and rates["left"] <= 0.7
    lost = f"{100 - 100 * rates['left']:.0f} points"
    table = forgetting_table(SavedRun.load(lab / "second"))
    assert table.header[2:4] == ("after first (left)", "after this run (right)")
    assert table.rows[0] == ("left", "success", "100%", f"{rates['left']:.0%}", lost)
    assert lost in (lab / "second/report.html").read_text()


@pytest.mark.slow
def test_with_rehearsal_both_tasks_are_held_wherever_the_policy_goes(lab, first, said, capsys):
    second = lab / "second"
    summary = cloned(second, "right", f"init_from={first}", "continual.enabled=true")
    assert successes(summary) == {"right": 1, "left": 1}
    (chosen,) = config_of(second)["continual"]["datasets"]
    assert chosen["path"] == str(first.with_name("first_data")) and chosen["path"] in said.text
    assert Ledger(lab / "ledger.jsonl").read().ended()[0].rehearsed[0].path == chosen["path"]

    policy, origin = greenroom.load_policy(second), np.zeros(1)
    assert policy.act(origin, task="left") == pytest.approx([-0.5], abs=0.15)
    assert policy.act(origin, task=Task("right")) == pytest.approx([0.5], abs=0.15)
    with pytest.raises(InputError, match="Give task=ID"):
        policy.act(origin)
    with pytest.raises(InputError, match="Did you mean left"):
        policy.act(origin, task="lef")

    capsys.readouterr()
    assert cli.run(["eval", f"checkpoint={second}"]) == 0
    assert json.loads(capsys.readouterr().out)["tasks"] == summary["eval"]["tasks"]
    words = [f"checkpoint={second}", *task_words("left", "right"), "cluster=inline", "episodes=2"]
    assert cli.run(["record", *words, f"output={lab / 'recorded'}"]) == 0
    recorded = list(open_dataset(lab / "recorded").episodes())
    assert [(e.task.id, e.success) for e in recorded] == [("left", True), ("right", True)] * 2


@pytest.mark.slow
def test_ppo_rehearses_at_a_constant_weight_and_a_rerun_repeats_the_choice(lab, first):
    words = [*PPO, *task_words("right"), f"init_from={first}", "learner.critic_warmup_rounds=0"]
    words += ["continual.enabled=true", "continual.share=0.75", "learner.rehearsal_weight=2"]
    summary = run(lab / "second", *words)
    rows = metrics(lab / "second", "learner/lr")
    assert [row["learner/rehearsal_weight"] for row in rows] == [6, 6]
    assert config_of(lab / "second")["data"]["paths"] == []  # the old task's are not its own
    (lab / "ledger.jsonl").unlink()
    again = run(lab / "again", f"+exp={lab / 'second/config.yaml'}")
    assert again["weights_sha256"] == summary["weights_sha256"]


@pytest.mark.slow
def test_an_rl_run_leaves_its_successes_which_are_left_out_once_they_change(lab, first, said):
    kept = run(lab / "rl", *PPO, *task_words("left"), f"init_from={first}", "continual.episodes=5")
    (left,) = kept["datasets"]
    data = open_dataset(left["path"])
    assert [(e.task.id, e.success, len(e)) for e in data.episodes()] == [("left", True, 2)] * 5
    assert data.fingerprint == left["fingerprint"]

    words = [*PPO, *task_words("right"), f"init_from={lab / 'rl'}", "continual.enabled=true"]
    run(lab / "next", *words)
    paths = [left["path"], str(first.with_name("first_data"))]
    assert [data["path"] for data in config_of(lab / "next")["continual"]["datasets"]] == paths
    next(data.path.glob("*.safetensors")).unlink()
    greenroom.train([f"resume={lab / 'next'}", "total_steps=192"])
    assert f"{left['path']}, from rl, is left out" in said.text and "has changed" in said.text
    assert [data["path"] for data in config_of(lab / "next")["continual"]["datasets"]] == paths[1:]
