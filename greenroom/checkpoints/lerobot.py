"""A model that LeRobot saved, as a policy card and as a snapshot. The card needs no LeRobot."""

import os
from contextlib import suppress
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
    rename_pairs,
)
from policies.snapshot import Snapshot
from replay.datasets.findings import DatasetWarnings
from robots.errors import InputError
from robots.json_files import read_json
from robots.lfs import LFS_ADVICE, is_lfs_pointer
from robots.recipe import Recipe
from robots.settings.validation import validated
from robots.spec import Arrays, Feature, RobotSpec

_PREPROCESSOR, _POSTPROCESSOR = "policy_preprocessor.json", "policy_postprocessor.json"
_ADAPTER = "adapter_config.json"


def lerobot_folder(path: Path) -> Path | None:
    """The folder that holds the model, if `path` is a LeRobot model, checkpoint or run."""
    for folder in (path, path / "pretrained_model", path / "checkpoints/last/pretrained_model"):
        if any((folder / name).exists() for name in ("model.safetensors", "train_config.json")):
            return folder
    return path if (path / _PREPROCESSOR).exists() else None


def read_card(folder: Path, dataset: Path | None = None) -> PolicyCard:
    """It stores no joint names, units or rate. Its training data may give the first and last."""
    try:
        return _read_card(folder, dataset)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The JSON files in {folder} are damaged ({error!r}).") from error


def action_extent(folder: Path) -> np.ndarray | None:
    """`[2, action]` the least and the greatest action of its training data, if it kept them."""
    statistics = _statistics(folder, _POSTPROCESSOR)
    ends = [statistics.get(f"{ACTION}.{end}") for end in ("min", "max")]
    return None if any(end is None for end in ends) else np.reshape(np.array(ends), (2, -1))


def _read_card(folder: Path, dataset: Path | None) -> PolicyCard:
    config = _json(folder / "config.json")
    if (folder / _ADAPTER).is_file():
        raise InputError(
            f"{folder} holds a PEFT adapter. Merge it into its base model with peft's "
            "merge_and_unload(), and save that with its processors."
        )
    for path in sorted(folder.glob("model*.safetensors")) or [folder / "model.safetensors"]:
        _arrays(path, load=False)
    repo_id, root = training_dataset(folder)
    info_path = (dataset or root) / "meta/info.json"
    info = _json(info_path) if info_path.is_file() else {}
    recorded = info.get("features", {})
    robots_name = {new: old for old, new in _rename_map(folder).items()}
    listed = _read_features(folder, config) | {ACTION: config["output_features"][ACTION]}
    features = {}
    for name, feature in listed.items():
        key, shape = robots_name.get(name, name), tuple(feature["shape"])
        # A fine-tuned model lists its base model's sizes, and pads or resizes what it is given.
        if config.get("pretrained_path"):
            shape = tuple(recorded.get(key, {}).get("shape", shape))
        if feature["type"] == "VISUAL":
            features[key] = Feature(shape if shape[-1] <= 4 else (*shape[1:], shape[0]), "uint8")
            continue
        names = _names(recorded.get(key, {}).get("names"), shape)
        if key == ACTION:
            names = _names(config.get("action_feature_names"), shape) or names
        features[key] = Feature(shape, names=names)
    action = features.pop(ACTION)
    missing = [name for name in listed if _lacks_statistics(folder, config, name, listed[name])]
    return PolicyCard(
        RobotSpec(info.get("robot_type") or "", features, action, info.get("fps")),
        tuple(features),
        tuple(robots_name.get(name, name) for name in missing),
        config.get("device"),
        {repo_id: dataset_version(root)} if repo_id else {},
    )


def _read_features(folder: Path, config: dict[str, Any]) -> dict[str, Any]:
    """Its inputs, less the cameras that it only leaves room for or that its data did not have."""
    listed = {k: f for k, f in config["input_features"].items() if ".empty_camera" not in k}
    cameras = {key for key, feature in listed.items() if feature["type"] == "VISUAL"}
    seen = cameras & {name.rpartition(".")[0] for name in _statistics(folder, _PREPROCESSOR)}
    unseen = cameras - seen if seen and config.get("pretrained_path") else ()
    return {key: feature for key, feature in listed.items() if key not in unseen}


def _lacks_statistics(folder: Path, config: dict[str, Any], key: str, feature: Any) -> bool:
    """LeRobot would then leave the feature as it is, and say nothing."""
    processor = _POSTPROCESSOR if key == ACTION else _PREPROCESSOR
    if not (folder / processor).is_file():
        normaliser = {"norm_map": config.get("normalization_mapping", {})}
    else:
        normaliser = _step(folder / processor, "normalizer_processor", "unnormalizer_processor")
    if key not in (
        normaliser.get("normalize_observation_keys") or normaliser.get("features", [key])
    ):
        return False
    names = STATISTICS.get(normaliser.get("norm_map", {}).get(feature["type"]), ())
    statistics = _statistics(folder, processor)
    return not all(np.isfinite(statistics.get(f"{key}.{name}", np.nan)).all() for name in names)


def _rename_map(folder: Path) -> dict[str, str]:
    return _step(folder / _PREPROCESSOR, "rename_observations_processor").get("rename_map") or {}


def _step(processor: Path, *names: str) -> dict[str, Any]:
    """The config of its first step with one of these names, or an empty one."""
    steps = _json(processor)["steps"] if processor.is_file() else []
    return next((step["config"] for step in steps if step.get("registry_name") in names), {})


def _training(folder: Path) -> dict[str, Any]:
    """Read as plain JSON, since LeRobot's own parser refuses its older files."""
    return _json(path) if (path := folder / "train_config.json").is_file() else {}


def training_dataset(folder: Path) -> tuple[str | None, Path]:
    """Its id, and where it would lie."""
    section = _training(folder).get("dataset", {})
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
    for path in (folder / _PREPROCESSOR, folder / _POSTPROCESSOR):
        if not path.is_file():
            raise InputError(
                f"{path} is missing. For a model from before LeRobot had processors, run "
                "python -m lerobot.processor.migrate_policy_normalization."
            )
    if card.missing_statistics:
        raise InputError(f"{folder} lacks the statistics of {', '.join(card.missing_statistics)}.")
    config = _json(folder / "config.json")
    options = {key: value for key, value in config.items() if key not in RUN_FIELDS}
    renamed = _rename_map(folder)
    settings = {
        "type": config.get("type"),
        "observations": list(card.inputs),
        "options": options,
        "rename": rename_pairs({key: renamed[key] for key in card.inputs if key in renamed}),
        "default_task": _only_task(training_dataset(folder)[1]),
        "batch_size": _training(folder).get("batch_size"),
    }
    validated(LeRobotSettings, settings, f"{folder}: ")

    from policies.lerobot.pretrained import read_pretrained  # takes seconds to load

    built = {key: config[key] for key in ("output_features", "compile_model") if key in config}
    weights = read_pretrained(folder, config["type"], options | built)
    spec = replace(card.spec, name=card.spec.name or "a LeRobot robot")
    return Snapshot(0, weights, spec, Recipe(LEROBOT_POLICY, settings), card.inputs)


def _only_task(dataset: Path) -> str | None:
    from replay.datasets.metadata import read_metadata  # imports pyarrow

    with suppress(InputError):
        if len(tasks := set(read_metadata(dataset, DatasetWarnings()).tasks.values())) == 1:
            return tasks.pop()
    return None
