# @package _global_
# Follows a commanded velocity, on any legged robot: robot.model=PATH. See docs/walking.md.
defaults:
  - override /robot: legged

total_steps: 2_500_000
rollout: { envs: 256, shard_size: 128, steps: 24, on_error: reset }
policy: { hidden: [64, 64], activation: elu, initial_log_std: -1.3 }
learner:
  { epochs: 5, minibatch_size: 1536, lr: 3e-3, gamma: 0.97, gae_lambda: 0.8, entropy_weight: 0.005 }
eval:
  { every: null, episodes: 100, block_size: 50, metric: velocity_error, better: lower, video: true }
checkpoint: { every: 1_000_000 }
