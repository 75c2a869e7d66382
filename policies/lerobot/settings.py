"""The settings of a LeRobot policy, readable without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from policies.network_settings import NetworkSettings
from robots.errors import InputError
from robots.settings.types import Count
from robots.spec import ENVIRONMENT_STATE, IMAGE_PREFIX, STATE, RobotSpec

LEROBOT_POLICY = "policies.lerobot.adapter.LeRobotPolicy"
ACTION = "action"
# The pair of statistics that each of LeRobot's normalisation modes reads.
STATISTICS = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}
# Fields of LeRobot's config that the run decides, or that say nothing about the network.
RUN_FIELDS = frozenset(
    {"type", "output_features", "device", "use_amp", "compile_model", "use_peft"}
    | {"push_to_hub", "repo_id", "private", "tags", "license", "trust_remote_code"}
    | {"pretrained_path", "pretrained_revision"}
)


@dataclass(frozen=True)
class LeRobotSettings:
    """conf/policy/lerobot.yaml explains them."""

    type: str
    observations: tuple[str, ...] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    rename: tuple[str, ...] = ()
    task: str | None = None
    # What it was trained with. Cloning, or a folder of LeRobot's, fills them in.
    default_task: str | None = None
    batch_size: Count | None = None

    def __post_init__(self) -> None:
        for key in sorted(RUN_FIELDS & self.options.keys()):
            raise InputError(f"policy.options.{key} cannot be set: the run decides it.")
        read_rename_map(self.rename)

    @property
    def rename_map(self) -> dict[str, str]:
        """From the robot's name for a feature to the model's."""
        return read_rename_map(self.rename)

    def inputs(self, spec: RobotSpec) -> tuple[str, ...]:
        """By the robot's names."""
        if spec.action.choices:
            raise InputError(f"The actions of {spec.name} are choices. Use policy=mlp.")
        if self.options.get("input_features"):  # lerobot-train gives a model all that its data has
            shown = {key: replace(f, privileged=False) for key, f in spec.observations.items()}
            spec = replace(spec, observations=shown)
        offered, renamed = (
            NetworkSettings(observations=self.observations).inputs(spec),
            self.rename_map,
        )
        for key in sorted(renamed.keys() - set(offered)):
            raise InputError(f"policy.rename has {key}, and there are only {', '.join(offered)}.")
        inputs = self.observations or tuple(
            key
            for key in offered
            if renamed.get(key, key) in (STATE, ENVIRONMENT_STATE)
            or spec.observations[key].is_image
        )
        if not inputs:
            raise InputError(
                f"LeRobot's policies read {STATE}, {ENVIRONMENT_STATE} and cameras, and there are "
                f"only {', '.join(offered)}. Set policy.rename, or use policy=mlp."
            )
        names = [renamed.get(key, key) for key in inputs]
        for name in sorted(name for name in names if names.count(name) > 1):
            raise InputError(f"policy.rename gives two features the name {name}.")
        return tuple(inputs)


def read_rename_map(pairs: tuple[str, ...]) -> dict[str, str]:
    """A name with no dot is a camera's."""
    found = {}
    for pair in pairs:
        names = [name.strip() for name in pair.split(":")]
        if len(names) != 2 or not all(names):
            raise InputError(
                f"policy.rename has '{pair}'. Write it as [robot_name:model_name,...]."
            )
        old, new = (name if "." in name else IMAGE_PREFIX + name for name in names)
        found[old] = new
    return found


def rename_pairs(rename_map: Mapping[str, str]) -> list[str]:
    return [f"{old}:{new}" for old, new in rename_map.items() if old != new]
