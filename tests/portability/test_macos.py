"""`cluster=inline` and `attach` use nothing that macOS lacks. Neither has been run on one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.running import QUIET

ROOT = Path(__file__).parents[2]
LIKE_MACOS = [sys.executable, "-m", "tests.portability.like_macos"]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it takes Linux's calls away")


@pytest.mark.parametrize(
    "use",
    [
        "import os; os.sched_getaffinity(0)",
        "from pathlib import Path; Path('/proc/self/stat').read_text()",
        "import ctypes; ctypes.CDLL(None).prctl",
        "import multiprocessing; multiprocessing.get_context('fork').Process().start()",
        "import socket; socket.socket(socket.AF_UNIX).bind('\\0greenroom')",
        "import os; os.environ['MUJOCO_GL'] = 'egl'",
    ],
)
def test_a_call_that_only_linux_has_is_caught(use):
    script = "from tests.portability.like_macos import pretend; pretend(); import sys; "
    script += "exec(sys.argv[1], {'__name__': 'greenroom.new'})"
    assert subprocess.run([sys.executable, "-c", script, use], cwd=ROOT).returncode == 99


@pytest.mark.slow
def test_an_inline_run_makes_none(tmp_path):
    words = ["robot=gym", "robot.id=CartPole-v1", "cluster=inline", "total_steps=1", "link.port=0"]
    words += [*QUIET, f"run_dir={tmp_path / 'run'}", f"experience.path={tmp_path / 'ledger'}"]
    environment = {key: value for key, value in os.environ.items() if key != "DISPLAY"}
    done = subprocess.run([*LIKE_MACOS, *words], cwd=ROOT, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
