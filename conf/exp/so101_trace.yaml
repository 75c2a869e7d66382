# @package _global_
# State-marginal matching: the tool point covers a figure of eight. See docs/adversarial.md.
defaults:
  - override /robot: so101_free
  - override /learner: adversarial_ppo

marginal:
  points: figure_of_eight # 20 cm wide and 10 cm high, upright, 28 cm ahead of the base
  tolerance: 0.02

total_steps: 2_000_000
rollout: { envs: 64, shard_size: 32, steps: 75 }
policy: { initial_log_std: -1.2 }
learner:
  minibatch_size: 480
  epochs: 4
  lr: 2e-3
  gamma: 0.95
  gae_lambda: 0.9
  max_kl: 0.05
  discriminator: { reward: airl }
eval: { every: 250_000, episodes: 32, block_size: 32, metric: covered }
