import io
import logging
import math
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image, ImageColor

from greenroom.cli import run as command
from greenroom.tracking.charts import EVALUATION, TRAINING, mean_line, overview
from greenroom.tracking.comparison import group_seeds
from greenroom.tracking.picture import draw
from greenroom.tracking.saved_run import SavedRun
from replay.rollout import Outcome
from tests.tracking.made_up_runs import start, write_run

HOSTILE = '<script>alert("é")</script> $\\broken{$ & {{ 7 * 7 }}'


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data.strip())


def columns_with(colour, png):
    """Where a colour shows in a picture, as shares of its width."""
    pixels = np.asarray(Image.open(png).convert("RGB"))
    shown = (pixels == ImageColor.getrgb(colour)).all(axis=2).any(axis=0)
    return np.flatnonzero(shown) / len(shown)


def test_a_run_leaves_curves_and_a_self_contained_page_in_which_text_stays_text(tmp_path):
    tracker = start(tmp_path, {"experiment": HOSTILE, "robot": {"id": HOSTILE}})
    for step in range(10, 1001, 10):
        tracker.log_episodes(step, [Outcome(step, 10, None, HOSTILE)])
        tracker.log(step, {"train/return_mean": step, "learner/kl": math.nan})
    for step in (10, 500):
        tracker.log(step, {"eval/return_mean": step + 50, f"eval/tasks/{HOSTILE}/return_mean": 1})
    (tmp_path / "eval.mp4").write_bytes(b"frames")
    tracker.log_video(500, tmp_path / "eval.mp4")
    final = {"return_mean": 252.5, "tasks": {HOSTILE: {"return_mean": 252.5}}}
    tracker.close({"status": "error", "error": HOSTILE, "eval": final})

    page = Parsed(tmp_path / "report.html")
    assert "script" not in page.tags
    assert page.text.count(HOSTILE) == 5  # the heading, the error, the task and two settings
    assert "252.5" in page.text
    assert [link.partition(";")[0] for link in page.links] == ["data:image/png", "data:video/mp4"]
    training = columns_with(TRAINING, tmp_path / "curves.png")
    assert training.min() < 0.1 and training.max() > 0.9
    assert len(columns_with(EVALUATION, tmp_path / "curves.png")) > 400


def test_a_run_that_logged_nothing_still_leaves_its_error_in_a_report(tmp_path):
    start(tmp_path).close({"status": "error", "error": "The arm is unplugged.", "eval": None})
    assert "The arm is unplugged." in Parsed(tmp_path / "report.html").text
    assert Image.open(tmp_path / "curves.png").width > 1000


def test_close_warns_rather_than_raises(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("greenroom"), "propagate", True)
    (tmp_path / "curves.png").mkdir()
    start(tmp_path).close({"status": "success"})
    assert "could not be written" in caplog.text


def test_an_offline_run_is_pictured_by_its_losses(tmp_path):
    tracker = start(tmp_path, unit="updates")
    for step in range(1, 100):
        tracker.log(step, {"learner/loss": 1 / step, "learner/validation_loss": 2 / step})
    (chart,) = overview(SavedRun.load(tmp_path))
    assert [line.label for line in chart.lines] == ["training", "validation"]
    assert chart.logarithmic


def test_a_lone_bad_episode_shows_among_very_many(tmp_path):
    lines = [
        f'{{"step":{i},"return":{-99 if i == 20_001 else i % 7},"length":1}}\n'
        for i in range(40_000)
    ]
    (tmp_path / "episodes.jsonl").write_text("".join(lines))
    png = draw(overview(SavedRun.load(tmp_path)), "", "", "steps")
    pixels = np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)
    height, width, _ = pixels.shape
    lower_middle = pixels[height * 3 // 4 :, width // 3 : width * 2 // 3]
    assert (lower_middle[..., 1] - lower_middle[..., 0] > 12).any()  # greener than any grey


def test_seeds_of_one_config_are_a_mean_and_a_range_over_the_steps_each_reached(tmp_path):
    def saved(name, lr, seed, returns):
        config = {"seed": seed, "run_dir": name, "learner": {"lr": lr, "epochs": 5}}
        return SavedRun.load(write_run(tmp_path / name, config, returns))

    slow, fast = group_seeds(
        [saved("a", 0.1, 1, [1, 2, 9]), saved("b", 0.2, 1, [0]), saved("c", 0.1, 2, [3, 6])]
    )
    assert (slow.label, fast.label) == ("learner.lr=0.1", "learner.lr=0.2")
    (line,) = mean_line(slow.runs, "eval/return_mean", "", "")
    assert line.series.values.tolist() == [2, 4, 9]
    assert [edge.tolist() for edge in line.band] == [[1, 2, 9], [3, 6, 9]]


def test_report_compares_a_sweep_and_a_listed_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, final in enumerate([10, 20, 30]):
        write_run(tmp_path / f"sweep/seed={seed}", {"experiment": "a", "seed": seed}, [0, final])
    write_run(tmp_path / "my é run", {"experiment": HOSTILE}, [5])
    assert command(["report", "sweep", "sweep/seed=1", "runs=[my é run]", "output=o/c.html"]) == 0
    page = Parsed(tmp_path / "o/c.html")
    assert {"4 runs compared", "20 ± 10", HOSTILE} <= set(page.text)
    assert "script" not in page.tags


def test_report_draws_the_pictures_of_a_killed_run(tmp_path):
    folder = write_run(tmp_path / "killed", {"seed": 1}, [1, 2], status="running", eval=None)
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"step":300,"eval/ret')
    (folder / "episodes.jsonl").write_text('{"step":100,"return":1.5}\n{"step":300,"ret')
    assert SavedRun.load(folder).episodes().values.tolist() == [1.5]
    assert command(["report", f"runs={folder}"]) == 0
    assert {"unfinished", "at 200 steps"} <= set(Parsed(folder / "report.html").text)
    assert len(columns_with(EVALUATION, folder / "curves.png")) > 400


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name the runs"),
        (["reech"], "Did you mean reach?"),
        (["empty"], "is not a run"),
        (["reach", "outptu=a.html"], "Did you mean output?"),
        (["newer"], "Upgrade Greenroom"),
    ],
)
def test_report_refuses_bad_input(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "reach", {}, [1])
    write_run(tmp_path / "newer", {}, [1], format_version=2)
    (tmp_path / "empty").mkdir()
    assert command(["report", *arguments]) == 2
    assert message in capsys.readouterr().err
