"""A snapshot as a folder that LeRobot's `from_pretrained` and its processors load."""

from pathlib import Path

from lerobot.policies import make_pre_post_processors

from policies.lerobot.adapter import LeRobotPolicy
from policies.lerobot.settings import STATISTICS
from policies.policy import restore_policy
from policies.snapshot import Snapshot


def write_pretrained(snapshot: Snapshot, folder: Path) -> None:
    policy = restore_policy(snapshot)
    assert isinstance(policy, LeRobotPolicy)
    statistics = {}
    for (key, feature), scaler in zip(policy.features.items(), policy.scalers, strict=True):
        if scaler.mode in STATISTICS:
            pair = scaler.pair[..., None, None] if feature.is_image else scaler.pair
            statistics[key] = dict(zip(STATISTICS[scaler.mode], pair.unbind(), strict=True))
    policy.model.config.push_to_hub = False
    policy.model.save_pretrained(folder)
    for processor in make_pre_post_processors(policy.model.config, dataset_stats=statistics):
        processor.save_pretrained(folder)
