"""LeRobot's own configs and models by the name of their type, with its refusals as ours."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, fields
from importlib.metadata import metadata
from typing import Any

import draccus
from lerobot.configs import PreTrainedConfig
from lerobot.policies import make_policy
from lerobot.processor import rename_keys
from lerobot.utils.import_utils import register_third_party_plugins

from policies.lerobot.settings import ACTION, RUN_FIELDS, LeRobotSettings
from robots.errors import InputError, suggest
from robots.spec import Feature, RobotSpec

BACKBONE_WEIGHTS = "pretrained_backbone_weights"  # an option that names a download
_REFUSALS = draccus.utils.DraccusException, ValueError, AssertionError, NotImplementedError, OSError


@dataclass(frozen=True)
class DatasetMetadata:
    """As much of `LeRobotDatasetMetadata` as LeRobot's factories read, by the model's names."""

    features: dict[str, dict[str, Any]]
    fps: float | None
    robot_type: str
    stats: dict[str, Any] = field(default_factory=dict)


def describe(spec: RobotSpec, inputs: Sequence[str], settings: LeRobotSettings) -> DatasetMetadata:
    features = {key: _described(spec.observations[key]) for key in inputs}
    features = rename_keys(features, settings.rename_map) | {ACTION: _described(spec.action)}
    return DatasetMetadata(features, spec.fps, spec.name)


def _described(feature: Feature) -> dict[str, Any]:
    if feature.is_image:
        return {"dtype": "video", "shape": feature.shape, "names": ["height", "width", "channels"]}
    return {"dtype": feature.dtype, "shape": feature.shape, "names": feature.names}


def config_class(name: str) -> Any:
    if name not in PreTrainedConfig.get_known_choices():
        register_third_party_plugins()
    if name not in (known := PreTrainedConfig.get_known_choices()):
        raise InputError(
            f"LeRobot has no policy of the type {name}. {suggest(name, known)} A plug-in must be "
            "installed on every node, as a package whose name begins with lerobot_policy_."
        )
    return known[name]


def make_config(name: str, options: Mapping[str, Any], download: bool = False) -> Any:
    """Only with `download` does it name a backbone's weights, and only if `options` do."""
    kind = config_class(name)
    known = {item.name for item in fields(kind)}
    for key in sorted(options.keys() - known):
        raise InputError(f"policy.options: {name} has no {key}. {suggest(key, known - RUN_FIELDS)}")
    values = {**options, "device": "cpu", "push_to_hub": False}
    if BACKBONE_WEIGHTS in known:
        values[BACKBONE_WEIGHTS] = options.get(BACKBONE_WEIGHTS) if download else None
    with lerobot_errors(name):
        return draccus.decode(kind, values)


def make_model(settings: LeRobotSettings, data: DatasetMetadata, download: bool = False) -> Any:
    """With new weights, in training mode."""
    config = make_config(settings.type, settings.options, download)
    if listed := config.input_features:  # cameras are fed in this order, which JSON may have lost
        config.input_features = {
            key: listed[key] for key in data.features if key in listed
        } | listed
    with lerobot_errors(settings.type):
        return make_policy(config, data).train()


@contextmanager
def lerobot_errors(name: str) -> Iterator[None]:
    """Also keeps what models print off the standard output, which holds a command's result."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (*_REFUSALS, ImportError) as error:
        cause = error.__cause__ or error
        for missing in (e for e in (error, cause) if isinstance(e, ImportError)):
            raise InputError(_missing_extra(name, missing)) from error
        said = error if str(cause) in str(error) else f"{error} ({cause})"
        raise InputError(f"LeRobot cannot make this {name} policy: {said}") from error


def _missing_extra(name: str, error: BaseException) -> str:
    """An extra is named after its policy's package, or after that package's family."""
    _, _, package = config_class(name).__module__.partition("lerobot.policies.")
    plain = re.sub(r"[-_]", "", package.partition(".")[0])
    extras = metadata("lerobot").get_all("Provides-Extra") or ()
    fitting = [extra for extra in extras if plain.startswith(extra.replace("-", ""))]
    if not fitting:
        return f"LeRobot's {name} policy needs a package that is missing: {error}"
    return (
        f"LeRobot's {name} policy needs an extra. On every node, run: pip install "
        f"'lerobot[{max(fitting, key=len)}]' ({str(error).partition(' Install it')[0]})"
    )
