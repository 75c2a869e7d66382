import errno
import math
import os
import pty
import re
import resource
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenroom.tracking import progress
from greenroom.tracking.logs import Log
from greenroom.tracking.saved_run import SavedRun, read_metrics
from replay.rollout import Outcome
from tests.tracking.made_up_runs import rows, start


def test_numpy_and_non_finite_values_make_valid_json(tmp_path):
    values = {"a": np.float32(0.5), "b": math.nan, "c": -np.inf, "d": 3}
    start(tmp_path).log(np.int64(7), values)
    assert rows(tmp_path / "metrics.jsonl") == [{"step": 7, "a": 0.5, "b": None, "c": None, "d": 3}]


def test_a_resumed_run_has_the_logs_of_one_never_interrupted(tmp_path):
    def play(tracker, steps):
        for step in steps:
            tracker.log(step, {"train/return_mean": step / 2})
            tracker.log_episodes(step, [Outcome(step / 2, 5, np.True_, "é")])

    play(start(tmp_path / "whole"), range(1, 10))
    killed = start(tmp_path / "resumed")
    play(killed, range(1, 5))
    position = killed.position()
    play(killed, range(5, 8))
    with (tmp_path / "resumed/metrics.jsonl").open("a") as file:
        file.write('{"step":8,"tra')
    play(start(tmp_path / "resumed", position=position), range(5, 10))

    for name in ("metrics.jsonl", "episodes.jsonl"):
        assert rows(tmp_path / "resumed" / name) == rows(tmp_path / "whole" / name)
    first = {"step": 1, "return": 0.5, "length": 5, "success": True, "task": "é"}
    assert rows(tmp_path / "whole/episodes.jsonl")[0] == first


@given(st.lists(st.integers(0, 100_000), max_size=4), st.integers(0, 500_000), st.booleans())
def test_a_cut_keeps_exactly_the_whole_lines_before_it(tmp_path_factory, lengths, size, torn):
    path = tmp_path_factory.mktemp("cut") / "log"
    content = b"".join(b"x" * length + b"\n" for length in lengths) + b"torn" * torn
    path.write_bytes(content)
    log = Log(path)
    log.cut(size)
    log.append(b"new\n")
    log.close()
    assert path.read_bytes() == content[: content[:size].rfind(b"\n") + 1] + b"new\n"


def test_early_stopping_keeps_the_late_evaluation_that_met_the_target(tmp_path):
    tracker = start(tmp_path)
    for step, name in [(9, "train"), (20, "train"), (100, "train"), (20, "eval"), (110, "train")]:
        tracker.log(step, {name: 1})
        tracker.log_episodes(step, [Outcome(1, 1, None, name)])
    tracker.discard_after(20)
    assert rows(tmp_path / "metrics.jsonl") == [
        {"step": 9, "train": 1},
        {"step": 20, "train": 1},
        {"step": 20, "eval": 1},
    ]
    assert [row["step"] for row in rows(tmp_path / "episodes.jsonl")] == [9, 20, 20]


def test_a_failed_write_raises_names_the_file_and_leaves_no_half_line(tmp_path):
    log = Log(tmp_path / "metrics.jsonl")
    log.append(b'{"step":1}\n')
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (15, limits[1]))
    try:
        with pytest.raises(OSError, match=r"metrics\.jsonl") as raised:
            log.append(b'{"step":2}\n')
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert rows(log.path) == [{"step": 1}]


@given(st.lists(st.floats(), max_size=20))
def test_every_finite_return_is_read_back_exactly(tmp_path_factory, returns):
    folder = tmp_path_factory.mktemp("episodes")
    start(folder).log_episodes(3, [Outcome(value, 1, None, '"return":1,') for value in returns])
    assert SavedRun.load(folder).episodes().values.tolist() == list(filter(math.isfinite, returns))


def test_thinning_a_long_run_keeps_its_ends_its_evaluations_and_each_kind_of_row(tmp_path):
    tracker = start(tmp_path)
    for step in range(1, 7001):
        tracker.log(step, {"learner/loss": math.nan if step == 4322 else 1.0})
        tracker.log(step, {"robot/late_step_share": 0.0})
        if step % 1000 == 0:
            tracker.log(step - 1, {"eval/return_mean": 2.0})
    metrics = read_metrics(tmp_path)
    loss = metrics["learner/loss"]
    assert (loss.steps[0], loss.steps[-1]) == (1, 7000)
    assert loss.steps[np.isnan(loss.values)].tolist() == [4322]
    assert 1000 < len(metrics["robot/late_step_share"].steps) < 4000
    assert metrics["eval/return_mean"].steps.tolist() == list(range(999, 7000, 1000))


def test_plain_progress_gives_return_rate_and_time_left_every_few_seconds(monkeypatch, capsys):
    display = progress.Progress(10_000, "steps")
    for second in range(7):
        with monkeypatch.context() as patch:
            patch.setattr(progress.time, "monotonic", lambda second=second: second)
            display.update(100 * (second + 1), {"train/recent_return": second})
    assert capsys.readouterr().out.splitlines() == [
        "  1% 100/10,000 steps | return 0",
        "  6% 600/10,000 steps | return 5 | 100 steps/s | 0:01:34 left",
    ]


def test_progress_on_a_terminal_is_redrawn_in_place():
    script = """
from greenroom.tracking.progress import Progress
display = Progress(200, "steps")
display.update(100, {"train/recent_return": 0.5})
display.update(200, {"train/recent_return": 1.5})
display.update(100, {"eval/success_rate": 0.75})
display.close()
"""
    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", script], stdout=terminal, env={"TERM": "xterm"}, check=True
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while more := os.read(screen, 1 << 16):
            shown += more
    os.close(screen)
    *earlier, last = shown.decode().split("\x1b[2K")  # erases a line
    assert "100/200 steps" in "".join(earlier)
    assert re.search(r"200/200 steps.*return 1\.5.*success 75%", last, re.DOTALL)
