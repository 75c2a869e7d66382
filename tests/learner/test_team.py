import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from learner.plan import TeamPlan
from learner.team import DistributedTeam


@pytest.mark.skipif(sys.platform != "linux", reason="the policy is Linux's")
def test_gloos_threads_interrupt_no_other_and_the_learners_own_stays_as_it_was(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    before = os.sched_getscheduler(0)
    team = DistributedTeam(TeamPlan(0, 1, 60), torch.device("cpu"))
    while not team.join("127.0.0.1", {})[0]:
        time.sleep(0.05)
    try:
        policies = set()
        for thread in Path("/proc/self/task").iterdir():
            with suppress(OSError):  # it has just ended
                if "gloo" in (thread / "comm").read_text():
                    policies.add(os.sched_getscheduler(int(thread.name)))
    finally:
        torch.distributed.destroy_process_group()
    assert policies == {os.SCHED_BATCH}
    assert os.sched_getscheduler(0) == before
