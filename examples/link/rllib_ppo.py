"""RLlib's PPO on environments that clients bring.

RLlib needs next-step autoreset, so each client brings one environment:

    python examples/link/rllib_ppo.py
    for i in 1 2 3 4; do python -m greenroom_link CartPole-v1 127.0.0.1:8000 & done
"""

import argparse

import gymnasium
import torch

from greenroom.cluster.local_ray import local_ray
from greenroom_link import LinkVectorEnv

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--steps", type=int, default=10_000)
parser.add_argument("--log", default="link_episodes.jsonl")
options = parser.parse_args()
torch.set_num_threads(1)  # leaves a core for the clients


def make_env(config: dict) -> LinkVectorEnv:
    task = gymnasium.make("CartPole-v1")  # only for its spaces
    env = LinkVectorEnv(
        task.observation_space,
        task.action_space,
        config["num_envs"],
        port=options.port,
        autoreset_mode=gymnasium.vector.AutoresetMode.NEXT_STEP,
        episode_log=options.log,
    )
    print(
        f"Waiting for {env.num_envs} of: python -m greenroom_link CartPole-v1 {env.address}",
        flush=True,
    )
    return env


# Unlike a plain ray.init(), this listens on loopback only and contacts no other address.
with local_ray():
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.tune import register_env

    register_env("link", make_env)
    algorithm = (
        PPOConfig()
        .environment("link")
        .env_runners(
            num_env_runners=0,  # a runner listens on the port, so there is one: this process
            num_envs_per_env_runner=4,
            gym_env_vectorize_mode="vector_entry_point",
        )
        .training(
            train_batch_size_per_learner=1000,
            minibatch_size=250,
            num_epochs=8,
            lr=1e-3,
            lambda_=0.95,
            vf_loss_coeff=0.01,
        )
        .rl_module(model_config={"fcnet_hiddens": [64, 64]})
        .debugging(seed=0)
        .build_algo()
    )
    try:
        steps = 0
        while steps < options.steps:
            result = algorithm.train()["env_runners"]
            steps = int(result["num_env_steps_sampled_lifetime"])
            print(f"step {steps}: return {result['episode_return_mean']:.0f}", flush=True)
    finally:
        algorithm.stop()
