"""One PPO gradient step of the reference workload, Adam included: the kernel against eager torch.

usage: python -m benchmarks.gradient_step
"""

import statistics
import time

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from greenroom.planning.plans import make_plans
from greenroom.run.request import new_config
from learner.ppo import PPO, Steps
from learner.service import Learner
from robots.spec import STATE


def learner(kernel: bool) -> tuple[PPO, Steps]:
    config = new_config(["+exp=halfcheetah", f"learner.kernel={kernel}"])
    ppo, count = Learner(make_plans(config, None).learner).algorithm, config.rollout.round_steps
    assert isinstance(ppo, PPO)
    seen, actions = {STATE: torch.randn(count, 17)}, torch.randn(count, 6)
    with torch.no_grad():
        log_probs = ppo.policy.distribution(seen).log_prob(actions)
    data = Steps(seen, actions, log_probs, torch.randn(count), torch.randn(count))
    if ppo.kernel:
        ppo.kernel.load(**vars(data))
    return ppo, data


def milliseconds(ppo: PPO, data: Steps, steps: int = 100) -> float:
    rows = np.random.default_rng(0).permutation(4096)[: ppo.settings.minibatch_size]
    start = time.perf_counter()
    for _ in range(steps):
        ppo._backward(data, rows[None])
        ppo.critic_adam.step(1e-6)
        ppo.policy_adam.step(1e-6)
    return 1e3 * (time.perf_counter() - start) / steps


def main() -> None:
    learners = learner(True), learner(False)
    with threadpool_limits(1):
        pairs = [[milliseconds(*each) for each in learners] for _ in range(9)]
    kernel, eager = map(statistics.median, zip(*pairs, strict=True))
    print(f"kernel {kernel:.2f} ms, eager torch {eager:.2f} ms: {kernel / eager:.2f} of its time")


if __name__ == "__main__":
    main()
