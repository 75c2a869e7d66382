import sys
from pathlib import Path

import psutil
import pytest

from tests.cluster.jobs import Job, worker
from tests.running import started, summary, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")


def has_torch(process):
    return "libtorch" in Path(f"/proc/{process.pid}/maps").read_text()


@pytest.mark.slow
def test_only_the_learners_fork_has_torch_and_the_run_outlives_the_fork_server(
    tmp_path, references
):
    job = Job("Plain", tmp_path)
    job.set("hold")
    with started(*job.words, "actors.count=2", cwd=tmp_path) as process:
        wait_for(lambda: len(job.pids("actor")) == 2 and job.rounds() > 3, process)
        actors, learner = list(map(psutil.Process, job.pids("actor"))), worker(process, "Learner")
        server = learner.parent()
        assert "greenroom.cluster.fork_server" in server.cmdline()
        assert all(actor.parent() == server for actor in actors)
        assert has_torch(learner)
        assert not any(map(has_torch, [*actors, worker(process, "ReplayService")]))

        server.kill()  # which takes every worker with it
        job.set("hold", False)
        assert process.wait() == 0
    assert summary(job.run_dir)["weights_sha256"] == references["Plain"][0]
