# @package _global_
defaults:
  - override /robot: gym
  - override /learner: sac

robot:
  id: Pendulum-v1
total_steps: 8_000
rollout: { envs: 4, shard_size: 2, steps: 16 }
learner: { lr: 3e-3, gamma: 0.97 }
eval: { every: 2_000, episodes: 32 }
checkpoint: { every: 4_000 }
