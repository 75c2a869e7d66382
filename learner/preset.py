"""A policy's own optimiser and schedule, with whatever the user has set in their place."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from learner.settings import Auto, BCSettings
from policies.policy import TrainingPreset

_USUAL_STEPS = 100_000  # the length of a run, until its first step has told


def unless_auto[T, D](setting: T | Auto, default: D) -> T | D:
    return default if setting == "auto" else setting


def share_of_rate(schedule: str, progress: float) -> float:
    shares = {"constant": 1, "linear": 1 - progress}
    return shares.get(schedule, (1 + math.cos(math.pi * progress)) / 2)


class PresetOptimiser(nn.Module):
    """`others` are further parameters to train, such as a hook's."""

    steps: Tensor

    def __init__(
        self, preset: TrainingPreset, settings: BCSettings, others: Sequence[nn.Parameter]
    ) -> None:
        super().__init__()
        self._preset, self._settings, self.optimiser = preset, settings, preset.optimiser
        self.optimiser.param_groups[0]["params"] += others
        groups = self.optimiser.param_groups
        # Groups keep their proportions, such as a backbone's lower rate.
        scale = unless_auto(settings.lr, groups[0]["lr"]) / groups[0]["lr"]
        self._rates = [scale * group["lr"] for group in groups]
        for group in groups:
            if group.get("weight_decay") != 0 or group is groups[0]:  # else it is exempt
                group["weight_decay"] = unless_auto(
                    settings.weight_decay, group.get("weight_decay")
                )
        self._trained = [parameter for group in groups for parameter in group["params"]]
        self._max_norm = unless_auto(settings.max_grad_norm, preset.max_grad_norm)
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def rates(self, progress: float) -> list[float]:
        """Each group's. A budget may be in robots' steps, so that in updates is extrapolated."""
        if self._settings.schedule != "auto":
            return [rate * share_of_rate(self._settings.schedule, progress) for rate in self._rates]
        steps = int(self.steps)
        total = round(steps / progress) if steps and progress else _USUAL_STEPS
        shares = self._preset.schedule(steps, total)
        return [rate * share for rate, share in zip(self._rates, shares, strict=True)]

    def step(self, rates: Sequence[float]) -> None:
        """Apply the gradient that has built up, then clear it."""
        for group, rate in zip(self.optimiser.param_groups, rates, strict=True):
            group["lr"] = rate
        if self._max_norm is not None:
            nn.utils.clip_grad_norm_(self._trained, self._max_norm)
        self.optimiser.step()
        self.optimiser.zero_grad()
        self._preset.after_step()
        self.steps.add_(1)
