"""Configs that earlier releases stored, brought up to date so that they mean what they did."""

import math
from typing import Any

_FIRST_TWIN = {"twin_version": 1, "action_delay": 0.033}
_FIRST_ROBOTS: dict[str, dict[str, Any]] = {
    "robots.so101.reach.Reach": _FIRST_TWIN,
    "robots.so101.lift.Lift": _FIRST_TWIN,
    "robots.gym.GymRobot": {"version": 1},
    "robots.remote.RemoteRobot": {"version": 1},
}
_NEVER_NULL = {
    "learner": ("clip", "target_kl", "max_importance", "residual_limit"),
    "faults": ("silent_seconds", "stalled_seconds", "update_seconds", "start_seconds"),
}


def migrated(config: Any, format_version: int) -> Any:
    """`format_version` is that of the run folder or the checkpoint that holds `config`."""
    if format_version > 1:
        return config
    config = _with_the_first_adversary(_with_the_first_reader(_on_the_first_robots(config)))
    return _with_infinities(_with_the_first_sac(_with_the_first_optimiser(config)))


def _with_the_first_sac(config: Any) -> Any:
    """Its policy and its critics each had a camera's encoder, and no picture was shifted."""
    learner = config.get("learner") or {}
    if learner.get("_target_") not in ("learner.sac.SAC", "learner.adversarial.AdversarialSAC"):
        return config
    return config | {"learner": {"shared_encoder": False, "image_shift": 0} | learner}


def _with_the_first_optimiser(config: Any) -> Any:
    """Cloning took the learner's Adam for every policy, LeRobot's too."""
    if stages := config.get("stages"):
        config = config | {"stages": {k: _with_the_first_optimiser(v) for k, v in stages.items()}}
    if (learner := config.get("learner") or {}).get("_target_") != "learner.bc.BC":
        return config
    return config | {"learner": {"optimiser": "adam"} | learner}


def _with_the_first_adversary(config: Any) -> Any:
    """`fairl` was the paper's formula, and PPO had no bounds loss."""
    if stages := config.get("stages"):
        config = config | {"stages": {k: _with_the_first_adversary(v) for k, v in stages.items()}}
    learner = config.get("learner") or {}
    if learner.get("_target_") == "learner.adversarial.AdversarialPPO":
        learner = {"bounds_weight": 0.0} | learner
    if (judging := learner.get("discriminator") or {}).get("reward") == "fairl":
        learner = learner | {"discriminator": judging | {"reward": "fairl_original"}}
    return config | {"learner": learner} if learner else config


def _with_infinities(config: Any) -> Any:
    """Format 1 stored infinity as null, which these settings cannot otherwise be."""
    for name, keys in _NEVER_NULL.items():
        section = config.get(name) or {}
        lost = [key for key in keys if section.get(key, 0) is None]
        if lost and section.get("_target_", "learner.").startswith("learner."):
            config = config | {name: section | dict.fromkeys(lost, math.inf)}
    return config


def _with_the_first_reader(config: Any) -> Any:
    """Format 1 read all its datasets, rehearsed ones too, as `reader_version=1` does."""
    if stages := config.get("stages"):
        config = config | {"stages": {k: _with_the_first_reader(v) for k, v in stages.items()}}
    data, continual = config.get("data") or {}, config.get("continual") or {}
    if data.get("paths") or continual.get("enabled"):
        return config | {"data": {"reader_version": 1} | data}
    return config


def _on_the_first_robots(section: Any) -> Any:
    """Format 1 knew one version of each robot, so `robot`, `eval.robot` and stages name none."""
    if not isinstance(section, dict):
        return section
    if first := _FIRST_ROBOTS.get(section.get("_target_", "")):
        return section | {key: section.get(key, value) for key, value in first.items()}
    return {key: _on_the_first_robots(value) for key, value in section.items()}


def migrated_policy(described: dict[str, Any]) -> dict[str, Any]:
    """A `policy.json` from before a policy's class said how it runs without torch."""
    if "numpy_predictor" in described:
        return described
    names = {
        "policies.network.NetworkPolicy": "policies.network_predictor.NetworkPredictor",
        "policies.squashed.SquashedPolicy": "policies.network_predictor.SquashedPredictor",
        "policies.residual.ResidualPolicy": "policies.network_predictor.ResidualPredictor",
    }
    policy = described["policy"]
    if policy["_target_"] == "policies.residual.ResidualPolicy":
        policy = policy | {"base_numpy_predictor": names.get(policy["base"]["_target_"])}
    return described | {"policy": policy, "numpy_predictor": names.get(policy["_target_"])}
