"""Where the learner computes."""

import math

import torch

from policies.policy import Policy, usable_device

# Below both, a GPU waits for Python. `python -m benchmarks.devices` shows where that ends.
GPU_PARAMETERS = 200_000  # that the policy trains
GPU_PIXELS = 32 * 32  # that it reads for one decision


def gains_from_gpu(policy: Policy) -> bool:
    parameters = sum(p.numel() for p in policy.parameters() if p.requires_grad)
    features = [policy.spec.observations[key] for key in policy.inputs]
    pixels = policy.history * sum(math.prod(f.shape[:2]) for f in features if f.is_image)
    return parameters >= GPU_PARAMETERS or pixels >= GPU_PIXELS


def choose_device(name: str, gpu_wanted: bool = False) -> torch.device:
    """`name` is `learner.device`. A GPU that is merely visible may be another job's."""
    if name == "auto":
        return torch.device("cuda" if gpu_wanted and torch.cuda.is_available() else "cpu")
    return usable_device(name, "learner.device")
