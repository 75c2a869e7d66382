"""What comes from outside: the real `lerobot-train`, a plug-in, and a Python with no extras."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import greenroom
from greenroom import cli
from greenroom.checkpoints.loading import load_snapshot
from robots.errors import InputError
from tests.lerobot_policies import small_models
from tests.lerobot_policies.conftest import ROBOT
from tests.running import QUIET, launch, metrics, summary, train

pytestmark = pytest.mark.slow


def lerobot_train(dataset, output, *words):
    words += ("--dataset.repo_id=someone/lifts", f"--dataset.root={dataset}", "--steps=2")
    words += ("--dataset.video_backend=pyav", "--batch_size=2", "--num_workers=0")
    words += ("--policy.device=cpu", "--policy.push_to_hub=false", f"--output_dir={output}")
    words += ("--trackio.enable=false",)
    command = [sys.executable, "-m", "lerobot.scripts.lerobot_train", *words]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=offline)
    assert done.returncode == 0, done.stderr
    return output


def test_a_run_of_lerobot_train_is_checked_scored_and_trained_on(filmed, tmp_path, capsys):
    robot, data = filmed
    sizes = {"dim_model": 16, "dim_feedforward": 16, "n_encoder_layers": 1, "use_vae": "false"}
    sizes |= {"chunk_size": 20, "n_action_steps": 20, "pretrained_backbone_weights": "null"}
    options = [f"--policy.{key}={value}" for key, value in sizes.items()]
    theirs = lerobot_train(
        data.partition("[")[2][:-1], tmp_path / "act", "--policy.type=act", *options
    )
    assert cli.run(["check", f"checkpoint={theirs}"]) == 0
    capsys.readouterr()
    assert cli.run(["eval", f"checkpoint={theirs}", robot, "episodes=1"]) == 0
    assert len(json.loads(capsys.readouterr().out)["returns"]) == 1

    words = ["+exp=bc", robot, data, f"init_from={theirs}", "total_updates=2", "eval.episodes=0"]
    train(tmp_path / "run", *words, "learner.validation_steps=2")
    before, after = load_snapshot(theirs), load_snapshot(tmp_path / "run")
    assert (before.policy.settings["batch_size"], before.spec.fps) == (2, after.spec.fps)
    assert before.policy.settings["default_task"] == "Lift the cube"
    changes = [np.abs(after.weights[key] - value).max() for key, value in before.weights.items()]
    assert 0 < max(changes) < 3e-5  # two steps at ACT's own rate


def test_a_base_model_that_lerobot_train_fine_tuned_reads_the_robots_own_features(
    filmed, tmp_path, monkeypatch
):
    """The base has other cameras, more of them, and of another size."""
    dataset, images = filmed[1].partition("[")[2][:-1], "observation.images."
    joints = small_models.Feature((6,))
    features = {f"{images}camera{n}": small_models.Feature((48, 48, 3), "uint8") for n in "123"}
    features |= {"observation.state": joints}
    options = small_models.smolvla(tmp_path, monkeypatch).options | {"empty_cameras": 1}
    small = small_models.Small("smolvla", options, tuple(features), features=features)
    base = small_models.save_as_lerobot_does(small, tmp_path / "base")
    names = json.dumps({f"{images}front": f"{images}camera1", f"{images}wrist": f"{images}camera2"})
    run = lerobot_train(dataset, tmp_path / "run", f"--policy.path={base}", f"--rename_map={names}")
    ours = greenroom.load_policy(run)
    assert {*ours.inputs} == {"observation.state", f"{images}front", f"{images}wrist"}
    seen = {key: value[0] for key, value in small_models.frames(ours.spec, 1).items()}
    del seen["action"]
    theirs = small_models.InLeRobot(run / "checkpoints/last/pretrained_model")
    wanted = theirs.act(seen, "Lift the cube", noise=small_models.torch.zeros(1, 6, 8))
    assert ours.act(seen) == pytest.approx(wanted, abs=1e-3)
    assert cli.run(["eval", f"checkpoint={run}", filmed[0], "episodes=1"]) == 0


def test_weights_that_pi0_would_only_warn_of_are_refused(tmp_path, monkeypatch):
    small = small_models.pi0(tmp_path, monkeypatch)
    path = tmp_path / "model/model.safetensors"
    small_models.save_as_lerobot_does(small, path.parent)
    save_file({k: v for k, v in load_file(path).items() if "action_out_proj" not in k}, path)
    with pytest.raises(InputError, match="action_out_proj"):
        load_snapshot(path.parent)


PLUG_IN = {
    "__init__": "from . import configuration_linear",
    "configuration_linear": """
from dataclasses import dataclass, field
from lerobot.configs import NormalizationMode, PreTrainedConfig
from lerobot.optim import SGDConfig

@PreTrainedConfig.register_subclass("linear")
@dataclass
class LinearConfig(PreTrainedConfig):
    rate: float = 0.1
    normalization_mapping: dict[str, NormalizationMode] = field(
        default_factory=lambda: dict.fromkeys(("STATE", "ACTION"), NormalizationMode.MEAN_STD)
    )
    observation_delta_indices = reward_delta_indices = action_delta_indices = None

    def get_optimizer_preset(self): return SGDConfig(lr=self.rate)
    def get_scheduler_preset(self): return None
    def validate_features(self): pass
""",
    "modeling_linear": """
import torch
from lerobot.policies import PreTrainedPolicy
from .configuration_linear import LinearConfig

class LinearPolicy(PreTrainedPolicy):
    config_class, name = LinearConfig, "linear"

    def __init__(self, config, **kwargs):
        super().__init__(config)
        sizes = *config.robot_state_feature.shape, *config.action_feature.shape
        self.layer = torch.nn.Linear(*sizes)

    def get_optim_params(self): return self.parameters()
    def reset(self): pass
    def select_action(self, batch): return self.layer(batch["observation.state"])
    def predict_action_chunk(self, batch): return self.select_action(batch)[:, None]

    def forward(self, batch):
        assert batch["action"].ndim == 2
        return (self.select_action(batch) - batch["action"]).square().mean(), None
""",
    "processor_linear": """
from lerobot.processor.factory import make_default_pre_post_processors

def make_linear_pre_post_processors(config, dataset_stats=None):
    return make_default_pre_post_processors(config, dataset_stats)
""",
}


def test_a_plug_in_is_cloned_on_ray_exported_and_scored(reaches, tmp_path):
    for folder in ("lerobot_policy_linear", "lerobot_policy_linear-1.dist-info"):
        (tmp_path / "site" / folder).mkdir(parents=True)
    (tmp_path / "site" / folder / "METADATA").write_text(
        "Name: lerobot_policy_linear\nVersion: 1\n"
    )
    for name, source in PLUG_IN.items():
        (tmp_path / f"site/lerobot_policy_linear/{name}.py").write_text(source)
    paths = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])

    def command(*words):
        done = launch(*words, cwd=tmp_path, env={"PYTHONPATH": paths})
        assert done.returncode == 0, done.stderr
        return done.stdout

    words = ["+exp=bc", ROBOT, f"data.paths=[{reaches}]", "policy=lerobot", "policy.type=linear"]
    words += ["policy.options.rate=0.2", "total_updates=100", "replay.updates_per_round=10"]
    command(*words, "eval={episodes:2,video:false}", "run_dir=run", *QUIET)
    rows = metrics(tmp_path / "run", "learner/loss")
    assert rows[-1]["learner/loss"] < 0.5 * rows[0]["learner/loss"]
    assert rows[0]["learner/lr"] == pytest.approx(0.2)
    command("export", "checkpoint=run", "format=lerobot", "output=linear")
    score = json.loads(command("eval", "checkpoint=linear", ROBOT, "episodes=2"))
    assert score["returns"] == summary(tmp_path / "run")["eval"]["returns"]


WITHOUT_EXTRAS = """
import json, sys
sys.modules.update(dict.fromkeys(["transformers", "diffusers"]))
from lerobot.configs import PreTrainedConfig
from policies.lerobot.adapter import LeRobotPolicy
from robots.errors import InputError
from robots.spec import Feature, RobotSpec

features = {"observation.state": Feature((6,))}
features["observation.images.a"] = Feature((224, 224, 3), "uint8")
for name in sys.argv[1:]:
    try:
        LeRobotPolicy(RobotSpec("r", features, Feature((6,)), 30), type=name)
    except InputError as error:
        print(error)
"""


def test_a_missing_extra_is_named_with_its_install_command():
    extras = {"diffusion": "diffusion", "smolvla": "smolvla", "pi0": "pi", "pi05": "pi"}
    extras |= {"multi_task_dit": "multi-task-dit", "wall_x": "wallx", "xvla": "xvla"}
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, *extras], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for line, extra in zip(done.stdout.splitlines(), extras.values(), strict=True):
        assert f"pip install 'lerobot[{extra}]'" in line
