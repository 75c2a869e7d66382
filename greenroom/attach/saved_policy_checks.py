"""All that can be found out about the policy of `checkpoint=`: it is loaded, and run once."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from actors.robot.card import PolicyCard
from greenroom.attach.findings import Findings
from greenroom.attach.policy_trial import try_policy
from greenroom.attach.settings import AttachSettings
from greenroom.checkpoints.lerobot import action_extent, lerobot_folder, read_card
from greenroom.checkpoints.loading import load_saved_policy
from greenroom.planning.provenance import with_provenance
from policies.snapshot import Snapshot
from robots.units import with_joint_units


@dataclass(frozen=True)
class CheckedPolicy:
    card: PolicyCard
    snapshot: Snapshot | None = None  # None if it cannot be loaded, or is a run's
    extent: np.ndarray | None = None  # [2, action] of its training actions, if it kept that


def check_checkpoint(path: Path, settings: AttachSettings, findings: Findings) -> CheckedPolicy:
    """Raises InputError if not even a description of the policy can be read."""
    if folder := lerobot_folder(path):
        policy = CheckedPolicy(read_card(folder, settings.dataset), extent=action_extent(folder))
        with findings.catching("Use a policy that Greenroom runs. See docs/lerobot-policies.md."):
            if not policy.card.missing_statistics:  # which has an error of its own
                saved = with_provenance(load_saved_policy(folder))
                spec = with_joint_units(policy.card.spec, saved.snapshot.spec.action.units)
                card = replace(policy.card, spec=spec, start=saved.origin.start)
                policy = replace(policy, card=card, snapshot=saved.snapshot)
    else:
        saved = with_provenance(load_saved_policy(path))
        policy = CheckedPolicy(
            PolicyCard.of(saved.snapshot, saved.origin.config, saved.origin.start), saved.snapshot
        )
    if policy.snapshot and not policy.card.missing_statistics:
        patience = settings.robot.safety.action_timeout if settings.robot else math.inf
        try_policy(policy.snapshot, settings.role == "collect", patience, findings)
    return policy
