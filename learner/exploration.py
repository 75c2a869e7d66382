"""How much a policy explores, for the logs."""

from policies.distributions import Gaussian
from policies.policy import StochasticPolicy, Tensors


def exploration_metrics(policy: StochasticPolicy, steps: Tensors) -> dict[str, float]:
    """The mean standard deviation on these steps, where the actions' range is [-1, 1]."""
    distribution = policy.distribution(steps)
    if not isinstance(distribution, Gaussian):
        return {}
    return {"exploration_noise": distribution.log_std.exp().mean().item()}
