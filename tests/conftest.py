import os
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).resolve().parent.parent

# Set before anything imports these libraries, and inherited by every process that a test starts.
os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    HF_HUB_OFFLINE="1",
    RAY_USAGE_STATS_ENABLED="0",
    SDL_VIDEODRIVER="dummy",
    # Ahead of site-packages, where a dependency puts a `tests` package of its own.
    PYTHONPATH=os.pathsep.join([str(ROOT), str(ROOT / "link")]),
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """Real files from LeRobot users, which are not part of the project."""
    if "GREENROOM_SAMPLES" not in os.environ:
        pytest.skip("GREENROOM_SAMPLES is not set")
    return Path(os.environ["GREENROOM_SAMPLES"])


@pytest.fixture(scope="session", autouse=True)
def patient_disk():
    """Runs in this process wait for the disk, so that its speed chooses none of their checkpoints.

    Gives the real `CheckpointStore.busy`, which has them put off.
    """
    from greenroom.checkpoints.store import CheckpointStore

    real = CheckpointStore.busy
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CheckpointStore, "busy", property(lambda store: bool(store.finish())))
        yield real


@pytest.fixture(autouse=True)
def ordinary_scheduling():
    """As root, LeRobot's AV1 encoder leaves the thread that called it at real-time priority."""
    yield
    if hasattr(os, "sched_setscheduler") and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
