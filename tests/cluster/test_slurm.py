"""The Slurm script, under bash, with stand-ins for Slurm's and Ray's commands."""

import os
import signal
import subprocess
import sys

import pytest

from tests.running import QUIET, ROOT, kill_tree, metrics, summary, wait_for

# There is no cluster here, so the run stays in its own process.
TRAINER = f'exec {sys.executable} -m launch "${{@/cluster=existing/cluster=inline}}"'


@pytest.mark.slow
def test_at_its_time_limit_a_job_saves_queues_itself_and_goes_on(tmp_path):
    commands = {"greenroom": TRAINER, "scontrol": 'echo "$@" >> asked'}
    for name in ("ray", "srun", "openssl", *commands):
        (tmp_path / name).write_text(f"#!/bin/bash\n{commands.get(name, 'true')}\n")
        (tmp_path / name).chmod(0o755)
    given = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    script = ["bash", ROOT / "examples/slurm.sbatch", "+exp=pendulum", "total_steps=1e9", *QUIET]
    run, reached = tmp_path / "runs/7", 0
    for _ in range(2):
        job = subprocess.Popen(
            script, cwd=tmp_path, env=os.environ | given | {"SLURM_JOB_NUM_NODES": "2"}
        )
        try:
            wait_for(lambda at=reached: any(row["step"] > at for row in metrics(run)), job)
            job.send_signal(signal.SIGUSR1)
            assert job.wait(120) == 130
        finally:
            kill_tree(job.pid)
        assert summary(run).get("resumed_from_step", 0) == reached
        reached = summary(run)["steps"]
    assert (tmp_path / "asked").read_text() == "requeue 7\n" * 2
