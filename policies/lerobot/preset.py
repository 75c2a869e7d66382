"""The optimiser and the schedule that `lerobot-train` would give a model."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch
from torch.optim.lr_scheduler import LambdaLR

from policies.lerobot.factory import lerobot_errors
from policies.policy import TrainingPreset
from robots.errors import InputError


def training_preset(model: Any) -> TrainingPreset:
    config = model.config
    settings, schedule = config.get_optimizer_preset(), config.get_scheduler_preset()
    if getattr(settings, "fused", False) is None:  # the same step, several times as fast on a CPU
        settings = replace(settings, fused=True)
    optimiser = settings.build(model.get_optim_params())

    @lru_cache(maxsize=1)
    def scheduler(total: int) -> LambdaLR | None:
        # A scheduler changes its optimiser's rates as it is built, so it gets one of its own.
        groups = [{"params": [torch.zeros(())], "lr": lr} for lr in rates]
        with lerobot_errors(config.type):
            built = schedule and schedule.build(torch.optim.SGD(groups), total)
        if built and not isinstance(built, LambdaLR):
            raise InputError(
                f"The schedule of {config.type} is a {type(built).__name__}, which is not a "
                "function of the step alone. Set learner.schedule."
            )
        return built

    def shares(step: int, total: int) -> list[float]:
        built = scheduler(total)
        return [share(step) for share in built.lr_lambdas] if built else [1.0] * len(rates)

    rates = [group["lr"] for group in optimiser.param_groups]
    after_step = getattr(model, "update", lambda: None)
    return TrainingPreset(optimiser, settings.grad_clip_norm or None, shares, after_step)
