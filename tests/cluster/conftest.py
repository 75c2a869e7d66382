import pytest

from tests.cluster.jobs import Job
from tests.running import train


@pytest.fixture(scope="session")
def references(tmp_path_factory):
    """What each task's run leaves when it is left in peace, in one process."""
    found = {}
    for task in ("Batched", "Plain"):
        job = Job(task, tmp_path_factory.mktemp(task))
        train(job.run_dir, *job.words)
        found[task] = job.outcome()
    return found


@pytest.fixture(params=["Batched", "Plain"])
def job(request, tmp_path):
    return Job(request.param, tmp_path)
