import io
import json
import os
import re

import av
import numpy as np
import onnxruntime
import pytest
import timm
import torch
from safetensors.torch import save_file

import greenroom
from greenroom import cli
from greenroom.checkpoints.loading import load_snapshot
from greenroom.commands import eval as eval_command
from learner.augmentation import Augmentation
from replay.table import VALIDATION, Batch
from robots.errors import InputError
from robots.spec import STATE
from tests.mjcf.building import ARM
from tests.running import QUIET, ROOT, kill_tree, launch, metrics, started, summary, train, wait_for

SMALL = [
    "+exp=so101_lift_camera",
    "robot.episode_steps=7",
    "rollout={envs:4,shard_size:2,steps:5}",
    "replay.updates_per_round=2",
    "learner={batch_size:16,image_shift:1,colour_jitter:0.1}",
    "eval={episodes:2,video:false}",
]
PIXELS = ["robot=gym", "robot.id=robots.pixel_task:PixelReach-v0", "eval=none", "total_steps=64"]
PIXELS += ["rollout={envs:2,shard_size:2,steps:16}"]
TASK = """# @package _global_
defaults:
  - override /robot: mujoco
robot: { model: arm.xml, rewards: { pose_error: { weight: -1 } } }
total_steps: 64
rollout: { envs: 2, shard_size: 2, steps: 16 }
eval: { episodes: 0 }
"""
LEARNERS = {
    "ppo": ["policy=cnn", "learner.minibatch_size=32"],
    "sac": ["learner=sac", "learner.batch_size=8", "replay.tables.transitions.min_steps=32"],
}


def test_augmentation_shifts_and_recolours_each_step_and_leaves_the_rest():
    pictures = np.random.default_rng(0).integers(0, 256, (40, 1, 9, 9, 3), np.uint8).repeat(2, 1)
    seen, blank = {"eye": pictures, "joints": np.ones((40, 2))}, np.zeros(40)
    batches = dict.fromkeys(("steps", VALIDATION), Batch(seen, blank, blank, blank, blank))
    shifted = Augmentation(1, 0, np.random.default_rng(0)).batches(batches)
    assert (
        shifted[VALIDATION].observations is seen and shifted["steps"].observations["joints"].all()
    )
    padded = np.pad(pictures, ((0, 0), (0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    moves = [
        [
            (y, x)
            for y in range(3)
            for x in range(3)
            if np.array_equal(new, old[:, y:, x:][:, :9, :9])
        ]
        for new, old in zip(shifted["steps"].observations["eye"], padded, strict=True)
    ]
    assert all(moves) and len({move for (move,) in moves}) == 9
    tinted = Augmentation(0, 0.2, np.random.default_rng(0)).batches(batches)["steps"]
    changes = np.abs(tinted.observations["eye"].astype(int) - pictures).mean(axis=(1, 2, 3, 4))
    assert changes.min() > 0 and changes.max() < 50


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_takes_augmentation(learner, tmp_path):
    plain = train(tmp_path / "a", *PIXELS, *LEARNERS[learner])
    shifted = train(tmp_path / "b", *PIXELS, *LEARNERS[learner], "learner.image_shift=2")
    assert plain["weights_sha256"] != shifted["weights_sha256"]


@pytest.mark.parametrize("frozen", [True, False])
def test_a_backbone_starts_from_its_weights_and_opens_without_them(frozen, tmp_path):
    weights = timm.create_model("test_resnet", num_classes=1000).state_dict()
    save_file(weights, file := tmp_path / "weights.safetensors")
    words = ["policy.backbone=test_resnet", f"policy.backbone_file={file}", "total_steps=60"]
    train(tmp_path / "run", *SMALL, *words, f"policy.freeze_backbone={frozen}")
    file.unlink()
    snapshot, name = load_snapshot(tmp_path / "run"), "conv1.0.weight"
    found = snapshot.weights[f"encoder.images.1.backbone.{name}"]
    assert np.array_equal(found, weights[name]) == frozen
    assert found == pytest.approx(weights[name].numpy(), abs=0.02)
    assert greenroom.train([f"resume={tmp_path}/run", "total_steps=80"])["steps"] == 80


@pytest.mark.parametrize(
    ("word", "message"),
    [("resnet19", "is not timm's. Did you mean .*resnet18"), ("test_resnet", "backbone_file=PATH")],
)
def test_a_backbone_that_cannot_be_had(word, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path, *SMALL, f"policy.backbone={word}", "total_steps=20")


@pytest.mark.slow
@pytest.mark.skipif("GREENROOM_HUB" not in os.environ, reason="GREENROOM_HUB is not set")
def test_a_backbone_from_the_hub(tmp_path):
    words = ["policy.backbone=resnet18.a1_in1k", "total_steps=20", "cluster=inline", "run_dir=run"]
    assert launch(*SMALL, *words, *QUIET, cwd=tmp_path, env={"HF_HUB_OFFLINE": "0"}).returncode == 0
    wanted = timm.create_model("resnet18.a1_in1k", pretrained=True).conv1.weight
    found = load_snapshot(tmp_path / "run").weights["encoder.images.0.backbone.conv1.weight"]
    assert torch.equal(torch.tensor(found), wanted)


def test_a_video_is_large_and_shows_the_policys_own_views(tmp_path, capsys):
    train(tmp_path / "run", *SMALL, "total_steps=20")
    words = [f"checkpoint={tmp_path}/run", f"video={tmp_path}/v.mp4", "robot.renderer=opengl"]
    capsys.readouterr()
    eval_command.main(words)
    assert len(json.loads(capsys.readouterr().out)["returns"]) == 2
    with av.open(io.BytesIO((tmp_path / "v.mp4").read_bytes())) as video:
        frame = next(video.decode(video=0)).to_ndarray(format="rgb24")
    assert frame.shape == (480, 640, 3)
    assert min(frame[top : top + 2, -136:-10].mean() for top in (8, 138, 148, 278)) > 220


def test_the_docs_experiment_trains_a_ppo_teacher_and_a_camera_student(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arm.xml").write_text(ARM)
    (folder := tmp_path / "conf/exp").mkdir(parents=True)
    (folder / "my_task.yaml").write_text(TASK)
    page = (ROOT / "docs/cameras.md").read_text()
    (folder / "student.yaml").write_text(re.search(r"# @package.*?(?=```)", page, re.DOTALL)[0])
    words = ["stages.teacher.learner.minibatch_size=32", "replay.updates_per_round=2"]
    train(run := tmp_path / "run", "+exp=student", *words)
    assert load_snapshot(run / "stages/teacher").inputs == (STATE, "observation.truth")
    assert load_snapshot(run).inputs == ("observation.images.top", STATE)


def test_a_keypoint_policy_exports_as_it_acts(tmp_path):
    train(tmp_path / "run", *SMALL, "total_steps=40")
    assert cli.run(["export", f"checkpoint={tmp_path}/run", f"output={tmp_path}/p.onnx"]) == 0
    policy, rng = greenroom.load_policy(tmp_path / "run"), np.random.default_rng(0)
    seen = {
        f"observation.images.{name}": rng.integers(0, 256, (3, 32, 32, 3), np.uint8)
        for name in ("front", "wrist")
    }
    seen[STATE] = rng.uniform(0, 30, (3, 6)).astype(np.float32)
    (found, *_) = onnxruntime.InferenceSession(tmp_path / "p.onnx").run(None, seen)
    assert found.reshape(3, 6) == pytest.approx(policy.act(seen), abs=1e-3)


def test_training_episodes_can_be_cut_short_while_evaluation_plays_them_whole(tmp_path):
    result = train(tmp_path, *SMALL, "rollout.episode_steps=3", "total_steps=40")
    assert {row["train/length_mean"] for row in metrics(tmp_path, "train/length_mean")} == {3}
    assert result["eval"]["length_mean"] == 7


def test_the_expert_drives_the_first_rounds_only(tmp_path):
    words = ["robot=so101_reach", "learner=dagger", "expert=so101_reach", "eval=none"]
    words += ["rollout={envs:4,shard_size:4,steps:60,by_expert:2}", "replay.updates_per_round=1"]
    train(tmp_path / "run", *words, "total_steps=720")
    rates = [row["train/success_rate"] for row in metrics(tmp_path / "run", "train/success_rate")]
    assert rates == [1, 1, 0]
    with pytest.raises(InputError, match="only learner=dagger has an expert"):
        train(tmp_path / "ppo", "robot=so101_reach", "rollout.by_expert=1")


@pytest.mark.slow
def test_a_camera_run_has_the_same_weights_inline_on_two_actors_and_across_a_kill(tmp_path):
    words = [*SMALL, "total_steps=1200", "checkpoint.every=100"]
    inline = train(tmp_path / "inline", *words)
    with started(*words, *QUIET, "actors.count=2", "run_dir=killed", cwd=tmp_path) as process:
        wait_for(lambda: len(metrics(tmp_path / "killed")) >= 20, process)
        kill_tree(process.pid)
    assert launch("resume=killed", cwd=tmp_path).returncode == 0
    assert 0 < summary(tmp_path / "killed")["resumed_from_step"] < 1200
    assert summary(tmp_path / "killed")["weights_sha256"] == inline["weights_sha256"]
