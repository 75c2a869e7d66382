import json
import logging
import math
import os
import socket
import subprocess
import sys
import time

import psutil
import pytest

from greenroom.config.wandb import WandbSettings
from greenroom.tracking import report, wandb_mirror
from greenroom.tracking.tracker import Tracker
from tests.tracking.made_up_runs import rows, start
from tests.tracking.wandb_server import WandbServer

HANGING_WANDB = """
import os, pathlib, subprocess, time
service = subprocess.Popen(["sleep", "600"], start_new_session=True)
pathlib.Path(os.environ["UPLOADED"]).write_text(f"{os.getpid()} {service.pid}\\n")
time.sleep(600)
"""
DRIVER = """
import sys, pathlib
from greenroom.tracking.tracker import Tracker, WandbSettings
(run_dir := pathlib.Path(sys.argv[1])).mkdir()
tracker = Tracker(run_dir, "abc123", {}, WandbSettings("offline"), 10, "steps")
tracker.rewind(None)
for step in range(1, 6):
    tracker.log(step, {"train/return_mean": step})
assert not {"wandb", "matplotlib", "torch"} & set(sys.modules)
input()
"""


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr(report, "write_pictures", lambda run: None)


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("greenroom"), "propagate", True)
    return lambda: [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING]


@pytest.fixture
def fake_wandb(tmp_path, monkeypatch):
    def install(source):
        (tmp_path / "wandb.py").write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        monkeypatch.setenv("UPLOADED", str(tmp_path / "uploaded"))
        return tmp_path / "uploaded"

    return install


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def holds(path, text):
    return path.exists() and text in path.read_text()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def read_back(run_dir):
    (file,) = run_dir.glob("wandb/offline-run-*/*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", file]
    records = {}
    for line in subprocess.run(command, capture_output=True, check=True).stdout.splitlines():
        record = json.loads(line)
        records.setdefault(record["type"], []).append(record[record["type"]])
    return records


def points(records, name):
    items = [record["item"] for record in records["history"]]
    return [(item["step"], item[name]) for item in items if name in item]


@pytest.mark.slow
def test_a_killed_run_leaves_no_process_and_resumes_as_one_whole_offline_run(
    tmp_path, monkeypatch, warnings
):
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    for name in ("WANDB_BASE_URL", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, address)
    run_dir = tmp_path / "é run"
    command = [sys.executable, "-c", DRIVER, run_dir]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as driver:
        wait_until(lambda: driver.poll() or (run_dir / "wandb/whereabouts.txt").exists())
        family = psutil.Process(driver.pid).children(recursive=True)
        assert len(family) == 2  # the copier and W&B's service, but no system monitor
        assert all(member.nice() > os.nice(0) or os.nice(0) == 19 for member in family)
        driver.kill()
    wait_until(lambda: all(is_gone(member.pid) for member in family))

    three_lines = sum(map(len, (run_dir / "metrics.jsonl").read_bytes().splitlines(True)[:3]))
    config = {"learner": {"lr": 0.5}, "run_dir": run_dir}
    tracker = start(run_dir, config, "offline", {"metrics.jsonl": three_lines})
    for step in range(4, 8):
        tracker.log(step, {"train/return_mean": step})
    tracker.log(2, {"eval/return_mean": 20.5, "learner/kl": math.nan})
    (run_dir / "eval.mp4").write_bytes(b"frames")
    tracker.log_video(2, run_dir / "eval.mp4")
    tracker.close({"status": "success"})

    assert warnings() == []
    assert all(
        "wandb" not in " ".join(child.cmdline()) for child in psutil.Process().children(True)
    )
    records = read_back(run_dir)
    assert records["run"][0]["run_id"] == "abc123"
    assert records["run"][0]["config"]["update"]["learner"] == {"lr": 0.5}
    assert points(records, "train/return_mean") == [(step, step) for step in range(1, 8)]
    assert points(records, "eval/return_mean") == [(2, 20.5)]
    assert any(metric.get("step_metric") == "step" for metric in records["metric"])
    assert [video.read_bytes() for video in run_dir.glob("wandb/offline*/**/*.mp4")] == [b"frames"]
    assert any(record["update"].get("status") == "success" for record in records["summary"])
    assert records["exit"][0]["exit_code"] == 0
    assert "stats" not in records
    with listener, pytest.raises(BlockingIOError):
        listener.setblocking(False)
        listener.accept()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The real client's only server."""
    with WandbServer() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
        monkeypatch.setenv("HOME", str(tmp_path))
        yield server
        server.shutdown()


def play(tracker, steps, padding=0.5):
    for step in steps:
        tracker.log(step, {"train": step, "speed": padding})


@pytest.mark.slow
def test_online_each_point_arrives_once_across_a_recovery_a_resume_and_a_move(
    tmp_path, server, monkeypatch
):
    tracker = start(tmp_path / "run", mode="online")
    play(tracker, [1, 2])
    position = tracker.position()
    play(tracker, [3, 4, 5])
    wait_until(lambda: any(holds(path, "[5,") for path in tmp_path.glob("run/wandb/outbox*")))
    tracker.rewind(position)
    tracker.log(2, {"eval": 1})
    play(tracker, [3, 4, 5, 6], padding=0.123456789)  # lines of another length
    tracker.close({"status": "stopped"})
    for project in ("greenroom", "another"):
        monkeypatch.setenv("WANDB_PROJECT", project)
        tracker = start(tmp_path / "run", mode="online", position=position)
        tracker.log(2, {"eval": 1})
        play(tracker, range(3, 9))
        tracker.close({"status": "success"})
        assert server.steps(project, "abc123", "train") == list(range(1, 9))
        assert server.steps(project, "abc123", "eval") == [2]


@pytest.mark.slow
def test_a_slow_server_is_waited_for_while_the_upload_moves(
    tmp_path, server, warnings, monkeypatch
):
    monkeypatch.setattr(wandb_mirror, "ONLINE_IDLE_SECONDS", 9)  # less than all of it takes
    server.seconds = 2
    tracker = start(tmp_path / "run", mode="online")
    play(tracker, [1, 2, 3])
    tracker.close({"status": "success"})
    assert warnings() == []
    assert server.steps("greenroom", "abc123", "train") == [1, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("status", [429, 400])
def test_points_that_were_refused_are_sent_by_the_resume(
    tmp_path, server, warnings, monkeypatch, status
):
    monkeypatch.setattr(wandb_mirror, "ONLINE_IDLE_SECONDS", 3)
    position = None
    for steps, server.refusal in (([1, 2], None), ([3, 4], status), ([5, 6], None)):
        tracker = start(tmp_path / "my run", mode="online", position=position)
        play(tracker, steps)
        position = tracker.position()
        tracker.close({"status": "stopped"})
    (warning,) = warnings()
    assert f"wandb sync '{tmp_path}/my run/wandb/run-" in warning
    assert server.steps("greenroom", "abc123", "train") == list(range(1, 7))


def test_a_failing_wandb_costs_one_warning_and_no_rows(tmp_path, fake_wandb, warnings):
    fake_wandb("raise ConnectionError('no such team')")
    tracker = start(tmp_path / "run", mode="offline")
    wait_until(lambda: tracker.log(1, {}) or warnings())
    tracker.rewind(None)
    tracker.log(2, {"a": 1})
    tracker.close({"status": "success"})
    (warning,) = warnings()
    assert "no such team" in warning
    assert rows(tmp_path / "run/metrics.jsonl") == [{"step": 2, "a": 1}]


@pytest.mark.slow
def test_a_hanging_wandb_costs_one_warning_and_is_ended(
    tmp_path, fake_wandb, warnings, monkeypatch
):
    monkeypatch.setattr(wandb_mirror, "IDLE_SECONDS", 0.1)
    pids = fake_wandb(HANGING_WANDB)
    tracker = start(tmp_path / "run", {"more than a pipe holds": "x" * 200_000}, "offline")
    wait_until(lambda: holds(pids, "\n"))
    tracker.log(1, {"a": 1})
    tracker.close({"status": "success"})
    (warning,) = warnings()
    assert "did not finish" in warning
    wait_until(lambda: all(is_gone(int(pid)) for pid in pids.read_text().split()))


@pytest.mark.slow
def test_a_hanging_wandb_does_not_outlive_a_killed_run(tmp_path, fake_wandb):
    pids = fake_wandb(HANGING_WANDB)
    command = [sys.executable, "-c", DRIVER, tmp_path / "run"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as driver:
        wait_until(lambda: driver.poll() or holds(pids, "\n"))
        driver.kill()
    wait_until(lambda: all(is_gone(int(pid)) for pid in pids.read_text().split()))


@pytest.mark.parametrize(
    ("mode", "environment", "login", "chosen"),
    [
        ("auto", {}, "", "offline"),
        ("auto", {}, "machine example.org login a password b", "offline"),
        ("auto", {}, "machine api.wandb.ai login user password made-up", "online"),
        ("auto", {}, "not a netrc file", "offline"),
        ("auto", {"WANDB_API_KEY": "made-up"}, "", "online"),
        ("auto", {"WANDB_API_KEY": "made-up", "WANDB_MODE": "offline"}, "", "offline"),
        ("auto", {"WANDB_MODE": "disabled"}, "", "disabled"),
        ("offline", {"WANDB_MODE": "online"}, "", "offline"),
    ],
)
def test_the_mode_follows_the_setting_then_the_environment_then_a_key(
    tmp_path, monkeypatch, mode, environment, login, chosen
):
    (tmp_path / ".netrc").write_text(login)
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)} | environment)
    assert WandbSettings(mode).chosen_mode() == chosen


def test_a_run_that_fails_before_it_begins_leaves_no_process_and_no_wandb_run(tmp_path, warnings):
    before = set(psutil.Process().children())
    tracker = Tracker(tmp_path, "abc123", {}, WandbSettings("offline"), 10, "steps")
    (copier,) = set(psutil.Process().children()) - before
    tracker.close({"status": "error"})
    assert not copier.is_running()
    assert not list(tmp_path.glob("wandb/offline-run-*"))
    assert warnings() == []
