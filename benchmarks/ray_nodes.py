"""A real Ray cluster on one machine: each node in a network namespace of its own."""

import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Self

from greenroom.cluster.quiet_node import bare_node, can_be_bare

# Ray's own command, without the dashboard's agents: four nodes' worth would swamp two cores.
_RAY = [sys.executable, __file__]


def namespaces_missing() -> str | None:
    """Why network namespaces cannot be made here, if they cannot."""
    name = f"probe{secrets.token_hex(4)}"
    try:
        _ip("netns", "add", name)
        _ip("netns", "delete", name)
    except (OSError, subprocess.CalledProcessError) as error:
        return f"network namespaces cannot be made: {getattr(error, 'stderr', error)}"
    return None


class RayNodes:
    """Node 0 is the head, and its namespace holds the bridge. None has a route to anywhere else."""

    address = "10.77.0.1:6379"

    def __init__(self) -> None:
        self._tag = secrets.token_hex(3)
        self._count = 0
        self.folder = Path(tempfile.mkdtemp(prefix="nodes", dir="/tmp"))
        # A head that finds this file in its home does not ask cloud metadata addresses.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        self.environment = {
            "HOME": str(self.folder),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for node in range(self._count):
            self.kill(node)
            _ip("netns", "delete", self._name(node))
        shutil.rmtree(self.folder, ignore_errors=True)

    def inside(self, node: int) -> list[str]:
        """The words that run a command on a node."""
        return ["ip", "netns", "exec", self._name(node)]

    def add(self, cpus: int, *flags: str, hiding: Path | None = None) -> int:
        """Start a node. It sees an empty folder at `hiding`, as if that were on another disk."""
        node, name, head = self._count, self._name(self._count), self._name(0)
        _ip("netns", "add", name)
        self._count += 1
        if node == 0:
            _ip("-n", name, "link", "add", "eth0", "type", "bridge")
            role = ["--head", "--include-dashboard=false", f"--temp-dir={self.folder}"]
        else:
            wire = f"wire{node}"
            _ip("-n", name, "link", "add", "eth0", "type", "veth", "peer", wire, "netns", head)
            _ip("-n", head, "link", "set", wire, "master", "eth0", "up")
            role = [f"--address={self.address}"]
        _ip("-n", name, "address", "add", f"10.77.0.{node + 1}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            _ip("-n", name, "link", "set", device, "up")
        command = [*_RAY, "start", *role, f"--node-ip-address=10.77.0.{node + 1}", *flags]
        command += [f"--num-cpus={cpus}", "--object-store-memory=200000000"]
        hide = f"mount -t tmpfs none {shlex.quote(str(hiding))} && " if hiding else ""
        with (self.folder / f"node{node}.log").open("w") as log:
            subprocess.run(
                [*self.inside(node), "sh", "-c", hide + shlex.join(command)],
                env=os.environ | self.environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                check=True,
                timeout=240,
            )
        return node

    def pids(self, node: int) -> list[int]:
        return [int(pid) for pid in _ip("netns", "pids", self._name(node)).split()]

    def kill(self, node: int) -> None:
        while pids := self.pids(node):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def cut_off(self, node: int) -> None:
        """Its processes live on, and nothing tells the others why it has gone quiet."""
        _ip("-n", self._name(0), "link", "set", f"wire{node}", "nomaster")

    def _name(self, node: int) -> str:
        return f"ray{self._tag}n{node}"


def _ip(*words: str) -> str:
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


if __name__ == "__main__":
    from ray.scripts.scripts import main

    with bare_node(runtime_envs=True) if can_be_bare() else nullcontext():
        main()
