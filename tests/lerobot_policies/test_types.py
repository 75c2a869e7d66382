"""Every type that can be built small, held against LeRobot's own loaders and `select_action`."""

from pathlib import Path

import numpy as np
import pytest
import torch

from greenroom.checkpoints.loading import load_snapshot
from policies.lerobot.pretrained import write_pretrained
from policies.lerobot.settings import LEROBOT_POLICY
from policies.policy import build_policy, restore_policy, to_tensors
from policies.predictor import NOISE
from policies.runner import PolicyRunner
from replay.datasets.statistics import Statistics
from robots.errors import InputError
from robots.recipe import Recipe
from robots.task import Task
from tests.lerobot_policies.small_models import (
    SENTENCE,
    TYPES,
    InLeRobot,
    frames,
    save_as_lerobot_does,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=TYPES, ids=lambda make: make.__name__)
def small(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        yield request.param(tmp_path_factory.mktemp("parts"), patch)


def assert_acts_as_in_lerobot(snapshot, folder, small, steered):
    """Past the end of two chunks."""
    runner, theirs = PolicyRunner(snapshot), InLeRobot(folder)
    state, played = runner.initial_state(1), []
    steps = frames(small.spec, 2 * runner.chunk + 1)
    for step in range(len(steps.pop("action"))):
        seen = runner.told({k: v[step : step + 1] for k, v in steps.items()}, [Task(SENTENCE)], [0])
        options = {}
        if small.noise:
            start = np.random.default_rng(step).normal(size=(1, small.noise[1])).astype("f4")
            seen |= {NOISE: start} if steered else {}
            options["noise"] = torch.tensor(start * steered).repeat(1, small.noise[0], 1)
        made, state = runner.act(seen, state, np.array([step == 0]), None)
        wanted = theirs.act({key: value[step] for key, value in steps.items()}, **options)
        assert made.actions[0, 0] == pytest.approx(wanted, abs=2e-4)
        played.append(wanted)
    assert np.ptp(played, axis=0).max() > 0.005  # or agreeing would be easy


def samples(small, policy):
    """Two samples as a table gives them, and as LeRobot's dataset does."""
    steps, config, now = to_tensors(frames(small.spec, 40)), policy.model.config, np.array([9, 19])
    steps["action"][:20] = steps["action"][9]  # a table has no past actions: the present stands in
    steps["action"][10:15] += 3
    window = now[:, None] + np.arange(1 - policy.history, 1)
    seen = {key: steps[key][window].squeeze(1) for key in policy.inputs}
    actions = steps["action"][now[:, None] + np.arange(policy.horizon)]
    theirs = {"action": steps["action"][now[:, None] + config.action_delta_indices]}
    theirs["action_is_pad"] = torch.zeros(theirs["action"].shape[:2], dtype=bool)
    for key in policy.inputs:
        deltas = config.observation_delta_indices
        values = steps[key][now if deltas is None else now[:, None] + deltas]
        theirs[key] = values.movedim(-1, -3) / 255 if values.dtype is torch.uint8 else values
    padding = torch.zeros(actions.shape[:2], dtype=bool)
    return (seen, actions, padding), theirs | {"task": [SENTENCE] * 2}


def test_a_folder_of_lerobots_acts_the_same_here_and_when_it_is_exported_again(small, tmp_path):
    snapshot = load_snapshot(save_as_lerobot_does(small, tmp_path / "theirs"))
    assert restore_policy(snapshot).noise_size == (small.noise[1] if small.noise else 0)
    assert_acts_as_in_lerobot(snapshot, tmp_path / "theirs", small, steered=True)
    write_pretrained(snapshot, tmp_path / "ours")
    assert_acts_as_in_lerobot(snapshot, tmp_path / "ours", small, steered=False)


def test_a_new_policy_learns_by_its_own_optimiser_and_acts_the_same_in_lerobot(small, tmp_path):
    settings = {"type": small.type, "options": small.options, "task": SENTENCE}
    torch.manual_seed(0)
    policy = build_policy(
        Recipe(LEROBOT_POLICY, settings | {"observations": small.inputs}), small.spec
    )
    policy.fit({key: Statistics.of(rows) for key, rows in frames(small.spec, 50).items()})
    if not small.clones:
        with pytest.raises(InputError, match="cannot be cloned"):
            policy.training_preset()
        return
    optimiser, first = policy.training_preset().optimiser, policy.snapshot(0)
    before = {key: value.copy() for key, value in first.weights.items()}
    write_pretrained(first, tmp_path / "first")
    ours, theirs = samples(small, policy)
    loaded = InLeRobot(tmp_path / "first")
    torch.manual_seed(0)
    wanted = loaded.model.train()(loaded.before(theirs))[0].item()
    losses = []
    for _ in range(4):  # VQ-BeT goes on from its codebook to its other loss
        torch.manual_seed(0)
        losses.append(policy.imitation_loss(*ours, "mse"))
        losses[-1].backward()
        optimiser.step()
        optimiser.zero_grad()
    assert losses[0].item() == pytest.approx(wanted, rel=1e-3)
    snapshot = policy.snapshot(1)
    moved = [key for key in before if not np.array_equal(snapshot.weights[key], before[key])]
    assert moved and not any(key.startswith(snapshot.frozen) for key in moved)
    write_pretrained(snapshot, tmp_path / "trained")
    assert_acts_as_in_lerobot(snapshot, tmp_path / "trained", small, steered=True)


def test_the_docs_list_it(small):
    page = Path(__file__).parents[2] / "docs/lerobot-policies.md"
    assert f"| `{small.type}` |" in page.read_text()
