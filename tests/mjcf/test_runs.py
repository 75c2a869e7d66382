import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import greenroom
from examples.walking.plain_mujoco import play
from greenroom import cli
from greenroom.checkpoints.loading import load_snapshot
from learner.symmetry import Mirror
from policies.policy import restore_policy
from robots.errors import InputError
from robots.mjcf.loading import QUADRUPED
from robots.spec import STATE
from tests.mjcf.building import ARM, SMALL_WALK, walker
from tests.robots.simulated import start
from tests.running import QUIET, ROOT, launch, metrics, summary, train

TERMS = "from helpers import FACTOR\n\n\ndef tall(sim):\n    return FACTOR * sim.base_height\n"


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    """A finished run that was moved, and whose model and modules are gone from where they were."""
    home, other = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("other")
    (home / "dog/scenes").mkdir(parents=True)
    shutil.copy(QUADRUPED, home / "dog/body.xml")
    (home / "dog/scenes/flat.xml").write_text('<mujoco><include file="../body.xml"/></mujoco>')
    (home / "my_terms.py").write_text(TERMS)
    (home / "helpers.py").write_text("FACTOR = 2\nopen('imported', 'w').close()\n")
    words = ["robot.model=dog/scenes/flat.xml", "robot.rewards.tall={term:my_terms.tall}"]
    words += ["total_steps=128", "cluster=inline", "run_dir=run"]
    done = launch(*SMALL_WALK, *words, *QUIET, cwd=home)
    assert done.returncode == 0 and done.stderr.count("robot.feet: ") == 1, done.stderr
    shutil.move(home / "run", other / "run")
    shutil.rmtree(home)
    return other


def test_a_run_folders_code_is_imported_only_when_asked_for(elsewhere):
    refused = launch("eval", "checkpoint=run", cwd=elsewhere)
    assert refused.returncode == 2 and "import it with trust_code=true" in refused.stderr
    assert not (elsewhere / "imported").exists()
    scored = launch("eval", "checkpoint=run", "trust_code=true", cwd=elsewhere)
    final = summary(elsewhere / "run")["eval"]
    assert json.loads(scored.stdout)["metrics"] == final["metrics"]
    assert final["metrics"]["reward/tall"] > 0.4 and (elsewhere / "imported").exists()
    resumed = launch("resume=run", "total_steps=192", "trust_code=true", cwd=elsewhere)
    assert resumed.returncode == 0 and summary(elsewhere / "run")["steps"] == 192


def in_plain_mujoco(run_dir, folder, episodes):
    assert cli.run(["export", f"checkpoint={run_dir}", f"output={folder}/policy.onnx"]) == 0
    floor = '<worldbody><geom type="plane" size="0 0 1"/>'
    (folder / "on_floor.xml").write_text(QUADRUPED.read_text().replace("<worldbody>", floor))
    return play(f"{folder}/policy.onnx", f"{folder}/on_floor.xml", episodes)


def test_go1s_meshes_and_licence_are_kept(samples, tmp_path):
    original = samples / "models/unitree_go1"
    train(tmp_path, *SMALL_WALK, f"robot.model={original}/scene.xml", "total_steps=1", "eval=none")
    (kept,) = tmp_path.glob("models/*/unitree_go1")
    for name in ("scene.xml", "go1.xml", "assets/trunk.stl", "LICENSE"):
        assert (kept / name).read_bytes() == (original / name).read_bytes()


def test_symmetry_makes_both_sides_act_alike(tmp_path):
    robot = walker(size=64)
    seen, mirrors = torch.tensor(start(robot)[STATE]), robot.spec.setup["mirror"]

    def lopsidedness(weight):
        words = [f"learner.symmetry={weight}", "total_steps=1280", "eval=none"]
        train(run := tmp_path / str(weight), *SMALL_WALK, *words)
        policy = restore_policy(load_snapshot(run))
        other = policy({STATE: Mirror(mirrors[STATE])(seen)})
        return (Mirror(mirrors["action"])(policy({STATE: seen})) - other).abs().mean()

    assert lopsidedness(1000) < lopsidedness(0) / 2


def test_symmetry_is_refused_where_no_mirror_image_is_known(tmp_path):
    with pytest.raises(InputError, match=r"needs the mirror image of observation\.state, action"):
        train(tmp_path, "+exp=pendulum", "learner.symmetry=1", "total_steps=1")


def test_the_student_is_blind_and_recurrent_and_its_teacher_is_not(tmp_path):
    teacher = "{total_steps:64,rollout:{envs:4,shard_size:4,steps:16},eval:{episodes:0},"
    teacher += "learner:{minibatch_size:32}}"
    words = [
        f"stages.teacher={teacher}",
        "total_steps=64",
        "rollout={envs:2,shard_size:2,steps:32}",
    ]
    train(tmp_path, "+exp=walk_rough", *words, "replay.updates_per_round=2", "eval=none")
    assert "observation.heights" in load_snapshot(tmp_path / "stages/teacher").inputs
    assert metrics(tmp_path / "stages/teacher")[0]["curriculum/step_height"] == 0.01
    student = greenroom.load_policy(tmp_path)
    seen = np.ones(student.spec.observations[STATE].shape)
    assert student.inputs == (STATE,) and not np.array_equal(student.act(seen), student.act(seen))


@pytest.mark.slow
def test_our_quadruped_learns_to_follow_its_commands(tmp_path):
    words = ["total_steps=1e6", "eval.episodes=20", "eval.video=false"]
    final = train(tmp_path / "run", "+exp=walk", *words)["eval"]
    assert final["success_rate"] >= 0.9
    assert final["metrics"]["velocity_error"] < final["metrics"]["command_speed"] / 2
    plain = in_plain_mujoco(tmp_path / "run", tmp_path, 10)
    assert plain["stayed_up"] >= 0.9 and plain["velocity_error"] < plain["command_speed"] / 2


@pytest.mark.slow
def test_the_tutorial_teaches_the_makers_arm_to_reach(samples, tmp_path):
    tutorial = (ROOT / "docs/mujoco.md").read_text().split("\n## ")[1]
    blocks = re.findall(r"```(\w+)\n(.*?)```", tutorial, re.DOTALL)
    assert sum(len(text.splitlines()) for _, text in blocks) < 40
    (tmp_path / "so101").symlink_to(samples / "models/so101")
    (tmp_path / "conf/exp").mkdir(parents=True)
    files, names = dict(blocks), {"yaml": "conf/exp/reach.yaml", "python": "my_terms.py"}
    for kind, name in names.items():
        assert f"`{name}`" in tutorial
        (tmp_path / name).write_text(files[kind])
    words = files["sh"].split()[3:]
    assert launch(*words, *QUIET, cwd=tmp_path).returncode == 0
    final = summary(tmp_path / "runs/reach")["eval"]
    assert final["success_rate"] >= 0.9 and "reward/calm" in final["metrics"]


STEERED = """
import sys, glfw, mujoco.viewer
from greenroom import cli
from robots.mjcf.filming import Stage

launch_passive, show, held = mujoco.viewer.launch_passive, Stage.show, {}

def opened(*arguments, key_callback, **settings):
    for key in (glfw.KEY_UP, glfw.KEY_ENTER, glfw.KEY_UP, glfw.KEY_UP, glfw.KEY_RIGHT, glfw.KEY_A):
        key_callback(key)
    held["window"] = launch_passive(*arguments, key_callback=key_callback, **settings)
    return held["window"]

def shown(stage, data, view, scene, row):
    show(stage, data, view, scene, row)
    if stage._sim.steps[0] == 20:  # past the time limit
        print(stage._sim.command("velocity").tolist(), scene.ngeom, data.qpos[2] > 0.2)
        held["window"].close()

mujoco.viewer.launch_passive, Stage.show = opened, shown
sys.exit(cli.run(["eval", "checkpoint=run", "viewer=true", "trust_code=true"]))
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs xvfb-run for a screen")
def test_the_viewer_takes_the_command_from_the_keys(elsewhere):
    command = ["xvfb-run", "-a", sys.executable, "-c", STEERED]
    done = subprocess.run(command, cwd=elsewhere, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "[[0.2, 0.0, -0.2]] 2 True\n"), done.stderr


def test_the_viewer_says_what_it_needs(tmp_path, monkeypatch, capsys):
    (tmp_path / "arm.xml").write_text(ARM)
    words = ["robot=mujoco", f"robot.model={tmp_path}/arm.xml", "total_steps=1", "eval=none"]
    train(tmp_path / "run", *words)
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert cli.run(["eval", f"checkpoint={tmp_path}/run", "viewer=true"]) == 2
    assert "needs a screen" in capsys.readouterr().err
