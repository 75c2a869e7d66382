"""The settings of a LeRobot policy and the names of its weights, readable without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from policies.network_settings import NetworkSettings
from robots.errors import InputError
from robots.spec import ENVIRONMENT_STATE, STATE, RobotSpec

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
    {"type", "input_features", "output_features", "device", "dtype", "use_amp", "compile_model"}
    | {"push_to_hub", "repo_id", "private", "tags", "license", "trust_remote_code"}
    | {"pretrained_path", "pretrained_revision"}
)


@dataclass(frozen=True)
class LeRobotSettings:
    type: Literal["act", "diffusion"]
    observations: tuple[str, ...] | None = None  # in the order in which cameras are fed
    options: Mapping[str, Any] = field(default_factory=dict)  # fields of LeRobot's config

    def __post_init__(self) -> None:
        for key in sorted(RUN_FIELDS & self.options.keys()):
            raise InputError(f"policy.options.{key} cannot be set: the run decides it.")
        if self.options.get("temporal_ensemble_coeff") is not None:
            raise InputError(
                "Temporal ensembling is not supported. Set temporal_ensemble_coeff to null, and "
                "n_action_steps to the number of actions to play from each chunk."
            )

    def inputs(self, spec: RobotSpec) -> tuple[str, ...]:
        offered = NetworkSettings(observations=self.observations).inputs(spec)
        usable = [k for k in offered if k in (STATE, ENVIRONMENT_STATE) or _is_image(spec, k)]
        for key in set(self.observations or ()) - set(usable):
            raise InputError(
                f"policy.observations has {key}, but LeRobot's policies read only {STATE}, "
                f"{ENVIRONMENT_STATE} and cameras."
            )
        if set(usable) <= {STATE} or (self.type == "diffusion" and STATE not in usable):
            also = f"{STATE}, and " if self.type == "diffusion" else ""
            raise InputError(
                f"LeRobot's {self.type} policy needs {also}a camera or {ENVIRONMENT_STATE}, and "
                f"would get only {', '.join(offered)}. Use policy=mlp."
            )
        if spec.action.choices:
            raise InputError(f"The actions of {spec.name} are choices. Use policy=mlp.")
        return tuple(self.observations or usable)


def feature_type(key: str) -> str:
    """LeRobot's word for it, which picks its normalisation mode."""
    return {ACTION: "ACTION", ENVIRONMENT_STATE: "ENV", STATE: "STATE"}.get(key, "VISUAL")


def statistics_name(position: int) -> str:
    """The weight that holds a feature's pair. The inputs come first, in order, then the action."""
    return f"scalers.{position}.pair"


def _is_image(spec: RobotSpec, key: str) -> bool:
    return spec.observations[key].is_image
