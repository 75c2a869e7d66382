"""What would not fit, would learn nothing or would destroy results is refused, by its cause."""

import errno
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import greenroom
from greenroom import cli
from greenroom.checkpoints import run_folder
from greenroom.planning import memory
from robots.errors import InputError
from tests.datasets import tiny
from tests.running import QUIET, metrics, train

SHORT = [
    *("+exp=pendulum", "rollout.envs=2", "rollout.shard_size=2", "rollout.steps=8", "eval=none"),
    *("learner.minibatch_size=16", "total_steps=48"),
]
SAC = ["robot=gym", "robot.id=Pendulum-v1", "learner=sac"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run = tmp_path_factory.mktemp("finished") / "run"
    train(run, *SHORT, "learner.clip=inf")
    return run


@pytest.fixture
def run(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "my run"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused(run, cause):
    before = contents(run)
    with pytest.raises(InputError, match=cause):
        greenroom.train([f"resume={run}"])
    assert contents(run) == before


@pytest.mark.parametrize(
    ("words", "key"),
    [
        ([*SHORT, "policy.hidden=[1000000,1000000]"], "policy.hidden"),
        ([*SHORT, "policy.history=1e9"], "policy.history"),
        ([*SHORT, "policy.memory=1e6"], "policy.memory"),
        ([*SHORT, "learner.critic_hidden=[1e6,1e6]"], "learner.critic_hidden"),
        (
            [*SHORT, "rollout.steps=1e8", "replay.tables.rollouts.capacity_bytes=1e12"],
            "rollout.steps",
        ),
        ([*SHORT, "rollout.envs=1e5", "rollout.shard_size=1e5"], "rollout.shard_size"),
        ([*SHORT, "rollout.envs=1e6", "rollout.steps=1"], "rollout.envs"),
        ([*SHORT, "eval.episodes=1e9"], "eval.episodes"),
        ([*SHORT, "tasks.condition=id", "tasks.id_size=1e9"], "tasks.id_size"),
        ([*SAC, "replay.tables.transitions.capacity_bytes=1e15"], "capacity_bytes"),
        ([*SAC, "learner.batch_size=1e9"], "learner.batch_size"),
        ([*SAC, "total_steps=100", "rollout.steps=1"], "min_steps"),
        ([*SHORT, "--multirun", "seed=range(0,1000000000)"], "seed=range"),
    ],
)
def test_a_run_that_cannot_work_is_refused_by_its_key(tmp_path, monkeypatch, capsys, words, key):
    monkeypatch.setattr(memory, "usable_memory", lambda: 7 * 10**9)
    assert cli.run([*words, *QUIET, "cluster=inline", f"run_dir={tmp_path / 'run'}"]) == 2
    assert key in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("also", ["summary.json", ".saved"])
def test_a_run_that_lost_its_checkpoints_keeps_its_logs(run, also):
    shutil.rmtree(run / "checkpoints")
    (run / also).unlink()  # as in a killed run, or in one of format 1
    refused(run, "has lost its checkpoints")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("seed: 0", "seed: 5"), "edited.* seed=5.* seed=0"),
        (lambda text: text.replace("clip: .inf", "clip: 0.3"), "edited.* learner.clip=0.3"),
        *[(lambda text, n=n: text[: len(text) * n // 20], "cut short") for n in (0, 5, 11, 19)],
    ],
)
def test_a_changed_config_is_refused_and_the_checkpoint_has_a_copy(run, change, cause):
    stored = run / "config.yaml"
    stored.write_text(change(stored.read_text()))
    refused(run, cause)
    stored.unlink()
    assert greenroom.train([f"resume={run}", "total_steps=64"])["steps"] == 64
    assert "clip: .inf" in stored.read_text()


def test_a_log_that_is_cut_short_is_warned_of(run, caplog):
    os.truncate(run / "metrics.jsonl", (run / "metrics.jsonl").read_text().index('"step":48') + 9)
    greenroom.train([f"resume={run}", "total_steps=64"])
    assert "metrics.jsonl is cut short" in caplog.text
    assert [row["step"] for row in metrics(run, "learner/kl")] == [16, 32, 64]


def test_weights_that_git_lfs_left_behind_are_named(run):
    (weights,) = run.glob("checkpoints/*/policy.safetensors")
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="git lfs pull"):
        greenroom.load_policy(run)


@pytest.mark.parametrize("name", ["run.json", "config.yaml"])
@pytest.mark.parametrize("command", ["train", "record"])
def test_after_a_full_disk_the_same_command_works(
    run, tmp_path, monkeypatch, capsys, command, name
):
    def write(path, text, real=run_folder.write_durably):
        if path.name == name:
            raise OSError(errno.ENOSPC, "", str(path))
        real(path, text)

    own = SHORT if command == "train" else [f"checkpoint={run}", "episodes=1"]
    words = [command, *own, *QUIET, "cluster=inline", f"run_dir={tmp_path / 'new'}"]
    with monkeypatch.context() as patch:
        patch.setattr(run_folder, "write_durably", write)
        assert cli.run(words) == 1
    said = capsys.readouterr().err
    assert "No space left on device" in said and "Traceback" not in said
    assert cli.run(words) == 0


def test_a_command_to_paste_is_quoted(run):
    with pytest.raises(InputError, match=f"resume='{run}'"):
        train(run, *SHORT)


def test_a_folder_that_our_package_hides_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("robots").mkdir()
    for word in ("robot.id=robots.mine:Mine-v0", "robot._target_=robots.mine.Mine"):
        with pytest.raises(InputError, match=r"hides your own \./robots"):
            train("run", *SHORT, word)


@pytest.mark.parametrize("name", ["2026_12_25", "pick, place", "lr=0.1", "[old]"])
def test_a_dataset_is_found_by_its_name_as_typed(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    tiny.write_lerobot(tmp_path / name)
    assert cli.run(["dataset", name]) == 0
    assert name in capsys.readouterr().out


def test_escape_codes_do_not_reach_the_terminal(tmp_path, capsys):
    ledger = f"experience.path={tmp_path / 'ledger.jsonl'}"
    run_id = train(tmp_path / "run", *SHORT, ledger)["run_id"]
    assert cli.run(["experience", ledger, f"run={run_id}", "lesson=wipe\x1b[2J it"]) == 0
    assert cli.run(["\x1b[2J"]) == 2
    said = "".join(capsys.readouterr())
    assert r"wipe\x1b[2J it" in said and "\x1b" not in said


@pytest.mark.slow
def test_a_run_that_fits_starts_under_a_cap_on_address_space(tmp_path):
    words = [
        sys.executable,
        "-m",
        "launch",
        *SHORT,
        *QUIET,
        "cluster=local",
        f"run_dir={tmp_path}/run",
    ]
    subprocess.run(
        ["sh", "-c", f"ulimit -v 7000000; exec {shlex.join(words)}"], check=True, timeout=90
    )
