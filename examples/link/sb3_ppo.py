"""Stable-Baselines3's PPO on environments that clients bring.

python examples/link/sb3_ppo.py
python -m greenroom_link CartPole-v1 127.0.0.1:8000 --envs 8
"""

import argparse

import gymnasium
import torch
from stable_baselines3 import PPO

from greenroom_link.sb3 import LinkVecEnv

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--steps", type=int, default=25_000)
parser.add_argument("--log", default="link_episodes.jsonl")
options = parser.parse_args()
torch.set_num_threads(1)  # leaves a core for the clients

task = gymnasium.make("CartPole-v1")  # only for its spaces
env = LinkVecEnv(
    task.observation_space, task.action_space, 8, port=options.port, episode_log=options.log
)
print(f"Waiting for: python -m greenroom_link CartPole-v1 {env.address} --envs 8", flush=True)
try:
    model = PPO(
        "MlpPolicy", env, n_steps=128, batch_size=256, learning_rate=1e-3, seed=0, verbose=1
    )
    model.learn(options.steps, log_interval=10)
finally:
    env.close()
