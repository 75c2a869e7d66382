"""`cluster=existing`, on real Ray nodes in network namespaces."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path

import psutil
import pytest

from benchmarks.ray_nodes import RayNodes, namespaces_missing
from greenroom import cli
from greenroom.cluster.ray_cluster import Node, spread
from robots.mjcf.loading import QUADRUPED
from tests.cluster.jobs import Job, alive, said
from tests.mjcf.building import SMALL_WALK
from tests.running import QUIET, ROOT, metrics, started, summary, train, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A user's working folder, with a task module that only the driver's node can see."""
    folder = tmp_path_factory.mktemp("home")
    shutil.copy(Path(__file__).with_name("paced.py"), folder / "my_tasks.py")
    return folder


@pytest.fixture(scope="module")
def nodes(home):
    if reason := namespaces_missing():
        pytest.skip(reason)
    with RayNodes() as nodes:
        nodes.add(cpus=0)
        nodes.add(cpus=2, hiding=home)
        nodes.add(cpus=2, hiding=home)
        yield nodes


def launched(nodes, home, *words, **env):
    cluster = ["cluster=existing", f"cluster.address={nodes.address}"]
    return started(*words, *cluster, cwd=home, env=nodes.environment | env, prefix=nodes.inside(0))


@pytest.mark.parametrize(
    ("word", "env", "message"),
    [
        ("actors.count=8", {}, "need 8 CPUs, but the cluster's 3 node(s) have 4 CPUs"),
        ("learner.device=cuda", {}, "needs 1 GPU, but the cluster's 3 node(s) have 0 GPUs"),
        ("seed=0", {"RAY_AUTH_TOKEN": "another"}, "Set RAY_AUTH_TOKEN"),
    ],
)
def test_a_cluster_that_is_too_small_or_refuses_the_token(
    word, env, message, nodes, home, tmp_path
):
    words = ["+exp=halfcheetah", "rollout.shard_size=4", f"run_dir={tmp_path}", *QUIET, word]
    with launched(nodes, home, *words, **env) as process:
        assert process.wait(120) == 2
        assert said(process, message)


def test_the_robot_actor_runs_on_the_node_that_is_named(nodes, home, tmp_path):
    words = ["+exp=cartpole", "link.port=7070", "actors.count=1", "eval=none", *QUIET]
    with launched(nodes, home, *words, "link.node=elsewhere", f"run_dir={tmp_path}/a") as process:
        assert process.wait(120) == 2 and said(process, "There are: 10.77.0.")

    def listens(node):
        dial = "import socket; socket.create_connection(('127.0.0.1', 7070))"
        command = [*nodes.inside(node), sys.executable, "-c", dial]
        return subprocess.run(command, capture_output=True).returncode == 0

    words += ["link.node=10.77.0.3", "total_steps=1e9", f"run_dir={tmp_path}/b"]
    with launched(nodes, home, *words) as process:
        wait_for(lambda: metrics(tmp_path / "b", "link/clients"), process)
        assert [listens(node) for node in range(3)] == [False, False, True]
        process.terminate()
        process.wait(120)


def test_a_network_that_only_workers_import_is_shipped(nodes, home, tmp_path):
    shutil.copy(ROOT / "examples" / "extending" / "network.py", home)
    words = ["+exp=cartpole", "policy.body={_target_:network.Network}", "total_steps=1"]
    words += ["actors.count=1", "eval=none", f"run_dir={tmp_path}", *QUIET]
    with launched(nodes, home, *words) as process:
        assert process.wait(240) == 0
        assert said(process, "network.py")


def test_a_model_and_terms_that_only_the_driver_can_see_are_shipped(nodes, home):
    shutil.copy(QUADRUPED, home / "dog.xml")
    (home / "my_terms.py").write_text("def tall(sim):\n    return sim.base_height\n")
    words = [*SMALL_WALK, "robot.model=dog.xml", "robot.rewards.tall={term:my_terms.tall}"]
    with launched(nodes, home, *words, "total_steps=64", "run_dir=walk", *QUIET) as process:
        assert process.wait(240) == 0
    assert summary(home / "walk")["eval"]["metrics"]["reward/tall"] > 0.2


# What Ray's job supervisor does. `ray job submit` itself needs the head's API server, which
# asks cloud metadata addresses.
SUPERVISOR = """
import json, os, subprocess, sys, ray

@ray.remote(num_cpus=0)
def supervise(command):
    job = json.dumps({"runtime_env": dict(ray.get_runtime_context().runtime_env), "metadata": {}})
    subprocess.run(command, shell=True, check=True, env=os.environ | {NAME: job})

NAME = "RAY_JOB_CONFIG_JSON_ENV_VAR"
ray.init("auto", runtime_env=json.loads(sys.argv[1]))
ray.get(supervise.remote(sys.argv[2]))
"""


def test_a_submitted_jobs_own_modules_are_shipped_beside_ours(tmp_path):
    if reason := namespaces_missing():
        pytest.skip(reason)
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/__init__.py").write_text("from tests.spaces import quizzes\n")
    shutil.copy(ROOT / "examples/extending/network.py", tmp_path)
    words = ["robot=gym", "robot.id=theirs:quiz_board-v0", "policy.body={_target_:network.Network}"]
    words += ["total_steps=1", "eval=none", "cluster=existing", f"run_dir={tmp_path}/run", *QUIET]
    given = {"py_modules": [f"{tmp_path}/theirs", f"{ROOT}/tests"], "excludes": ["release"]}
    entry = f"cd {tmp_path} && {sys.executable} -m launch {shlex.join(words)}"
    with RayNodes() as nodes:
        nodes.add(2)
        command = [*nodes.inside(0), sys.executable, "-c", SUPERVISOR, json.dumps(given), entry]
        environment = os.environ | nodes.environment | {"RAY_ADDRESS": nodes.address}
        subprocess.run(command, env=environment, check=True, timeout=300)
    assert summary(tmp_path / "run")["status"] == "success"


def test_an_unreachable_cluster_is_named(tmp_path, capsys):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"cluster.address=127.0.0.1:{unanswered.getsockname()[1]}"
        words = ["+exp=cartpole", "cluster=existing", address, f"run_dir={tmp_path}", *QUIET]
        assert cli.run(words) == 2
    assert f"No Ray cluster answers at {address}" in capsys.readouterr().err


def test_actors_spread_over_nodes_by_their_cores():
    nodes = [Node("small", "a", 2, 0), Node("large", "b", 6, 0)]
    assert sorted(spread(nodes, 4)) == ["large", "large", "large", "small"]


def workers_on(nodes, node, title):
    found = []
    for pid in nodes.pids(node):
        with suppress(psutil.Error):
            found += [pid] * "".join(psutil.Process(pid).cmdline()).startswith(f"ray::{title}")
    return found


def test_learners_on_two_nodes_give_the_bytes_of_one_machine_through_a_kill(nodes, home, tmp_path):
    calm, harmed = (
        Job("Batched", tmp_path / "calm"),
        Job("Batched", tmp_path / "harmed", "my_tasks"),
    )
    train(calm.run_dir, *calm.words, "learner.count=2", "cluster=local")
    harmed.set("hold")
    with launched(nodes, home, *harmed.words, "learner.count=2", "actors.count=2") as process:
        harmed.go_on(process, 5)
        (_,), (second,) = (workers_on(nodes, node, "Learner") for node in (1, 2))
        os.kill(second, signal.SIGKILL)
        wait_for(lambda: said(process, "Going back to step"), process)
        harmed.set("hold", False)
        assert process.wait() == 0
    assert harmed.outcome() == calm.outcome()


def test_a_sweep_over_the_nodes_killed_and_resumed_gives_each_run_its_own_weights(
    nodes, home, tmp_path
):
    words = ["+exp=cartpole", "total_steps=2e4", "checkpoint.every=2000", "eval=none", *QUIET]
    swept = ["--multirun", "seed=1,2,3,4", "learner.lr=1e-3,3e-4", "sweep.parallel=3"]
    root = tmp_path / "sweep"
    with launched(nodes, home, *words, *swept, f"run_dir={root}") as process:
        wait_for(lambda: all(workers_on(nodes, node, "Learner") for node in (1, 2)), process)
        wait_for(lambda: list(root.glob("[3-7]/checkpoints/step_*")), process)
        runs = psutil.Process(process.pid).children()
        process.kill()
        wait_for(lambda: not any(alive(run.pid) for run in runs))
    with launched(nodes, home, f"resume={root}") as process:
        assert process.wait() == 0
    assert any(summary(root / str(number)).get("resumed_from_step") for number in range(8))
    for number, (seed, lr) in enumerate(product((1, 2, 3, 4), ("1e-3", "3e-4"))):
        alone = train(tmp_path / f"alone{number}", *words, f"seed={seed}", f"learner.lr={lr}")
        assert summary(root / str(number))["weights_sha256"] == alone["weights_sha256"]


def test_the_same_weights_while_nodes_join_die_and_are_cut_off(nodes, home, references, tmp_path):
    jobs = [Job(task, tmp_path / task, "my_tasks") for task in references]
    with ExitStack() as stack:
        running = []
        for job in jobs:  # both at once, so that they meet the same faults
            job.set("hold")
            words = [*job.words, "actors.cpus=0.25", "actors.count=3"]
            running.append((job, stack.enter_context(launched(nodes, home, *words))))

        def at_work_on(node):
            for job, process in running:
                wait_for(lambda job=job: set(job.pids("actor")) & set(nodes.pids(node)), process)

        def go_on():
            for job, process in running:
                job.go_on(process)

        at_work_on(1)
        at_work_on(2)
        for job in jobs:  # starting a node takes a while, and the runs must outlast it
            job.set("hang actors")
        joined = nodes.add(cpus=2, hiding=home)
        for job in jobs:
            job.set("hang actors", False)
        at_work_on(joined)
        nodes.kill(1)
        go_on()
        nodes.cut_off(2)
        go_on()
        for job, process in running:
            assert said(process, "has joined") and said(process, "frozen or cut off")
            job.set("hold", False)
        for job, process in running:
            assert process.wait() == 0
            assert job.outcome() == references[job.task]
