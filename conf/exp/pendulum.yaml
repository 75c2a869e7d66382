# @package _global_
defaults:
  - override /robot: gym

robot:
  id: Pendulum-v1
total_steps: 200_000
rollout: { envs: 16, shard_size: 8, steps: 128 }
learner: { minibatch_size: 256, epochs: 10, lr: 2e-3, gamma: 0.95 }
eval: { every: 25_000, episodes: 32 }
