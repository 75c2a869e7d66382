"""The Python names, config keys and commands that the release documented."""

import inspect
import json
import pkgutil
import subprocess
import sys
from inspect import Parameter
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import yaml

import greenroom
from tests.release import readings
from tests.release.peers import PATIENT, virtual_arm
from tests.release.readings import STORED, command, copied, released
from tests.running import QUIET, launch, metrics, summary

BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
BY_NAME = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


def assert_takes(function, parameters):
    """Every call that fitted `parameters` fits: the least, all by position and all by name."""
    signature = inspect.signature(function)
    kinds = {parameter.kind.name for parameter in signature.parameters.values()}
    assert {kind for _, kind, _ in parameters if kind.startswith("VAR_")} <= kinds
    for given in ([p for p in parameters if p[2]], parameters):
        for positional in (BY_POSITION, ("POSITIONAL_ONLY",)):
            values = [name for name, kind, _ in given if kind in positional]
            keywords = {name: name for name, kind, _ in given if kind in BY_NAME}
            bound = signature.bind(*values, **{k: k for k in keywords if k not in values})
            for name, value in bound.arguments.items():
                if signature.parameters[name].kind is Parameter.POSITIONAL_OR_KEYWORD:
                    assert value == name, f"{name} has taken the place of {value}"


@pytest.mark.parametrize("name", released("python_names"))
def test_a_public_name_imports_and_takes_its_arguments(name):
    thing, facts = pkgutil.resolve_name(name), released("python_names")[name]
    if "value" in facts:
        assert thing == facts["value"]
    if "parameters" in facts:
        assert_takes(thing, facts["parameters"])
    if "abstract" in facts:  # a user's subclass has no others
        assert set(getattr(thing, "__abstractmethods__", ())) <= set(facts["abstract"])


def test_a_loaded_policy_has_its_members():
    policy = greenroom.load_policy(path=STORED / "policies/discrete")
    assert policy.act(observation=np.zeros((3, 4)), task=None).shape[0] == 3
    assert list(policy.inputs) == list(policy.spec.observations) == ["observation.state"]
    assert isinstance(policy.to_torch(), pkgutil.resolve_name("policies.policy:Policy"))


def test_the_pixel_task_keeps_its_id():
    assert gymnasium.make("robots.pixel_task:PixelReach-v0").reset(seed=0)


@pytest.mark.parametrize("choice", released("config_choices"))
def test_a_choice_composes_and_takes_every_key_that_it_had(choice):
    printed = command("--cfg", *choice.split(), *released("config_choices")[choice])
    assert {"robot", "policy", "learner"} <= yaml.safe_load(printed).keys()


@pytest.mark.parametrize(
    "words",
    [
        "teleop=so101_leader teleop.port=/dev/ttyACM1 teleop.id=mine teleop.calibration_dir=here",
        "teleop=keyboard teleop.use_gripper=false",
        "teleop=gamepad teleop.use_gripper=false",
    ],
)
def test_a_teleoperator_composes_with_its_keys(words):
    """With no robot, `check` opens no device."""
    command("check", f"checkpoint={STORED / 'policies/mlp'}", "role=record", *words.split())


@pytest.mark.slow
def test_the_example_as_released_learns_from_its_own_folder(tmp_path):
    words = ["+exp=slide", "cluster=inline", f"run_dir={tmp_path / 'run'}", *QUIET]
    done = launch(*words, cwd=copied("extending", tmp_path))
    assert done.returncode == 0, done.stderr
    assert metrics(tmp_path / "run")[0]["train/success_rate"] < 0.4
    assert summary(tmp_path / "run")["eval"]["success_rate"] >= 0.9


@pytest.mark.slow
def test_train_sweeps_over_an_experiment_in_a_config_dir(tmp_path):
    (tmp_path / "own/exp").mkdir(parents=True)
    (tmp_path / "own/exp/mine.yaml").write_text("defaults: [cartpole, _self_]\ntotal_steps: 1")
    words = ["+exp=mine", "rollout={envs:16,steps:16}", "eval=none", "cluster=inline"]
    command("train", "--multirun", "--config-dir", "own", *words, *QUIET, "seed=1,2", "run_dir=all")
    assert [summary(tmp_path / "all" / name)["steps"] for name in "01"] == [256, 256]


@pytest.mark.slow
def test_eval_takes_its_keys():
    words = [f"checkpoint={STORED / 'policies/discrete'}", "episodes=3", "seed=0"]
    words += ["robot=gym", "robot.id=CartPole-v1", "eval.block_size=2", "tasks.test=[{id:a}]"]
    score = json.loads(command("eval", *words, "output=score.json"))
    assert score == json.loads(Path("score.json").read_text()) and len(score["returns"]) == 3

    words = [f"checkpoint={STORED / 'runs/few_shot_with_stages'}", "tasks.shots=1"]
    shown = f"data.paths=[{STORED / 'datasets/recorded'}]"
    assert "left" in json.loads(command("eval", *words, shown, "mismatched=false"))["tasks"]


@pytest.mark.slow
def test_export_writes_both_formats():
    checkpoint = STORED / "policies/mlp"
    command("export", f"checkpoint={checkpoint}", "format=onnx", "output=mlp.onnx")
    model, policy = onnxruntime.InferenceSession("mlp.onnx"), greenroom.load_policy(checkpoint)
    seen = {key: np.ones((2, *policy.spec.observations[key].shape), "f4") for key in policy.inputs}
    assert model.run(["action"], seen)[0] == pytest.approx(policy.act(seen), abs=1e-3)
    metadata = model.get_modelmeta().custom_metadata_map
    assert {"greenroom.spec", "greenroom.format_version"} <= metadata.keys()

    command("export", f"checkpoint={STORED / 'policies/act'}", "format=lerobot", "output=act")
    assert json.loads(Path("act/config.json").read_text())["type"] == "act"


@pytest.mark.slow
def test_record_takes_its_keys():
    words = ["episodes=2", "noise=0.1", "only_successes=false", "attempts=2", "seed=1"]
    words += ["output=data", "run_dir=recording", "cluster=inline", "faults.retries=1"]
    command("record", f"checkpoint={STORED / 'policies/discrete'}", *words)
    command("record", "resume=recording")
    assert len(readings.dataset("data")["episodes"]) == 2
    expert = ["robot=so101_reach", "expert=so101_reach", "cluster=inline"]
    command("record", *expert, "episodes=1", "output=shown")
    assert len(readings.dataset("shown")["episodes"]) == 1


def test_dataset_takes_its_keys():
    words = [f"path={STORED / 'datasets/played'}", "to=v3.0", "output=plain", "cameras=[]"]
    command("dataset", *words, "fps=30", "unsquash=false")
    first, _ = readings.dataset("plain")["episodes"]
    assert first["observations"].keys() == {"observation.state", "observation.environment_state"}


def test_report_compares_stored_runs():
    runs = f"runs=[{STORED / 'runs/ppo_reach'},{STORED / 'runs/sac_lift'}]"
    command("report", runs, "output=both.html")
    assert all(name in Path("both.html").read_text() for name in ("ppo_reach", "sac_lift"))


def test_the_link_client_takes_its_options():
    words = [sys.executable, "-m", "greenroom_link", "--help"]
    options = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    names = "envs processes kwargs seed text ca-file no-reuse timeout patience"
    for name in names.split():
        assert f"--{name}" in options


@pytest.mark.slow
def test_a_users_copy_of_the_arms_config_passes_the_check_and_plays(tmp_path):
    (tmp_path / "conf/robot").mkdir(parents=True)
    (tmp_path / "conf/robot/my_arm.yaml").write_bytes((STORED / "my_arm.yaml").read_bytes())
    with virtual_arm(tmp_path / "arm", "start=[0,-98,82,78,0,2]") as arm:
        words = ["robot=my_arm", *arm, *PATIENT, f"checkpoint={STORED / 'policies/mlp'}"]
        words += ["robot.time_limit=10", "role=evaluate", "snapshot=latest", "episodes=1"]
        words += ["wait=false", "rejoin=false", "episodes_dir=kept", "output=played", "seed=3"]
        words += ["task.id=left", "task.params={goal:[0.2,0.15,0.1]}", "link.timeout=2"]
        words += ["link.ca_file=null", f"dataset={STORED / 'datasets/recorded'}"]
        command("check", *words)
        done = launch("attach", *words, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (episode,) = readings.dataset(tmp_path / "played")["episodes"]
    assert episode["steps"]["actions"][0] == [10, 6] and episode["task"][0] == "left"
    (kept,) = tmp_path.glob("kept/*/evaluate")
    assert len(readings.journal(kept)) == 1

    def events(path):
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]]

    def fields(log):
        return {(event["event"], key) for event in log for key in event}

    now = events(tmp_path / "arm/bus.jsonl")
    assert fields(now) >= fields(events(STORED / "bus.jsonl"))
