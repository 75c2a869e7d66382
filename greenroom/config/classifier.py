"""The config of `classifier`, as a command and as a stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Gt, Le, Lt

from greenroom.config.typed import with_absolute_paths
from replay.datasets.settings import DataSettings
from robots.settings.validation import as_stored, validated

CLASSIFIER = "classifier"


@dataclass(frozen=True)
class ClassifierConfig:
    output: Path
    data: DataSettings = field(default_factory=DataSettings)
    held_out_share: Annotated[float, Gt(0), Lt(1)] = 0.25
    backbone: str = "resnet18.a1_in1k"
    backbone_file: str | None = None
    image_side: Annotated[int, Ge(16), Le(1024)] = 128
    threshold: Annotated[float, Gt(0), Lt(1)] = 0.5
    seed: int = 0


def to_classifier_config(values: Mapping[str, Any]) -> ClassifierConfig:
    values = {key: value for key, value in values.items() if key != "command"}
    config = with_absolute_paths(validated(ClassifierConfig, values))
    return replace(config, data=config.data.absolute())


def to_classifier_values(config: ClassifierConfig) -> dict[str, Any]:
    return {"command": CLASSIFIER} | as_stored(config)
