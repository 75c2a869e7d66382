"""How soon the console's stop freezes the arm, and whether a console makes steps late.

usage: python -m benchmarks.console [STEPS [STOPS]]

A barely trained camera policy drives the virtual arm, with its cube and two 640x480 cameras, for
900 steps at 30 Hz: with no console, with its page open in Chromium, and with a slow one. That is
the page behind 300 ms of latency and 20 kB/s, beside a client that asks for pictures and never
reads. A bare 30 Hz loop runs beside each. The browser shares the cores, as a tablet would not.

Then the page's stop is tapped 20 times, each at a random moment of an episode. The time runs from
the browser's stamp on the touch until the brake's goal has been written to the bus.
"""

import json
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.bare_loop import PERIOD, BareLoop
from benchmarks.launching import Launch
from benchmarks.virtual_arms import running_arm
from greenroom.config.compose import robot_section
from robots.virtual_arm.port_files import robot_overrides

SCENE = "so101_lift_camera"
TRAINING = [
    *(f"+exp={SCENE}", "total_steps=1", "rollout.envs=4", "rollout.shard_size=4"),
    *("replay.updates_per_round=1", "eval=none"),
    *("cluster=inline", "wandb.mode=disabled", "experience.path=null"),
]
SLOW_NETWORK = {
    "offline": False,
    "latency": 300,
    "downloadThroughput": 20_000,
    "uploadThroughput": 20_000,
}
OTHER_FREEZE = "Frozen: (?!the console's stop)"
NOTE_THE_TOUCH = """addEventListener("pointerdown", (event) => {
    window.touchedAt = (Date.now() - performance.now() + event.timeStamp) / 1000;
}, true)"""


def main(steps: int = 900, stops: int = 20) -> None:
    from benchmarks.browser import chromium

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Launch(folder / "policy", TRAINING) as training:
            training.summary()
        with running_arm(folder / "arm", f"scene={SCENE}"), chromium() as browser:
            attached = partial(_attached, folder, f"robot.time_limit={steps}")
            print(f"{psutil.cpu_count()} cores")
            with attached("episodes=1") as attach:
                _report_lateness("no console", attach, nullcontext)
            for name, slow in (("an open console", False), ("a slow console", True)):
                with attached("episodes=1", "console.port=0") as attach:
                    _report_lateness(name, attach, partial(_opened, browser, attach, slow))
            with attached("console.port=0") as attach, _opened(browser, attach, False) as page:
                periods = np.array([_stop(page, attach) for _ in range(stops)]) / PERIOD
            print(f"from the page's stop to the freeze, over {stops} stops:", end=" ")
            print(f"{np.median(periods):.2f} periods in the median, {periods.max():.2f} at most")


def _attached(folder: Path, *words: str) -> Launch:
    robot = robot_overrides(folder / "arm", robot_section(SCENE))
    own = [f"checkpoint={folder / 'policy'}", f"episodes_dir={folder / 'episodes'}"]
    own.append("robot.safety.max_frame_age=2")  # the cameras are drawn on these cores too
    return Launch(folder / "attach", program=[__spec__.name, "attach", *robot, *own, *words])


def _said(attach: Launch, pattern: str) -> list[Any]:
    """Waits for it. A freeze that the stop did not cause ends the benchmark."""
    read = attach.log.read_text
    attach.until(lambda: re.search(f"{pattern}|{OTHER_FREEZE}", read()))
    if re.search(OTHER_FREEZE, read()) or not re.search(pattern, read()):
        sys.exit(read())
    return re.findall(pattern, read())


def _report_lateness(
    name: str, attach: Launch, watching: Callable[[], AbstractContextManager[Any]]
) -> None:
    with watching():
        _said(attach, "episode 1")
        psutil.cpu_percent()
        with BareLoop() as bare:
            _said(attach, "Episode 0")
        busy = psutil.cpu_percent()
    ((late, periods),) = _said(attach, r"([\d.]+)% of (\d+) steps were late")
    print(f"{name}: {late}% of {periods} steps late;", end=" ")
    print(f"a bare loop beside it: {bare.late_share:.1%}; cores {busy:.0f}% busy")


@contextmanager
def _opened(browser: Any, attach: Launch, slow: bool) -> Iterator[Any]:
    from benchmarks.browser import TABLET

    ((address, key),) = _said(attach, r"console is at http://(\S+)/#key=(\S+)")
    with browser.new_context(**TABLET) as context:
        page = context.new_page()
        page.add_init_script(NOTE_THE_TOUCH)
        if slow:
            session = context.new_cdp_session(page)
            session.send("Network.enable")
            session.send("Network.emulateNetworkConditions", SLOW_NETWORK)
        page.goto(f"http://{address}/#key={key}")
        page.wait_for_selector("body[data-link=up]", state="attached")
        with _never_reading(address, key) if slow else nullcontext():
            yield page


@contextmanager
def _never_reading(address: str, key: str) -> Iterator[None]:
    from websockets.sync.client import connect

    options = {"proxy": None, "max_queue": 1, "ping_interval": None, "close_timeout": 0}
    with connect(f"ws://{address}/pictures", **options) as client:
        for message in [{"key": key}, *[{"view": "live"}] * 150]:
            client.send(json.dumps(message))
        yield


def _stop(page: Any, attach: Launch) -> float:
    """Seconds from the touch to the freeze. The robot is then told to go on."""
    page.wait_for_selector("#status[data-driver=POLICY]")
    time.sleep(random.uniform(0.1, 0.4))
    page.tap("#stop")
    touched_at = page.evaluate("touchedAt")
    page.wait_for_selector("#status[data-driver=FROZEN]")
    frozen_at = _said(attach, r"braked at ([\d.]+)")[-1]
    page.tap("[data-key=GO]")
    return float(frozen_at) - touched_at


def _attach_and_note_freezes() -> None:
    from greenroom import cli
    from robots.hardware.guard import Guard

    freeze = Guard.freeze

    def noted(guard: Guard, fault: Any) -> None:
        freeze(guard, fault)
        print(f"braked at {time.time()}", flush=True)

    Guard.freeze = noted
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # the terminal's keys are not the benchmark's
    cli.main()


if __name__ == "__main__" and sys.argv[1:2] == ["attach"]:
    _attach_and_note_freezes()
elif __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
