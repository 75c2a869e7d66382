"""Stable-Baselines3's PPO on a Greenroom experiment's workload. Prints its rate as JSON."""

import json
import sys
import time
import warnings
from collections.abc import Callable

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from greenroom.config.schema import Config
from greenroom.run.request import new_config
from robots.mujoco_batch import silence_mujoco

_TRIAL_ROUNDS = 4


def build(config: Config, task: str) -> PPO:
    """In one process, which was faster for it than subprocesses on two cores."""
    ours, hidden = config.algorithm.settings, list(config.policy.settings["hidden"])
    makers: list[Callable[[], gymnasium.Env]] = [
        lambda: gymnasium.make(task, disable_env_checker=True)
    ]
    return PPO(
        "MlpPolicy",
        VecNormalize(DummyVecEnv(makers * config.rollout.envs), gamma=ours["gamma"]),
        learning_rate=lambda left: ours["lr"] * max(left, 0),  # its last round overshoots
        n_steps=config.rollout.steps,
        batch_size=ours["minibatch_size"],
        n_epochs=ours["epochs"],
        gamma=ours["gamma"],
        gae_lambda=ours["gae_lambda"],
        policy_kwargs={
            "net_arch": {"pi": hidden, "vf": hidden},
            "log_std_init": config.policy.settings["initial_log_std"],
        },
        seed=config.seed,
        device="cpu",
    )


def rate(config: Config, task: str, threads: int, steps: int) -> float:
    torch.set_num_threads(threads)
    model = build(config, task)
    start = time.perf_counter()
    model.learn(steps)
    return model.num_timesteps / (time.perf_counter() - start)


def main(task: str, *overrides: str) -> None:
    silence_mujoco()
    warnings.filterwarnings("ignore", ".*settotalmass")  # in Gymnasium's own model file
    config = new_config(overrides)
    trial = _TRIAL_ROUNDS * config.rollout.round_steps
    rate(config, task, 1, 1)  # warms up
    threads = max({1, torch.get_num_interop_threads()}, key=lambda n: rate(config, task, n, trial))
    measured = rate(config, task, threads, config.budget)
    print(json.dumps({"steps_per_second": measured, "threads": threads}))


if __name__ == "__main__":
    main(*sys.argv[1:])
