"""The success classifier, and the rewards that it gives."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch

from greenroom import cli
from learner.annotators import ClassifierRewards
from policies.classifier import SuccessClassifier
from policies.classifier_file import CLASSIFIER_FILE, read_card
from policies.image_encoders import GridBackbone
from replay.datasets.demonstrations import load_demonstrations
from replay.datasets.settings import DataSettings
from replay.datasets.writer import write_dataset
from replay.episode_rollout import episode_rollout
from replay.table import Draw
from robots.errors import InputError
from tests.datasets import tiny
from tests.imitation import homing
from tests.improving import lamp
from tests.running import metrics, train


@pytest.fixture(scope="module")
def data(marked):
    return load_demonstrations(DataSettings((str(marked),), validation_share=0), 0)


def is_lit(pictures):
    return pictures[..., -1, 0, 0] > 127


def test_it_reports_on_episodes_that_it_was_not_trained_on(classifier):
    report = json.loads((classifier / "report.json").read_text())
    scored = report["held_out"]
    assert (report["trained_on"], scored["episodes"]) == (30, 10)
    assert 0 < scored["successes"] < 10
    assert scored["accuracy"] == scored["precision"] == scored["recall"] == 1


def test_it_takes_larger_frames_than_it_was_trained_on(classifier, data):
    model, episode = SuccessClassifier.load(classifier), data.train.episode(0)
    small = {key: episode.observations[key] for key in model.cameras}
    large = {key: frames.repeat(20, 1).repeat(20, 2) for key, frames in small.items()}
    assert (model.probability(large) == model.probability(small)).all()


def test_demonstrations_get_its_rewards_in_place_of_their_own(classifier, data):
    draw, (camera,) = Draw(200, transitions=True), read_card(classifier).cameras
    table = data.train.annotated([ClassifierRewards(classifier)], draw)
    batch = table.sample(draw, 1, np.random.default_rng(0))
    assert len(table) == len(data.train) and 0 < batch.rewards.mean() < 1
    assert (batch.rewards == is_lit(batch.next_observations[camera])).all()


def test_an_episode_that_the_success_key_ended_goes_on_being_worth_something(classifier, data):
    ended = replace(data.train.episode(0), terminated=True)
    rollout = ClassifierRewards(classifier)(episode_rollout(ended, data.features, 0))
    assert rollout.truncated[-1, 0] and not rollout.terminated.any()


SAC = ["learner=sac", "rollout={envs:2,shard_size:2,steps:8}", "total_steps=48", "eval=none"]
SAC += ["learner.batch_size=8", "replay.tables.transitions={min_steps:16,samples_per_insert:2}"]


def test_sac_learns_the_same_whatever_the_task_itself_pays(classifier, tmp_path):
    def weights(name, *words):
        words = [*lamp.ROBOT, *SAC, f"robot.kwargs.pay={len(name)}", *words]
        return train(tmp_path / name, *words)["weights_sha256"]

    given = f"reward_from={classifier}"
    assert weights("a", given) == weights("bb", given) != weights("c")
    assert metrics(tmp_path / "a", "replay/reward_mean")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*homing.ROBOT, *SAC], "has no such camera"),
        ([*lamp.ROBOT], "reward_from is for learner=sac"),
    ],
)
def test_a_run_that_cannot_use_it_is_refused(words, message, classifier, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", *words, f"reward_from={classifier}")


@pytest.mark.parametrize("kept", [0, 7, 200, -1])
def test_a_file_that_is_cut_short_is_named(kept, classifier, tmp_path):
    (tmp_path / CLASSIFIER_FILE).write_bytes((classifier / CLASSIFIER_FILE).read_bytes()[:kept])
    with pytest.raises(InputError, match="holds no whole classifier"):
        read_card(tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    card = {"classifier": json.dumps({"format_version": 2})}
    safetensors.numpy.save_file({}, tmp_path / CLASSIFIER_FILE, card)
    with pytest.raises(InputError, match="Upgrade Greenroom"):
        read_card(tmp_path)


@pytest.mark.parametrize(
    ("spec", "success", "message"),
    [
        (tiny.FILMED, True, "3 episodes marked as successes and 0 as failures"),
        (tiny.FILMED, None, "3 episodes are marked neither way"),
        (tiny.SPEC, True, "the data offers none"),
    ],
)
def test_data_that_cannot_teach_it(spec, success, message, backbone, tmp_path, capsys):
    write_dataset(tmp_path / "data", spec, tiny.episodes(spec, success=success))
    cli.show_log()
    words = [f"data.paths=[{tmp_path}/data]", f"output={tmp_path}/out", *backbone]
    assert cli.run(["classifier", *words]) == cli.BAD_INPUT
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_it_is_never_overwritten(classifier, marked, tmp_path, capsys):
    copy = shutil.copytree(classifier, tmp_path / "copy")
    assert cli.run(["classifier", f"data.paths=[{marked}]", f"output={copy}"]) == cli.BAD_INPUT
    assert "never overwritten" in capsys.readouterr().err


@pytest.mark.parametrize(("side", "channels"), [(32, 128), (64, 256), (128, 512)])
def test_it_reads_the_last_stage_that_is_still_a_grid(side, channels):
    encoder = GridBackbone("resnet18", None, "backbone")
    assert encoder.features(torch.zeros(2, side, side, 3)).shape == (2, channels * 4 * 4)
