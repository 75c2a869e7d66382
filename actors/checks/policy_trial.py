"""A policy run once, as `attach` will run it, before any robot depends on it."""

import time

import numpy as np

from actors.robot.source import RobotPolicy
from policies.snapshot import Snapshot
from robots.checks.findings import Findings


def try_policy(
    snapshot: Snapshot, explores: bool, patience: float, findings: Findings, device: str = "cpu"
) -> None:
    """`patience` is the seconds that a robot waits for an action before it freezes."""
    try:
        policy = RobotPolicy(snapshot, device)
        actions, seconds = _ask(policy, explores)
        if seconds > patience:  # a first call also pays for torch's warming up
            actions, seconds = _ask(policy, explores)
    except Exception as error:  # a policy may be the user's own code
        findings.error(
            f"The policy cannot be run: {type(error).__name__}: {error}",
            "Install the policy's own code and packages here, or train it again.",
        )
        return
    shape = snapshot.spec.action.shape
    if actions.shape[1:] != shape or not len(actions) or not np.isfinite(actions).all():
        findings.error(
            f"The policy gives {np.array2string(actions[:1], precision=1)}, where an action is "
            f"{shape[0]} finite numbers.",
            "Use an earlier checkpoint, or train it again.",
        )
    if seconds > patience:
        findings.error(
            f"The policy takes {seconds:.2g} s to act, and the robot freezes after {patience:g} s.",
            "Raise robot.safety.action_timeout, or use a smaller policy.",
        )


def _ask(policy: RobotPolicy, explores: bool) -> tuple[np.ndarray, float]:
    history = (policy.history,) if policy.history > 1 else ()
    features = {key: policy.runner.snapshot.spec.observations[key] for key in policy.inputs}
    blank = {key: np.zeros((*history, *f.shape), f.dtype) for key, f in features.items()}
    began = time.monotonic()
    answer = policy.answer(0, blank, np.random.default_rng(0) if explores else None)
    return answer.actions, time.monotonic() - began
