# @package _global_
defaults:
  - override /robot: so101_reach

total_steps: 1_500_000
rollout: { envs: 64, shard_size: 32, steps: 60 }
# With more noise or a shorter horizon PPO learns high gains, and a soft arm swings about its goal.
policy: { initial_log_std: -1.2 }
learner: { minibatch_size: 480, epochs: 4, lr: 3e-3, gamma: 0.95, gae_lambda: 0.9, max_kl: 0.05 }
eval: { every: 250_000, episodes: 100, block_size: 50, metric: success_rate, video: true }
