"""PPO in one short file, in the manner of CleanRL, on environments that clients bring.

python examples/link/plain_ppo.py
python -m greenroom_link CartPole-v1 127.0.0.1:8000 --envs 8
"""

import argparse

import gymnasium
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

from greenroom_link import LinkVectorEnv

ENVS, HORIZON, EPOCHS, MINIBATCH = 8, 128, 8, 256
GAMMA, LAMBDA, CLIP = 0.98, 0.9, 0.2

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--steps", type=int, default=40_000)
parser.add_argument("--log", default="link_episodes.jsonl")
options = parser.parse_args()


def network(outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    )


torch.manual_seed(0)
torch.set_num_threads(1)
actor, critic = network(2), network(1)
optimiser = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3)

task = gymnasium.make("CartPole-v1")  # only for its spaces
envs = LinkVectorEnv(
    task.observation_space, task.action_space, ENVS, port=options.port, episode_log=options.log
)
print(f"Waiting for: python -m greenroom_link CartPole-v1 {envs.address} --envs {ENVS}", flush=True)
observation, _ = envs.reset()
returns: list[float] = []

for step in range(0, options.steps, ENVS * HORIZON):
    rows = []
    for _ in range(HORIZON):
        with torch.no_grad():
            action = Categorical(logits=actor(torch.as_tensor(observation))).sample().numpy()
        following, reward, terminated, truncated, info = envs.step(action)
        ended, reached = terminated | truncated, following.copy()
        for row in np.flatnonzero(ended):  # `following` already belongs to the next episode
            reached[row] = info["final_obs"][row]
        if "episode" in info:
            returns += info["episode"]["r"][info["_episode"]].tolist()
        real = ~info.get("lost", np.zeros(ENVS, bool))  # a lost client's step never happened
        rows.append((observation, action, reward.astype("f4"), reached, terminated, ended, real))
        observation = following
    seen, actions, rewards, reached, terminated, ended, real = (  # each [HORIZON, ENVS, ...]
        torch.as_tensor(np.array(column)) for column in zip(*rows, strict=True)
    )

    with torch.no_grad():
        values, next_values = critic(seen)[..., 0], critic(reached)[..., 0]
        before = Categorical(logits=actor(seen)).log_prob(actions)
    advantages = (rewards + GAMMA * next_values * ~terminated - values) * real
    for t in reversed(range(HORIZON - 1)):
        advantages[t] += GAMMA * LAMBDA * ~ended[t] * advantages[t + 1]
    seen, actions, before, targets, advantages = (
        column[real] for column in (seen, actions, before, advantages + values, advantages)
    )
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    for _ in range(EPOCHS):
        for batch in torch.randperm(len(seen)).split(MINIBATCH):
            now = Categorical(logits=actor(seen[batch])).log_prob(actions[batch])
            ratio, advantage = (now - before[batch]).exp(), advantages[batch]
            gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
            error = critic(seen[batch])[:, 0] - targets[batch]
            optimiser.zero_grad()
            (0.5 * error.square().mean() - gain.mean()).backward()
            optimiser.step()
    print(f"step {step + ENVS * HORIZON}: return {np.mean(returns[-20:]):.0f}", flush=True)

envs.close()
