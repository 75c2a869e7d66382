"""A simulated run is a function of its config and seed."""

import os
import random
import signal
import time

import psutil
import pytest

import greenroom
from tests.cluster.jobs import alive, said, worker
from tests.running import kill_tree, started, summary, wait_for


def test_on_two_actors_of_which_one_is_ten_times_slower(job, references):
    with started(*job.words, "actors.count=2", "eval.actors=2", cwd=job.folder) as process:
        wait_for(lambda: len(job.pids("actor")) == 2, process)
        job.set(f"slow {job.pids('actor')[0]}")
        assert process.wait() == 0
    assert job.outcome() == references[job.task]


@pytest.mark.slow
def test_on_four_actors_through_the_loss_of_every_kind_of_process(job, references):
    job.set("hold")
    job.set("hang evaluators")
    with started(*job.words, "actors.count=4", cwd=job.folder) as process:
        wait_for(lambda: len(job.pids("actor")) == 4, process)
        killed, frozen = job.pids("actor")[:2]
        os.kill(killed, signal.SIGKILL)
        job.go_on(process)
        os.kill(frozen, signal.SIGSTOP)
        job.go_on(process)
        assert said(process, f"(process {killed} on") and said(process, f"(process {frozen} on")

        (evaluator,) = wait_for(lambda: job.pids("evaluator"), process)
        os.kill(evaluator, signal.SIGKILL)
        wait_for(lambda: said(process, f"evaluator 0 (process {evaluator} on"), process)
        job.set("hang evaluators", False)

        for losses, title in enumerate(["Learner", "ReplayService"], start=1):
            worker(process, title).kill()
            wait_for(lambda n=losses: said(process, "The learner is on") > n, process)
            job.go_on(process)
        assert said(process, "Going back to step") == 2 and not said(process, "to step 0")

        everyone = psutil.Process(process.pid).children(recursive=True)
        job.set("hold", False)
        assert process.wait() == 0
    assert job.outcome() == references[job.task]
    wait_for(
        lambda: not any(alive(pid) for pid in [frozen, *(p.pid for p in everyone)]), seconds=10
    )


@pytest.mark.slow
def test_on_one_actor_through_sigkill_at_random_moments_and_mid_save(job, references):
    chance = random.Random(job.task)
    job.set("hold")
    with started(*job.words, "actors.count=1", cwd=job.folder) as process:
        job.go_on(process, 5)
        time.sleep(chance.random())
        everyone = psutil.Process(process.pid).children(recursive=True)
        process.kill()  # the driver alone: the others must follow by themselves
        wait_for(lambda: not any(alive(child.pid) for child in everyone), seconds=60)
    job.set("hold", False)

    resume = [f"resume={job.run_dir}", "cluster=inline", "checkpoint.every=1"]
    with started(*resume, cwd=job.folder) as process:
        job.go_on(process, chance.randrange(5, 30))
        while True:  # look for a save under way, with the process held still
            process.send_signal(signal.SIGSTOP)
            wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED, process)
            if list(job.run_dir.glob("checkpoints/.step_*.partial/*")):
                break
            process.send_signal(signal.SIGCONT)
            time.sleep(chance.random() / 200)
        kill_tree(process.pid)
    with started(*resume, cwd=job.folder) as process:
        job.go_on(process, chance.randrange(5, 30))
        time.sleep(chance.random() / 20)
        process.kill()
    assert summary(job.run_dir)["status"] == "running"

    assert greenroom.train([*resume, "checkpoint.every=null"])["resumed_from_step"] > 0
    assert job.outcome() == references[job.task]
    assert not list(job.run_dir.glob("checkpoints/.step_*"))
