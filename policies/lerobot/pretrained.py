"""To and from the folders that LeRobot's `from_pretrained` and its processors load."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lerobot.policies import get_policy_class
from safetensors import safe_open

from policies.lerobot.adapter import LeRobotPolicy
from policies.lerobot.factory import lerobot_errors, make_config
from policies.lerobot.processors import ARCHIVE, packed, read_pipelines
from policies.policy import restore_policy, to_array
from policies.snapshot import Snapshot
from robots.errors import InputError
from robots.spec import Arrays


def write_pretrained(snapshot: Snapshot, folder: Path) -> None:
    policy = restore_policy(snapshot)
    assert isinstance(policy, LeRobotPolicy)
    with lerobot_errors(policy.settings.type):
        policy.model.save_pretrained(folder)
        policy.processors.write(folder)


def read_pretrained(folder: Path, name: str, options: Mapping[str, Any]) -> Arrays:
    """A `LeRobotPolicy`'s weights. `options` are those of the folder's config."""
    config = make_config(name, options)
    config.pretrained_path = folder
    try:
        with lerobot_errors(name), torch.random.fork_rng(devices=[]):
            model = get_policy_class(name).from_pretrained(folder, config=config, strict=True)
    except RuntimeError as error:
        raise _misfit(folder, " ".join(str(error).split())[:300]) from error
    _require_loaded(model, folder)
    weights = {f"model.{key}": value for key, value in model.state_dict().items()}
    weights[ARCHIVE] = packed(read_pipelines(model.config, folder, "cpu"))
    # torch.compile adds that to a name.
    return {key.replace("_orig_mod.", ""): to_array(value) for key, value in weights.items()}


def _require_loaded(model: Any, folder: Path) -> None:
    """Some types, such as pi0, only print that they have kept their random weights."""
    stored: dict[str, list[int]] = {}
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            stored |= {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
    own = {key: list(value.shape) for key, value in model.state_dict().items()}
    for key in sorted(key for key in own.keys() & stored.keys() if own[key] != stored[key]):
        raise _misfit(folder, f"{key} has the shape {stored[key]}, where {own[key]} is wanted.")
    # A type may rename its weights as it loads them, so the others are known by their shapes.
    shapes = {tuple(shape) for shape in stored.values()}
    for key, parameter in model.named_parameters():
        if parameter.requires_grad and tuple(parameter.shape) not in shapes:
            raise _misfit(folder, f"it holds nothing for {key}.")


def _misfit(folder: Path, problem: str) -> InputError:
    return InputError(f"The saved weights do not fit the config in {folder}: {problem}")
