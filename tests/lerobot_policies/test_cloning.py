"""Cloning by a policy's own optimiser, with its frozen parts stored and sent once."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pytest
import torch

import greenroom
from greenroom import cli
from greenroom.checkpoints.loading import FROZEN_FILE, load_snapshot
from greenroom.cluster.inline import InlineWorker
from learner.preset import PresetOptimiser
from learner.settings import BCSettings
from policies.lerobot.adapter import LeRobotPolicy
from policies.lerobot.settings import LEROBOT_POLICY
from policies.policy import build_policy, to_tensors
from policies.predictor import SENTENCE, read_sentences
from policies.snapshot import Snapshot
from robots.recipe import Recipe
from tests.imitation.homing import record_words
from tests.lerobot_policies import small_models
from tests.lerobot_policies.conftest import ROBOT, TINY
from tests.running import metrics, summary, train

pytestmark = pytest.mark.slow

AUTO = dict.fromkeys(("batch_size", "lr", "schedule", "weight_decay", "max_grad_norm"), "auto")
REST = {"loss": "mse", "noise": None, "update_normalisers": False}
REST |= {"validation_every": 1, "validation_steps": 1}


def built(small, **options):
    torch.manual_seed(0)
    settings = {
        "type": small.type,
        "observations": small.inputs,
        "options": small.options | options,
    }
    return build_policy(Recipe(LEROBOT_POLICY, settings), small.spec)


def test_the_steps_are_those_of_lerobots_optimiser_clipping_and_scheduler():
    small, total = small_models.diffusion(None, None), 6
    ours, theirs = (built(small, scheduler_warmup_steps=2, optimizer_lr=0.01) for _ in "ab")
    preset = PresetOptimiser(ours.training_preset(), BCSettings(**AUTO, **REST), [])
    config = theirs.model.config
    optimiser = config.get_optimizer_preset().build(theirs.model.get_optim_params())
    scheduler = config.get_scheduler_preset().build(optimiser, total)
    seen = {
        k: v.unflatten(0, (-1, 2))
        for k, v in to_tensors(small_models.frames(small.spec, 4)).items()
    }
    actions = torch.rand(2, ours.horizon, 3)
    for step in range(total):
        for policy in (ours, theirs):
            torch.manual_seed(step)
            padding = torch.zeros(2, ours.horizon, dtype=bool)
            (100 * policy.imitation_loss(seen, actions, padding, "mse")).backward()
        rates = preset.rates(step / total)
        assert rates == pytest.approx(scheduler.get_last_lr())
        preset.step(rates)
        assert torch.nn.utils.clip_grad_norm_(theirs.parameters(), 10) > 10
        optimiser.step()
        optimiser.zero_grad()
        scheduler.step()
    changes = [
        (a - b).flatten() for a, b in zip(ours.parameters(), theirs.parameters(), strict=True)
    ]
    assert torch.cat(changes).abs().median() < 1e-6


def test_what_the_user_sets_wins_and_groups_keep_their_proportions():
    policy = built(small_models.act(None, None), optimizer_lr_backbone=1e-6)
    given = AUTO | {"lr": 1e-3, "schedule": "linear", "weight_decay": 0.5}
    preset = PresetOptimiser(policy.training_preset(), BCSettings(**given, **REST), [])
    assert preset.rates(0.25) == pytest.approx([0.75e-3, 0.75e-4])
    assert [group["weight_decay"] for group in preset.optimiser.param_groups] == [0.5, 0.5]


@pytest.mark.parametrize(
    ("words", "size", "rate"),
    [([], 8, 1e-5), (["learner.batch_size=3", "learner.optimiser=adam"], 3, 1e-3)],
)
def test_act_is_cloned_at_its_own_rate_and_batch_size(words, size, rate, reaches, tmp_path, shown):
    data = f"data={{paths:[{reaches}],validation_share:0}}"
    train(tmp_path, "+exp=bc", data, "policy=act", *TINY["act"], "total_updates=1", *words)
    assert [len(seen["observation.state"]) for seen in shown] == [size]
    assert metrics(tmp_path, "learner/lr")[0]["learner/lr"] == pytest.approx(rate)


@pytest.fixture
def shown(monkeypatch):
    seen, loss = [], LeRobotPolicy.imitation_loss

    def noting(policy, observation, *rest):
        seen.append(observation)
        return loss(policy, observation, *rest)

    monkeypatch.setattr(LeRobotPolicy, "imitation_loss", noting)
    return seen


@pytest.mark.parametrize("ids", [["reach out"], ["left", "right"]])
def test_it_learns_with_the_sentences_of_its_data(ids, tmp_path, shown):
    tasks = "tasks.train=[" + ",".join(f"{{id:{name}}}" for name in ids) + "]"
    words = [ROBOT, "expert=so101_reach", "episodes=4", tasks, f"output={tmp_path}/data"]
    assert cli.run(record_words(*words)) == 0
    data = f"data={{paths:[{tmp_path}/data],validation_share:0}}"
    train(tmp_path / "run", "+exp=bc", data, "policy=act", *TINY["act"], "total_updates=4")
    default = load_snapshot(tmp_path / "run").policy.settings["default_task"]
    told = {s for seen in shown if SENTENCE in seen for s in read_sentences(seen[SENTENCE].numpy())}
    assert (default, told) == (ids[0] if len(ids) == 1 else None, {*ids})


@pytest.mark.parametrize("make", [small_models.smolvla, small_models.vqbet])
def test_a_run_resumes_to_the_same_weights_and_frozen_ones_are_stored_and_sent_once(
    make, filmed, tmp_path, monkeypatch
):
    carried, send = defaultdict(list), InlineWorker._send

    def noting(worker, call, method, arguments, patience):
        send(worker, call, method, arguments, patience)
        for value in (*arguments, getattr(call.result(), "snapshot", None)):
            if isinstance(value, Snapshot):
                carried[worker.name].append(any(k.startswith(value.frozen) for k in value.weights))

    monkeypatch.setattr(InlineWorker, "_send", noting)
    small, run = make(tmp_path, monkeypatch), tmp_path / "run"
    options = [f"policy.options.{key}={json.dumps(v)}" for key, v in small.options.items()]
    words = ["+exp=bc", *filmed, "policy=lerobot", f"policy.type={small.type}", *options]
    words += [
        "policy.observations=[observation.state,observation.images.front]",
        "policy.task=lift",
    ]
    words += ["total_updates=6", "checkpoint.every=2", "eval={every:3,episodes:1,video:false}"]
    train(run, *words, "learner={batch_size:2,validation_steps:2}")
    assert carried.keys() == {"the learner", "evaluator 0"}
    assert all(first and later and not any(later) for first, *later in carried.values())
    copies = [*run.glob(f"*/step_*/{FROZEN_FILE}")]
    assert len(copies) >= 4 and len({path.stat().st_ino for path in copies}) == 1
    frozen = load_snapshot(run).frozen
    assert any("vision_model" in name for name in frozen) == (small.type == "smolvla")

    moved = shutil.copytree(run, tmp_path / "moved")
    result = greenroom.train([f"resume={moved}/checkpoints/step_{4:012d}"])
    assert result["weights_sha256"] == summary(run)["weights_sha256"]


def test_a_damaged_copy_of_the_frozen_weights_is_not_linked_to(tmp_path):
    from greenroom.checkpoints.format import CheckpointSeries, SharedArrays

    series, shared = CheckpointSeries(tmp_path), SharedArrays({"w": np.ones(3)}, [tmp_path])
    (series.write(1, {FROZEN_FILE: shared}, 3) / FROZEN_FILE).write_bytes(b"damaged")
    series.write(2, {FROZEN_FILE: shared}, 3)
    assert series.newest(lambda saved: saved.arrays(FROZEN_FILE))["w"].tolist() == [1, 1, 1]
