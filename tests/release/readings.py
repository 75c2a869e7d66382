"""What a user gets from the stored files. `make_stored.py` noted what the release got."""

import io
import json
import shutil
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import greenroom
from replay.datasets.reader import open_dataset
from tests.release.internals import journal_episodes
from tests.running import metrics

STORED = Path(__file__).with_name("stored")
OWN_LEDGER = "experience.path=ledger.jsonl"  # a stored run names one where it was made
PICTURES = 0.02  # the tolerance for them: video codecs round differently on each CPU
STEP_ARRAYS = (
    *("actions", "requested_actions", "rewards", "interventions"),
    *("sampled_actions", "log_probs", "versions"),
)


@cache
def released(name):
    return json.loads((STORED / f"{name}.json").read_text())


def assert_holds(found, wanted, tolerance=0.0, where="it"):
    """Everything in `wanted` is in `found`, whose mappings may have gained keys."""
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert key in found, f"{where} has lost {key}"
            allowed = PICTURES if key.startswith("observation.images.") else tolerance
            assert_holds(found[key], value, allowed, f"{where}[{key}]")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), where
        for index, value in enumerate(wanted):
            assert_holds(found[index], value, tolerance, f"{where}[{index}]")
    elif isinstance(wanted, float):
        assert found == pytest.approx(wanted, rel=tolerance, abs=tolerance), where
    else:
        assert found == wanted, where


def copied(name, folder):
    return shutil.copytree(STORED / name, folder / Path(name).name)


def command(*words, status=0):
    """What the installed `greenroom` command prints, run in this process to save its imports."""
    (script,) = entry_points(group="console_scripts", name="greenroom")
    with (
        patch.object(sys, "argv", ["greenroom", *map(str, words)]),
        patch.object(sys, "path", sys.path.copy()),
        redirect_stdout(io.StringIO()) as printed,
        pytest.raises(SystemExit) as ending,
    ):
        script.load()()
    assert ending.value.code == status, words
    return printed.getvalue()


def actions(checkpoint):
    """Five in a row, so that histories fill and chunks run out."""
    policy, task = greenroom.load_policy(checkpoint), None
    if "observation.task" in policy.inputs:
        few_shot = "few_shot" in checkpoint.name
        task = policy.demonstrated(STORED / "datasets/recorded") if few_shot else "left"
    features = {key: policy.spec.observations[key] for key in policy.inputs}
    features.pop("observation.task", None)
    policy.reset()
    seen = ({key: _wave(f, step) for key, f in features.items()} for step in range(5))
    return [policy.act(observation, task).tolist() for observation in seen]


def _wave(feature, step):
    wave = np.sin(np.arange(np.prod(feature.shape)) + 2.0 * step).reshape(feature.shape)
    return (127.5 + 127 * wave if np.dtype(feature.dtype) == np.uint8 else wave).astype(
        feature.dtype
    )


def scores(checkpoint):
    return json.loads(command("eval", f"checkpoint={checkpoint}"))["returns"]


def ending(run_dir):
    """How a resumed run went, and what it came to."""
    summary = json.loads((run_dir / "summary.json").read_text())
    played = metrics(run_dir, "train/return_mean")
    return {
        **{key: summary[key] for key in ("status", "resumed_from_step", "steps")},
        "training_returns": [[row["step"], row["train/return_mean"]] for row in played],
        "evaluation_returns": summary["eval"]["returns"],
        "actions": actions(run_dir),
    }


def resumed(run_dir):
    greenroom.train([f"resume={run_dir}", OWN_LEDGER])
    return ending(run_dir)


def journal(folder):
    return [_outline(episode) for episode in journal_episodes(folder)]


def dataset(folder):
    opened = open_dataset(folder)
    return {
        "fps": opened.spec.fps,
        "action_names": list(opened.spec.action.names or ()),
        "episodes": [_outline(episode) for episode in opened.episodes()],
    }


def _outline(episode):
    steps = {name: getattr(episode, name) for name in STEP_ARRAYS}
    groups = {
        "steps": {name: array for name, array in steps.items() if array is not None},
        "observations": episode.observations,
        "final": episode.final_observation or {},
    }
    return {
        **{key: getattr(episode, key) for key in ("id", "terminated", "success", "interrupted")},
        "task": json.loads(json.dumps([episode.task.id, dict(episode.task.params)])),
        **{name: {k: _digest(v) for k, v in arrays.items()} for name, arrays in groups.items()},
    }


def _digest(array):
    """The shape, the type, and a mean that changes if any element does or if two swap."""
    weights = np.arange(1, array.size + 1)
    mean = float(np.average(array.ravel(), weights=weights))
    return [list(array.shape), str(array.dtype), mean]
