"""A model that LeRobot saved, as a snapshot. Neither LeRobot nor torch is needed to read it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from greenroom.checkpoints.lerobot_card import read_card
from policies.lerobot.settings import (
    ACTION,
    LEROBOT_POLICY,
    RUN_FIELDS,
    STATISTICS,
    LeRobotSettings,
    feature_type,
    statistics_name,
)
from policies.snapshot import Snapshot
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import Arrays

_PLAIN_STEPS = {"rename_observations_processor", "to_batch_processor", "device_processor"}
_NORMALISERS = {"normalizer_processor", "unnormalizer_processor"}


def read_lerobot_model(folder: Path) -> Snapshot:
    card = read_card(folder)  # finds damaged files, and names where there are any
    config = json.loads((folder / "config.json").read_bytes())
    if config.get("type") not in ("act", "diffusion"):
        raise InputError(
            f"{folder} holds a LeRobot policy of the type {config.get('type')}. Greenroom runs act "
            "and diffusion."
        )
    modes, statistics = _normaliser(folder / "policy_preprocessor.json")
    statistics |= _normaliser(folder / "policy_postprocessor.json")[1]
    options = {key: value for key, value in config.items() if key not in RUN_FIELDS}
    options["normalization_mapping"] = modes
    weights = {
        "model." + name.replace("_orig_mod.", ""): value  # torch.compile adds that
        for name, value in _arrays(folder / "model.safetensors").items()
    }
    for position, key in enumerate((*card.inputs, ACTION)):
        names = [f"{key}.{name}" for name in STATISTICS.get(modes.get(feature_type(key), ""), ())]
        if lacking := [
            name for name in names if not np.isfinite(statistics.get(name, np.nan)).all()
        ]:
            raise InputError(f"{folder} lacks the statistics {', '.join(lacking)}.")
        if names:
            pair = [statistics[name].ravel() for name in names]
            weights[statistics_name(position)] = np.array(pair, np.float32)
    settings = {"type": config["type"], "observations": list(card.inputs), "options": options}
    LeRobotSettings(**settings).inputs(card.spec)
    spec = replace(card.spec, name=card.spec.name or "a LeRobot robot")
    return Snapshot(0, weights, spec, Recipe(LEROBOT_POLICY, settings), card.inputs)


def _normaliser(path: Path) -> tuple[dict[str, str], Arrays]:
    """A processor's modes and statistics. One that does anything more is refused."""
    if not path.is_file():
        raise InputError(
            f"{path} is missing. For a model from before LeRobot had processors, run "
            "python -m lerobot.processor.migrate_policy_normalization."
        )
    found: tuple[dict[str, str], Arrays] = {}, {}
    for step in json.loads(path.read_bytes())["steps"]:
        name, config = step.get("registry_name") or step.get("class"), step.get("config", {})
        partial = config.get("rename_map") or config.get("normalize_observation_keys")
        if name not in _PLAIN_STEPS | _NORMALISERS or partial:
            raise InputError(f"{path} has a step that Greenroom cannot follow: {name}, {config}.")
        if name in _NORMALISERS:
            stored = _arrays(path.with_name(step["state_file"])) if "state_file" in step else {}
            found = config["norm_map"], stored
    return found


def _arrays(path: Path) -> Arrays:
    try:
        return safetensors.numpy.load_file(path)
    except TypeError:  # numpy has no bfloat16
        from safetensors.torch import load_file

        return {name: tensor.float().numpy() for name, tensor in load_file(path).items()}
    except OSError as error:
        raise InputError(f"{path} is missing or damaged ({error}).") from error
