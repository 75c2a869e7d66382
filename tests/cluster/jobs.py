"""One short run, on a batched MuJoCo task or a plain Gymnasium one, to do harm to."""

from contextlib import suppress

import psutil

from tests.running import QUIET, metrics, summary, wait_for

ROUND = 12 * 8
ROUNDS = 120


class Job:
    def __init__(self, task, folder, module="tests.cluster.paced"):
        self.task, self.folder = task, folder
        self.run_dir, self.control = folder / "run", folder / "control"
        self.control.mkdir(parents=True)
        self.words = [
            *QUIET,
            f"run_dir={self.run_dir}",
            f"robot._target_={module}.{task}",
            f"robot.control={self.control}",
            "rollout={envs: 12, shard_size: 3, steps: 8}",
            "learner={epochs: 2, minibatch_size: 48}",
            f"total_steps={ROUND * ROUNDS}",
            f"checkpoint.every={ROUND * 3}",
            f"eval={{every: {ROUND * 20}, episodes: 4, block_size: 2}}",
            "faults.silent_seconds=4",
        ]

    def set(self, name, on=True):
        (self.control / name).touch() if on else (self.control / name).unlink()

    def pids(self, role):
        """Of the living processes that have stepped a robot in that role."""
        named = [int(path.name.split()[1]) for path in self.control.glob(f"{role} *")]
        return sorted(pid for pid in named if alive(pid))

    def rounds(self):
        return len(metrics(self.run_dir, "lag/max"))

    def go_on(self, process, rounds=3):
        wanted = self.rounds() + rounds
        wait_for(lambda: self.rounds() >= wanted, process)

    def outcome(self):
        """All that the promise covers: the weights, the final score, every episode and update."""
        result = summary(self.run_dir)
        updates = [(row["step"], row["learner/kl"]) for row in metrics(self.run_dir, "learner/kl")]
        scored = [row["step"] for row in metrics(self.run_dir, "eval/return_mean")]
        assert scored == sorted(set(scored))
        episodes = (self.run_dir / "episodes.jsonl").read_text()
        return result["weights_sha256"], result["eval"]["returns"], updates, episodes


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def worker(process, title):
    """The Ray actor of that class under `process`, if there is one."""
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            if "".join(child.cmdline()).startswith(f"ray::{title}"):
                return child
    return None


def said(process, text):
    return process.log.read_text().count(text)
