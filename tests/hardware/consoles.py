"""A hardware process in a thread, with its real console, and a client that stands in for a page."""

import json
import logging
import math
import re
import signal
import threading
import time
from contextlib import ExitStack, contextmanager

import psutil
from websockets.sync.client import connect

import tests.hardware.plugins  # noqa: F401
from actors.robot.writer import EpisodeWriter
from greenroom.attach.console.relay import serving_console
from robots.hardware.real_robot import describe
from robots.so101.kinematics import HOME
from tests.hardware.arms import wait_until
from tests.hardware.rig import Rig

CAMERA = "robot.cameras.front={type:counting,width:64,height:48,fps:30}"
BY_THE_KEYS = "robot.judge._target_=robots.hardware.judges.OperatorJudge"


def swing(state):
    return [[20 * math.sin(time.monotonic()), *HOME[1:]]]


class ConsoleRig(Rig):
    """It waits for Enter before each episode, and a key ends each."""

    def __init__(self, arm, folder, *overrides):
        own = (CAMERA, BY_THE_KEYS, "wait=true", "robot.time_limit=null", "console.port=0")
        super().__init__(*arm.overrides, *own, "console.timeout=10", *overrides)
        self.source.policy = swing
        spec = describe(self.settings.robot, self.loop.judge)
        self.writer = self.loop.sink = EpisodeWriter(folder, spec, "arm", None)

    def tick(self):
        self.ticks += 1
        time.sleep(0.01)

    def doing(self, words):
        wait_until(lambda: words in str(self.loop.status.activity), seconds=60)

    def play(self, ending):
        """One episode, by the terminal's keys."""
        saved = len(self.writer.saved)
        self.doing("Press Enter")
        self.press("\n")
        wait_until(lambda: (self.loop.status.episode_seconds or 0) > 0.3)
        self.press(ending)
        wait_until(lambda: len(self.writer.saved) > saved)

    @contextmanager
    def socket(self, path="/control", key=None, **options):
        scheme = "wss" if "ssl" in options else "ws"
        with connect(f"{scheme}://{self.address}{path}", proxy=None, **options) as client:
            client.send(json.dumps({"key": key or self.key}))
            yield client


@contextmanager
def running_console(arm, folder, caplog, *overrides, twin=None):
    rig, logger = ConsoleRig(arm, folder, *overrides), logging.getLogger("greenroom.attach")
    with ExitStack() as stack:
        caplog.set_level(logging.INFO, logger.name)
        logger.addHandler(caplog.handler)
        stack.callback(logger.removeHandler, caplog.handler)
        stack.callback(rig.writer.close)
        others = set(psutil.Process().children())
        stack.enter_context(serving_console(rig.settings, rig.loop, rig.writer, twin))
        (rig.server,) = set(psutil.Process().children()) - others
        said = re.findall(r"console is at (https?://(\S+)/(?:#key=(\S+))?)", caplog.text)
        rig.url, rig.address, rig.key = said[-1]
        rig.thread = threading.Thread(target=rig.run)
        rig.thread.start()
        stack.callback(rig.thread.join)
        stack.callback(rig.operator.signals.append, signal.SIGHUP)
        yield rig


def state_when(client, condition):
    """Answers each state, as a page does, until one meets the condition."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        state = json.loads(client.recv(60))["state"]
        client.send("{}")
        if condition(state):
            return state
    raise AssertionError(f"the last state was {state}")


def start_from(client):
    state_when(client, lambda state: "GO" in state["keys"])
    client.send(json.dumps({"press": "GO"}))
    state_when(client, lambda state: state["driver"] == "POLICY")
