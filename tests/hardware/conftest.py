import json
import logging
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from robots.hardware.so101 import REST
from robots.so101.servo import STIFFNESS_BY_VOLTS
from tests.hardware.arms import Arm


@pytest.fixture(scope="session")
def arm_forker():
    command = [sys.executable, Path(__file__).with_name("stepped_arms.py")]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, **options) as p:
        yield p


@pytest.fixture
def make_arm(arm_forker, tmp_path, monkeypatch):
    """Starts virtual arms whose time is counted in control periods."""
    from lerobot.motors import SerialMotorsBus

    # On a loaded machine the arm's process may not get its turn within the driver's 50 ms.
    monkeypatch.setattr(SerialMotorsBus, "default_timeout", 10_000)
    with ExitStack() as stack:

        def make(name="arm", start=REST, volts=7.4):
            folder = tmp_path / name
            order = [str(folder), list(start), STIFFNESS_BY_VOLTS[volts]]
            print(json.dumps(order), file=arm_forker.stdin, flush=True)
            stack.callback(os.kill, int(arm_forker.stdout.readline()), signal.SIGKILL)
            return Arm(folder, stack.enter_context((folder / "faults").open("w")))

        yield make


@pytest.fixture
def arm(make_arm):
    return make_arm()


@pytest.fixture(params=STIFFNESS_BY_VOLTS, ids="{:g}V".format)
def any_arm(make_arm, request):
    return make_arm(volts=request.param)


@pytest.fixture
def run(tmp_path):
    from tests.hardware.linked import Run  # loads torch

    run = Run(tmp_path / "run")
    yield run
    run.actor.close()


@pytest.fixture
def said(caplog, monkeypatch):
    """What the hardware process tells its operator, also once the command line has set up logs."""
    monkeypatch.setattr(logging.getLogger("actors"), "propagate", True)
    caplog.set_level(logging.INFO, "actors")
    return caplog
