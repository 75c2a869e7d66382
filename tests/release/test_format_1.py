"""Runs that were stopped half-way and stored in format 1. Never make these files again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import greenroom
from greenroom.checkpoints.run_folder import RunFolder
from greenroom.config.resuming import resumed_config
from greenroom.run.resumable import stored_config
from tests.running import metrics

# What each policy did, when it was stored, for an observation running evenly from -1 to 1.
ACTIONS = {"ppo": [0.359325, 0.24003, -0.438226], "sac": [-0.011892]}


@pytest.mark.slow
@pytest.mark.parametrize("name", ACTIONS)
def test_a_format_1_run_still_acts_the_same_and_resumes(name, tmp_path):
    run_dir = shutil.copytree(Path(__file__).with_name("format_1") / name, tmp_path / name)
    policy = greenroom.load_policy(run_dir)
    (size,) = policy.spec.observations["observation.state"].shape
    assert policy.act(np.linspace(-1, 1, size)) == pytest.approx(ACTIONS[name], abs=1e-5)

    summary = greenroom.train([f"resume={run_dir}"])
    assert (summary["resumed_from_step"], summary["status"]) == (32, "success")
    assert [row["step"] for row in metrics(run_dir, "lag/max")] == [16, 32, 48, 64]


def test_a_format_1_sac_run_goes_on_without_what_came_later(tmp_path):
    run_dir = shutil.copytree(Path(__file__).with_name("format_1") / "sac", tmp_path / "sac")
    with RunFolder.open(run_dir).closed_on_error() as folder:
        config = resumed_config(stored_config(folder), run_dir, (), ())
        folder.close()
    own = config.algorithm.settings
    assert (own["shared_encoder"], own["n_step"], own["critic_norm"]) == (False, 1, "layer")
    assert (config.learner.image_shift, config.replay.hindsight) == (0, False)
