# @package _global_
defaults:
  - override /robot: humanoid

total_steps: 4_000_000
rollout: { envs: 64, shard_size: 32, steps: 64 }
policy: { hidden: [256, 128], activation: elu, initial_log_std: -0.7 }
learner: { epochs: 4, minibatch_size: 512, lr: 2e-4, gamma: 0.99, gae_lambda: 0.9, bounds_weight: 0.01 }
eval: { every: 1_000_000, episodes: 10 }
