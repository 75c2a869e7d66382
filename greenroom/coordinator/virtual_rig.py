"""A run's own virtual arm and the `attach` that drives it, as processes that never outlive it.

Run as a module, it is one of those: the `greenroom` command, tied to a pipe of its parent's.
"""

import logging
import os
import runpy
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from greenroom.config.compose import robot_section
from robots.errors import RunError
from robots.virtual_arm.port_files import PORT_FILE, robot_overrides
from robots.virtual_arm.shared import board

log = logging.getLogger(__name__)

_PARKING_SECONDS = 20.0
_ARM_KEYS = ("servo_stiffness", "gear_wear", "scene", "model")
_SCRIPTED = "teleop=scripted"


class VirtualRig:
    def __init__(self, folder: Path, overrides: Sequence[str]) -> None:
        """`overrides` are further words for `attach`, and those that are for the arm itself."""
        self._folder = folder
        folder.mkdir(exist_ok=True)
        (folder / PORT_FILE).unlink(missing_ok=True)  # a killed run may have left one
        own = [word for word in overrides if word.partition("=")[0] in _ARM_KEYS]
        scene = dict(word.split("=", 1) for word in own).get("scene")
        self._attach = [
            *robot_overrides(folder, robot_section(scene) if scene else None),
            f"episodes_dir={folder / 'episodes'}",
            *(word for word in overrides if word not in own),
        ]
        if _SCRIPTED in overrides:
            self._attach.append(f"teleop.folder='{folder}'")
        self._tether = os.pipe()
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._start("virtual-arm", [f"folder={folder}", *own])
        log.info("A virtual arm is starting. Its logs are in %s.", folder)

    @property
    def has_left(self) -> bool:
        """Whether `attach` has ended in good order."""
        return "attach" in self._children and self._children["attach"].poll() == 0

    def send_operator_away(self) -> None:
        """A scripted one takes over no more."""
        if _SCRIPTED in self._attach and "attach" in self._children:
            board(self._folder)["unaided"] = True

    def tend(self) -> None:
        """Attach once the port is there. Raises RunError if either process has failed."""
        for command, child in self._children.items():
            if child.poll():
                said = (self._folder / f"{command}.log").read_text(errors="replace")[-1500:]
                raise RunError(f"{command} ended with status {child.returncode}:\n{said.strip()}")
        if "attach" not in self._children and (self._folder / PORT_FILE).exists():
            self._start("attach", self._attach)

    def close(self, patiently: bool) -> None:
        """`patiently` gives the arm time to go to rest."""
        for child in reversed(self._children.values()):
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_PARKING_SECONDS if patiently else 0.5)
            child.kill()
            child.wait()
        for end in self._tether:
            os.close(end)

    def _start(self, command: str, arguments: Sequence[str]) -> None:
        with (self._folder / f"{command}.log").open("a") as output:
            self._children[command] = subprocess.Popen(
                [sys.executable, "-m", __name__, str(self._tether[0]), command, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=self._tether[:1],
                start_new_session=True,  # Ctrl-C is for the run, which then ends these in order
            )


def _end_with_parent(tether: int) -> None:
    os.read(tether, 1)  # returns when the parent's end closes, however the parent ended
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=(int(sys.argv.pop(1)),), daemon=True).start()
    runpy.run_module("greenroom.cli", run_name="__main__")
