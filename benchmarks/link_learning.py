"""Do Greenroom and three other trainers learn through the link?

    python -m benchmarks.link_size /tmp/client
    python -m benchmarks.link_learning /tmp/client/bin/python [RUN ...]

RUN is a seed for `+exp=link_pendulum`, or an example: sb3, rllib or plain. The default is seeds 0
to 2 and every example. Trainers run in a new network namespace. Greenroom's client runs in a
second one, joined to it by a veth pair, and needs the key. Linux only.
"""

import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples" / "link"
NEAR, FAR, PORT = "10.77.0.1", "10.77.0.2", 8000
ISOLATED = "LINK_LEARNING_IS_ISOLATED"
UNWATCHED = ("experience.path=null", "wandb.mode=disabled", "eval.every=null")


@contextmanager
def running(command: Sequence[str]) -> Iterator[subprocess.Popen[str]]:
    """Away from the checkout, so that a client can import only what it has installed."""
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd="/", text=True, **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def far_namespace() -> Iterator[list[str]]:
    """The words that run a command at the other end of a veth pair."""
    with running(["unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity"]) as holder:
        assert holder.stdout and holder.stdout.readline()
        there = f"nsenter --target {holder.pid} --net"
        for command in (
            "ip link set lo up",
            f"ip link add near type veth peer name far netns {holder.pid}",
            f"ip address add {NEAR}/24 dev near",
            "ip link set near up",
            f"{there} ip address add {FAR}/24 dev far",
            f"{there} ip link set far up",
        ):
            subprocess.run(command.split(), check=True)
        yield there.split()


def train(trainer: Sequence[str], clients: Sequence[Sequence[str]]) -> float:
    """Seconds from launch to the end. Every client must hear of that end and exit with 0."""
    with ExitStack() as stack:
        started, start = [stack.enter_context(running(c)) for c in clients], time.monotonic()
        done = subprocess.run([sys.executable, *trainer], capture_output=True, text=True)
        if done.returncode or any(client.wait(30) for client in started):
            output = done.stdout + done.stderr
            sys.exit(f"{' '.join(trainer)} or a client failed ({done.returncode}):\n{output}")
        return time.monotonic() - start


def greenroom(seed: str, client: Sequence[str], folder: Path) -> str:
    overrides = [f"seed={seed}", f"run_dir={folder}", f"link.host={NEAR}", f"link.port={PORT}"]
    seconds = train(
        ["-m", "launch", "+exp=link_pendulum", *UNWATCHED, *overrides],
        [[*client, "Pendulum-v1", f"{NEAR}:{PORT}", "--envs", "16", "--seed", f"{seed}000"]],
    )
    summary = json.loads((folder / "summary.json").read_text())
    return (
        f"Greenroom, seed {seed}: Pendulum {summary['eval']['return_mean']:.0f} (mark: -250) after "
        f"{summary['steps']:,} steps, {summary['steps_per_second']:,.0f} steps/s, {seconds:.0f} s"
    )


def example(name: str, client: Sequence[str], log: Path) -> str:
    connections, envs = (4, 1) if name == "rllib" else (1, 8)
    serve = [*client, "CartPole-v1", f"127.0.0.1:{PORT}", "--envs", str(envs), "--seed"]
    seconds = train(
        [str(EXAMPLES / f"{name}_ppo.py"), "--port", str(PORT), "--log", str(log)],
        [[*serve, str(seed)] for seed in range(connections)],
    )
    episodes = [json.loads(line) for line in log.read_text().splitlines()]
    first, last = (
        statistics.mean(episode["return"] for episode in some)
        for some in (episodes[:20], episodes[-20:])
    )
    return (
        f"{name}: CartPole {first:.0f} over its first 20 episodes and {last:.0f} over its last 20, "
        f"after {episodes[-1]['step']:,} steps, {seconds:.0f} s"
    )


def main(python: str, *runs: str) -> None:
    if ISOLATED not in os.environ:
        private = {ISOLATED: "1", "GREENROOM_LINK_KEY": secrets.token_hex(16)}
        again = [sys.executable, "-m", "benchmarks.link_learning", *sys.argv[1:]]
        unshare = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
        os.execvpe("unshare", [*unshare, *again], os.environ | private)
    for package in ("torch", "ray"):
        if not subprocess.run([python, "-c", f"import {package}"], capture_output=True).returncode:
            sys.exit(f"{python} has {package}. Make its environment with benchmarks.link_size.")
    client = [str(Path(python).absolute()), "-m", "greenroom_link"]
    with far_namespace() as there, tempfile.TemporaryDirectory() as scratch:
        for run in runs or ("0", "1", "2", "sb3", "rllib", "plain"):
            if run.isdigit():
                print(greenroom(run, [*there, *client], Path(scratch, run)), flush=True)
            else:
                print(example(run, client, Path(scratch, f"{run}.jsonl")), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
