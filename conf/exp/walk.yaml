# @package _global_
# Follows a commanded velocity, on any legged robot: robot.model=PATH. See docs/walking.md.
defaults:
  - override /robot: legged

total_steps: 3_000_000
rollout: { envs: 256, shard_size: 128, steps: 24, on_error: reset }
policy: { hidden: [128, 128], activation: elu, initial_log_std: -1.6 }
learner: { epochs: 4, minibatch_size: 768, lr: 1.5e-3, gamma: 0.97, gae_lambda: 0.9 }
eval: { every: null, episodes: 100, block_size: 50, metric: velocity_error, better: lower }
checkpoint: { every: 1_000_000 }
