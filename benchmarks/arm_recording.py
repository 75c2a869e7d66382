"""What recording from two 640x480 cameras costs in memory, disk and late steps.

usage: python -m benchmarks.arm_recording [EPISODES [SECONDS]]

`attach robot=so101 role=record` drives a virtual arm from a virtual leader that keeps moving, both
through LeRobot's drivers, for 10 episodes of 30 s. Memory is the resident size of all of attach's
processes. Disk is every file of `episodes_dir` and `output`, each name counted in full even where
two share their blocks. A bare 30 Hz loop runs beside it. At the end LeRobot opens the dataset.
"""

import math
import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.bare_loop import BareLoop
from benchmarks.launching import OFFLINE, Launch
from benchmarks.virtual_arms import RunningArm, running_arm

CAMERAS = ("front", "wrist")
LEADER_POSE = (0, -30, 30, 20, 0, 2)


def main(episodes: int = 10, seconds: int = 30) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_arm(Path(scratch, "arm")) as arm,
        running_arm(Path(scratch, "leader")) as leader,
    ):
        folder = Path(scratch)
        leader.pose(LEADER_POSE)
        words = [*_words(folder, arm, leader, seconds), f"episodes={episodes}"]
        program = [__spec__.name, "attach", *words]
        with Launch(folder / "attach", program=program) as attach:
            attach.until(lambda: "episode 1" in attach.log.read_text())
            memory = disk = 0
            psutil.cpu_percent()
            with BareLoop() as bare:
                while attach.process.poll() is None:
                    leader.cause(f"move shoulder_pan {30 * math.sin(time.monotonic())}")
                    with suppress(psutil.Error):
                        memory = max(memory, sum(p.memory_info().rss for p in attach.processes()))
                    disk = max(disk, _bytes_in(folder / "episodes", folder / "demos"))
                    time.sleep(0.1)
            said, busy = attach.log.read_text(), psutil.cpu_percent()
        if attach.process.returncode:
            sys.exit(said)
        size, left = _bytes_in(folder / "demos"), _bytes_in(folder / "episodes")
        print(f"{psutil.cpu_count()} cores, {busy:.0f}% busy; {said.count('Frozen')} freezes")
        print(f"memory: {memory / 1e9:.2f} GB at the peak")
        print(f"disk: a dataset of {size / 1e6:.0f} MB; {max(disk, size + left) / size:.2f} times")
        print(f"      that at the peak, and {(size + left) / size:.2f} at the end")
        ((late, periods),) = re.findall(r"([\d.]+)% of (\d+) steps were late", said)
        print(f"late steps: {late}% of {periods}; a bare loop beside it: {bare.late_share:.1%}")
        print(f"LeRobot opens {_as_lerobot_sees(folder)}")


def _words(folder: Path, arm: RunningArm, leader: RunningArm, seconds: int) -> list[str]:
    cameras = [
        f"robot.cameras.{name}={{type:scene,width:640,height:480,fps:30,seed:{seed}}}"
        for seed, name in enumerate(CAMERAS)
    ]
    return [
        *("robot=so101", *arm.words("robot"), *cameras, f"robot.time_limit={30 * seconds}"),
        *("teleop=so101_leader", *leader.words("teleop")),
        *("role=record", "task=Sweep the table", "robot.reset_seconds=1"),
        *(f"episodes_dir={folder / 'episodes'}", f"output={folder / 'demos'}"),
    ]  # fmt: skip


def _bytes_in(*folders: Path) -> int:
    total = 0
    for parent, _, names in (level for folder in folders for level in folder.walk()):
        for name in names:
            with suppress(FileNotFoundError):
                total += (parent / name).stat().st_size
    return total


def _as_lerobot_sees(folder: Path) -> str:
    os.environ.update(OFFLINE, HF_DATASETS_CACHE=str(folder / "cache"))
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/demos", root=folder / "demos", video_backend="pyav")
    ends = [dataset[episode["dataset_to_index"] - 1] for episode in dataset.meta.episodes]
    shapes = {tuple(end[key].shape) for end in ends for key in dataset.meta.video_keys}
    return f"{dataset.num_episodes} episodes, {len(dataset)} frames, pictures of {shapes}"


if __name__ == "__main__" and sys.argv[1:2] == ["attach"]:
    import benchmarks.scene_camera  # noqa: F401
    from greenroom import cli

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # nobody answers a freeze, so it ends the run
    cli.main()
elif __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
