# @package _global_
defaults:
  - override /robot: walker2d

total_steps: 1_000_000
rollout: { envs: 32, shard_size: 16, steps: 128 }
policy: { hidden: [64, 64], initial_log_std: -0.7 }
learner:
  epochs: 10
  minibatch_size: 256
  lr: 5e-4
  gamma: 0.995 # at 0.99 it learns to lunge and fall
  gae_lambda: 0.9
  entropy_weight: 0.002
eval: { every: 250_000, episodes: 10 }
