"""The commands in real time: a run, `virtual-arm` and `attach` as separate processes."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from replay.journal import EpisodeJournal
from robots.hardware.so101 import REST
from tests.hardware.arms import Arm
from tests.running import QUIET, launch, metrics, started, summary, train, wait_for

pytestmark = pytest.mark.slow

KEY = {"GREENROOM_LINK_KEY": "a key for this test"}
RUN_HOST, ROBOT_HOST = "10.99.0.1", "10.99.0.2"
# Short episodes, a quick way home, and deadlines that a loaded machine can keep.
PATIENT = [
    "robot.time_limit=10",
    "robot.safety.slow_speed=120",
    "robot.safety.action_timeout=100",
    "robot.safety.bus_timeout=5",  # a busy machine holds up the virtual arm's process
    "link.timeout=90",
]


@contextmanager
def namespace(*unshare):
    """The words that run a command in a new network namespace."""
    command = [*unshare, "--net", "sh", "-c", "ip link set lo up && echo up && exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("network namespaces cannot be made here")
        yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]


@pytest.fixture
def machines():
    """Two network namespaces, joined by a cable and to nothing else."""
    if sys.platform != "linux":
        pytest.skip("network namespaces need Linux")
    with namespace("unshare", "--map-root-user") as run, namespace(*run, "unshare") as robots:
        far = robots[1].removeprefix("--target=")
        for inside, command in (
            (run, f"ip link add near type veth peer name far netns {far}"),
            (run, f"ip address add {RUN_HOST}/24 dev near && ip link set near up"),
            (robots, f"ip address add {ROBOT_HOST}/24 dev far && ip link set far up"),
        ):
            subprocess.run([*inside, "sh", "-c", command], check=True)
        yield run, robots


def episodes_in(folder):
    journals = [EpisodeJournal.open(path.parent) for path in folder.rglob("collect/journal.json")]
    return {episode.id: episode for journal in journals for episode in journal.episodes()}


def assert_freezes(arm, attach, times):
    def freezes():
        return attach.log.read_text().count("Frozen: the link is lost")

    wait_for(lambda: freezes() >= times, attach)
    mark = arm.mark()
    wait_for(lambda: len(arm.goals(mark)) > 20, attach)
    # In real time a busy host delays the brake, and the arm may creep for as long as we wait.
    arm.assert_holds(mark, within=12, degrees=1)
    assert freezes() == times


def test_two_arms_in_another_namespace_come_and_go_and_outlive_the_actor_and_the_driver(
    machines, tmp_path
):
    run_dir = tmp_path / "run"
    with ExitStack() as stack:

        def start(inside, *words):
            return stack.enter_context(started(*words, cwd=tmp_path, env=KEY, prefix=inside))

        def attach(arm):
            where = (f"link.address={RUN_HOST}:7070", f"episodes_dir={arm.folder / 'episodes'}")
            return start(machines[1], "attach", *arm.overrides, *where, *PATIENT, "rejoin=true")

        def learns_with(robots, process):
            seen = len(metrics(run_dir, "robot/attached"))
            rows = lambda: metrics(run_dir, "robot/attached")[seen:]  # noqa: E731
            wait_for(lambda: any(row["robot/attached"] == robots for row in rows()), process)

        job = ["robot=so101_real", f"link.host={RUN_HOST}", "link.port=7070", "eval=none"]
        job += ["rollout.envs=1", "rollout.shard_size=1", "rollout.steps=10", "checkpoint.every=50"]
        job += ["learner.minibatch_size=8", "learner.max_lag=1000", "faults.silent_seconds=90"]
        run = start(machines[0], *QUIET, f"run_dir={run_dir}", *job)
        arms = [Arm(tmp_path / name, None) for name in ("left", "right")]
        for arm in arms:
            start([], "virtual-arm", f"folder={arm.folder}")
        wait_for(lambda: "launch attach link.address=" in run.log.read_text(), run)
        wait_for(lambda: all((arm.folder / "port").exists() for arm in arms))
        left, right = map(attach, arms)
        wait_for(lambda: all("Episode " in p.log.read_text() for p in (left, right)), run)
        learns_with(2, run)

        left.terminate()
        assert left.wait(240) == 0 and arms[0].torque() == [0] * 6
        learns_with(1, run)
        left = attach(arms[0])
        learns_with(2, run)

        alive = [
            child
            for child in psutil.Process(run.pid).children(recursive=True)
            if child.status() != psutil.STATUS_ZOMBIE
        ]
        (actor,) = [child for child in alive if "ray::LinkServer" in " ".join(child.cmdline())]
        actor.kill()
        wait_for(lambda: "The link is back" in right.log.read_text(), right)
        learns_with(2, run)

        os.kill(run.pid, signal.SIGKILL)
        for arm, process in zip(arms, (left, right), strict=True):
            assert_freezes(arm, process, times=2)
        recorded = episodes_in(arms[0].folder) | episodes_in(arms[1].folder)
        budget = sum(map(len, recorded.values())) + 40
        config = run_dir / "config.yaml"  # an override may not lower the budget
        config.write_text(
            config.read_text().replace("total_steps: 1000000", f"total_steps: {budget}")
        )
        resumed = start(machines[0], f"resume={run_dir}", "cluster=inline")
        for process in (resumed, left, right):
            assert process.wait(240) == 0

    received = episodes_in(run_dir)
    assert all((received[name].actions == sent.actions).all() for name, sent in recorded.items())
    fed = (run_dir / "robot_episodes/fed.txt").read_text().split()[3::2]
    assert len(fed) == len(set(fed)) and set(fed) >= recorded.keys()
    # The replay service's own count: any episode lost or doubled would change it.
    assert summary(run_dir)["steps"] == sum(len(received[name]) for name in fed)
    for arm in arms:
        arm.assert_goals_were_safe()
        assert arm.torque() == [0] * 6
        assert arm.positions()[-1] == pytest.approx(REST, abs=2)  # it lies as the table lets it


@pytest.fixture(scope="module")
def reach_run(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("reach") / "run"
    train(run_dir, "+exp=so101_reach", "total_steps=1", "eval.episodes=0")
    return run_dir


def test_the_virtual_experiment_scores_the_policy_it_was_given_on_its_own_arm(reach_run, tmp_path):
    before = set(psutil.Process().children(recursive=True))
    words = [f"virtual_arm=[{','.join(['role=evaluate', *PATIENT])}]", "eval.robot_episodes=2"]
    words += ["+exp=so101_virtual", f"init_from={reach_run}", "eval.episodes=2"]
    result = train(tmp_path / "run", *words)
    given, final = metrics(tmp_path / "run", "eval/return_mean")
    assert given["eval/return_mean"] == final["eval/return_mean"]
    assert result["robot_eval"]["step"] == result["steps"] and result["eval"]
    assert len(result["robot_eval"]["returns"]) >= 2
    assert metrics(tmp_path / "run", "robot_eval/success_rate")
    assert 0 <= metrics(tmp_path / "run", "robot/late_step_share")[-1]["robot/late_step_share"] <= 1
    assert Arm(tmp_path / "run/virtual_arm", None).torque() == [0] * 6
    assert set(psutil.Process().children(recursive=True)) <= before


def test_a_runs_virtual_arm_ends_when_the_run_is_killed(tmp_path):
    script = "from greenroom.coordinator.virtual_rig import *\n"
    script += "VirtualRig(Path('.'), []); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, stdin=subprocess.PIPE
    ) as run:
        wait_for((tmp_path / "port").exists, run)
        (arm,) = psutil.Process(run.pid).children()
        run.kill()
    wait_for(lambda: not arm.is_running() or arm.status() == psutil.STATUS_ZOMBIE)


def test_a_checkpoint_runs_with_no_job_and_leaves_a_dataset(reach_run, arm, tmp_path):
    from replay.datasets.reader import open_dataset

    words = [f"checkpoint={reach_run}", "episodes=2", "output=played", *PATIENT]
    done = launch("attach", *arm.overrides, *words, cwd=tmp_path)
    assert done.returncode == 0 and "over 2 episodes" in done.stderr, done.stderr
    assert [len(episode) for episode in open_dataset(tmp_path / "played").vector_episodes] == [
        10
    ] * 2
    assert arm.torque() == [0] * 6
