"""`attach role=record` as its own process, with the calls that macOS lacks taken away."""

import subprocess
from contextlib import contextmanager

import pytest

from replay.datasets.reader import open_dataset
from tests.hardware.arms import wait_until
from tests.portability.test_macos import LIKE_MACOS, ROOT

pytestmark = pytest.mark.slow

TASK = "Put Zoë's cube in the bin, slowly"


@contextmanager
def recording(arm, folder, *words):
    words = [
        *("attach", "robot=so101", *arm.overrides[1:], "role=record", "teleop.type=stick", *words),
        "robot.cameras.top={type:counting,width:32,height:24,fps:30}",
        *("robot.time_limit=null", "robot.reset_seconds=0", "robot.safety.bus_timeout=5"),
        *(f"task={TASK}", f"episodes_dir={folder / 'episodes'}", f"output={folder / 'demos'}"),
    ]
    log = folder / "attach.log"
    with (
        log.open("w") as file,
        subprocess.Popen(
            [*LIKE_MACOS, *words], cwd=ROOT, stdin=subprocess.PIPE, stderr=file, bufsize=0
        ) as process,
    ):

        def says(text):
            wait_until(lambda: text in log.read_text() or process.poll() is not None)
            assert text in log.read_text()

        try:
            yield process, says
        finally:
            process.kill()


def test_what_a_killed_recording_finished_is_brought_in_by_the_same_command(arm, tmp_path):
    with recording(arm, tmp_path) as (process, says):
        says("A person is driving: episode 1")
        process.stdin.write(b"\x1b[C")
        says("Episode 000000 (record)")
        says("episode 2")
        wait_until(lambda: list(tmp_path.glob("episodes/*/.*.mp4")))
    assert not (tmp_path / "demos").exists()

    with recording(arm, tmp_path) as (process, says):
        says("episode 1")
        assert open_dataset(tmp_path / "demos").episode_count == 1
        process.stdin.write(b"\x1b")
        says("The guard changed")
        assert process.wait() == 0

    dataset = open_dataset(tmp_path / "demos")
    assert [episode.task.id for episode in dataset.episodes()] == [TASK] * 2
    assert dataset.spec.action.units == ("deg",) * 5 + ("percent",)
    assert list(dataset.spec.observations) == ["observation.state", "observation.images.top"]
    assert "next." not in (tmp_path / "demos/meta/info.json").read_text()
    assert {path.name for path in tmp_path.glob("episodes/**/*.*")} == {"journal.json"}
