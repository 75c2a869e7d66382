"""A model that LeRobot saved, as a policy card and as a snapshot, read without LeRobot."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from actors.robot.card import PolicyCard, dataset_version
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
from robots.json_files import read_json
from robots.lfs import LFS_ADVICE, is_lfs_pointer
from robots.recipe import Recipe
from robots.spec import Arrays, Feature, RobotSpec

_PLAIN_STEPS = {"rename_observations_processor", "to_batch_processor", "device_processor"}
_NORMALISERS = {"normalizer_processor", "unnormalizer_processor"}


def lerobot_folder(path: Path) -> Path | None:
    """The folder that holds the model, if `path` is a LeRobot model, checkpoint or run."""
    for folder in (path, path / "pretrained_model", path / "checkpoints/last/pretrained_model"):
        if any((folder / name).exists() for name in ("model.safetensors", "train_config.json")):
            return folder
    return path if (path / "policy_preprocessor.json").exists() else None


def read_card(folder: Path, dataset: Path | None = None) -> PolicyCard:
    """It stores no joint names, units or rate. Its training data may give the first and last."""
    try:
        return _read_card(folder, dataset)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The JSON files in {folder} are damaged ({error!r}).") from error


def action_extent(folder: Path) -> np.ndarray | None:
    """`[2, action]` the least and the greatest action of its training data, if it kept them."""
    statistics = _statistics(folder, "policy_postprocessor.json")
    ends = [statistics.get(f"{ACTION}.{end}") for end in ("min", "max")]
    return None if any(end is None for end in ends) else np.reshape(np.array(ends), (2, -1))


def _read_card(folder: Path, dataset: Path | None) -> PolicyCard:
    config = _json(folder / "config.json")
    _arrays(folder / "model.safetensors", load=False)
    listed = config["input_features"] | {ACTION: config["output_features"][ACTION]}
    statistics = dict.fromkeys(listed, _statistics(folder, "policy_preprocessor.json"))
    statistics[ACTION] = _statistics(folder, "policy_postprocessor.json")
    modes = config.get("normalization_mapping", {})
    missing = [
        key
        for key, feature in listed.items()
        for name in STATISTICS.get(modes.get(feature["type"]), ())
        if not np.isfinite(statistics[key].get(f"{key}.{name}", np.nan)).all()
    ]
    repo_id, root = training_dataset(folder)
    info_path = (dataset or root) / "meta/info.json"
    info = _json(info_path) if info_path.is_file() else {}
    features = {}
    for key, feature in listed.items():
        shape = tuple(feature["shape"])
        if feature["type"] == "VISUAL":
            features[key] = Feature((*shape[1:], shape[0]), "uint8")
            continue
        names = _names(info.get("features", {}).get(key, {}).get("names"), shape)
        if key == ACTION:
            names = _names(config.get("action_feature_names"), shape) or names
        features[key] = Feature(shape, names=names)
    action = features.pop(ACTION)
    return PolicyCard(
        RobotSpec(info.get("robot_type") or "", features, action, info.get("fps")),
        tuple(features),
        tuple(dict.fromkeys(missing)),
        config.get("device"),
        {repo_id: dataset_version(root)} if repo_id else {},
    )


def training_dataset(folder: Path) -> tuple[str | None, Path]:
    """Its id, and where it would lie.

    Read as plain JSON, since LeRobot's own parser refuses its older files.
    """
    path = folder / "train_config.json"
    section = _json(path).get("dataset", {}) if path.is_file() else {}
    hub = Path(os.environ.get("HF_HOME", "~/.cache/huggingface"))
    home = Path(os.environ.get("HF_LEROBOT_HOME", hub / "lerobot")).expanduser()
    repo_id = section.get("repo_id") and str(section["repo_id"])
    return repo_id, Path(section.get("root") or home / str(repo_id))


def _statistics(folder: Path, processor: str) -> Arrays:
    steps = _json(folder / processor)["steps"] if (folder / processor).is_file() else []
    files = [folder / step["state_file"] for step in steps if step.get("state_file")]
    return {key: v for path in files if path.is_file() for key, v in _arrays(path).items()}


def _names(listed: Any, shape: tuple[int, ...]) -> tuple[str, ...] | None:
    while isinstance(listed, dict | list) and len(listed) == 1 < shape[0]:
        listed = next(iter(listed.values())) if isinstance(listed, dict) else listed[0]
    return tuple(map(str, listed)) if listed and (len(listed),) == shape else None


def _json(path: Path) -> Any:
    try:
        return read_json(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged ({error}).") from error


def _arrays(path: Path, load: bool = True) -> Arrays:
    try:
        with safe_open(path, "np") as stored:  # opening holds the header against the file's size
            names = stored.keys() if load else []
            return {name: stored.get_tensor(name) for name in names}
    except TypeError:  # numpy has no bfloat16
        from safetensors.torch import load_file

        return {name: tensor.float().numpy() for name, tensor in load_file(path).items()}
    except (OSError, SafetensorError) as error:
        cause = LFS_ADVICE if is_lfs_pointer(path) else error
        raise InputError(f"{path} is missing or damaged ({cause}).") from error


def read_lerobot_model(folder: Path) -> Snapshot:
    card = read_card(folder)  # finds damaged files, and names where there are any
    config = _json(folder / "config.json")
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
    for step in _json(path)["steps"]:
        name, config = step.get("registry_name") or step.get("class"), step.get("config", {})
        partial = config.get("rename_map") or config.get("normalize_observation_keys")
        if name not in _PLAIN_STEPS | _NORMALISERS or partial:
            raise InputError(f"{path} has a step that Greenroom cannot follow: {name}, {config}.")
        if name in _NORMALISERS:
            stored = _arrays(path.with_name(step["state_file"])) if "state_file" in step else {}
            found = config["norm_map"], stored
    return found
