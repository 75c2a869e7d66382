"""Greenroom installed outside the checkout. Only its dependencies are borrowed from here."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.running import ROOT, summary

pytestmark = pytest.mark.slow

TASK = """
import gymnasium
gymnasium.register("Mine-v0", "gymnasium.envs.classic_control:CartPoleEnv", max_episode_steps=9)
"""
EXPERIMENT = """
defaults:
  - override /robot: gym
robot: {id: "my_task:Mine-v0"}
total_steps: 4096
wandb: {mode: disabled}
"""


def run(*words, cwd):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    words = list(map(str, words))
    result = subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own."""
    folder = tmp_path_factory.mktemp("repository") / "greenroom"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__", "runs"))
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "All", cwd=folder)
    return folder


@pytest.mark.parametrize(("source", "cluster"), [("wheel", "local"), ("git", "inline")])
def test_an_installed_copy_trains_a_users_own_experiment(source, cluster, repository, tmp_path):
    uv, environment = find_uv_bin(), tmp_path / "environment"
    run(uv, "venv", "--python", sys.executable, environment, cwd=tmp_path)
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    python, package = environment / "bin" / "python", f"git+file://{repository}"
    offline = ["--python", python, "--no-build-isolation", "--no-index", "--no-cache"]
    if source == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, *offline, cwd=repository)
        (package,) = tmp_path.glob("*.whl")
    run(uv, "pip", "install", "--no-deps", *offline, package, cwd=tmp_path)

    (work := tmp_path / "work" / "conf" / "exp").mkdir(parents=True)
    (work / "mine.yaml").write_text(EXPERIMENT)
    (tmp_path / "work" / "my_task.py").write_text(TASK)
    found = run(python, "-c", "import launch, greenroom_link as l; print(l.__file__)", cwd=work)
    assert found.startswith(str(packages))
    page = Path("greenroom/attach/console/page")
    assert {f.name for f in (packages / page).iterdir()} == {
        f.name for f in (ROOT / page).iterdir()
    }
    command = environment / "bin" / "greenroom"
    run(command, "+exp=mine", f"cluster={cluster}", "run_dir=run", cwd=tmp_path / "work")
    assert summary(tmp_path / "work" / "run")["status"] == "success"
