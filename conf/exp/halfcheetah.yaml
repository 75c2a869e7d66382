# @package _global_
# The reference workload of the benchmarks.
defaults:
  - override /robot: halfcheetah

total_steps: 1_000_000
rollout: { envs: 32, shard_size: 16, steps: 128 }
policy: { hidden: [64, 64], initial_log_std: -1.0 }
learner: { epochs: 5, minibatch_size: 512, lr: 1e-3, gamma: 0.98, gae_lambda: 0.92 }
eval: { every: 250_000, episodes: 10 }
