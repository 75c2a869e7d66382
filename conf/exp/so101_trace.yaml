# @package _global_
# State-marginal matching: the tool point covers a figure of eight. See docs/adversarial.md.
defaults:
  - override /robot: so101_free
  - override /learner: adversarial_ppo

marginal:
  points: figure_of_eight # 20 cm wide and 10 cm high, upright, 28 cm ahead of the base
  tolerance: 0.02
  spread: 1.0 # or each episode comes to rest on a part of its own

total_steps: 1_000_000
rollout: { envs: 64, shard_size: 32, steps: 100 }
policy: { initial_log_std: -2.0 }
learner:
  minibatch_size: 640
  epochs: 4
  lr: 2e-3
  gamma: 0.9
  gae_lambda: 0.9
  max_kl: 0.05
  bounds_weight: 0.0 # its steps are far from their limits
  discriminator: { reward: airl, updates: 20, gradient_penalty: 0.01, lr: 3e-3 }
eval: { every: 250_000, episodes: 32, block_size: 32, metric: covered }
