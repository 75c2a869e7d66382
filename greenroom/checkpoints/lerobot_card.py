"""What a LeRobot checkpoint says of its policy, read without LeRobot or torch."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from actors.robot.card import PolicyCard, dataset_version
from robots.errors import InputError
from robots.spec import Arrays, Feature, RobotSpec

_ACTION = "action"
_STATISTICS = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}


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
    ends = [statistics.get(f"{_ACTION}.{end}") for end in ("min", "max")]
    return None if any(end is None for end in ends) else np.reshape(np.array(ends), (2, -1))


def _read_card(folder: Path, dataset: Path | None) -> PolicyCard:
    config = _json(folder / "config.json")
    _arrays(folder / "model.safetensors", load=False)
    listed = config["input_features"] | {_ACTION: config["output_features"][_ACTION]}
    statistics = dict.fromkeys(listed, _statistics(folder, "policy_preprocessor.json"))
    statistics[_ACTION] = _statistics(folder, "policy_postprocessor.json")
    modes = config.get("normalization_mapping", {})
    missing = [
        key
        for key, feature in listed.items()
        for name in _STATISTICS.get(modes.get(feature["type"]), ())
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
        if key == _ACTION:
            names = _names(config.get("action_feature_names"), shape) or names
        features[key] = Feature(shape, names=names)
    action = features.pop(_ACTION)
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
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged ({error}).") from error


def _arrays(path: Path, load: bool = True) -> Arrays:
    try:
        with safe_open(path, "np") as stored:  # opening holds the header against the file's size
            names = stored.keys() if load else []
            return {name: stored.get_tensor(name) for name in names}
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged ({error}).") from error
