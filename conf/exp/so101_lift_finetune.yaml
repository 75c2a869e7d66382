# @package _global_
# PPO on the lift task, from init_from=<a so101_lift_bc run>. Without init_from, it starts from scratch.
defaults:
  - override /robot: so101_lift

total_steps: 300_000
rollout: { envs: 64, shard_size: 32, steps: 50 }
policy: { hidden: [128, 128] }
learner: { minibatch_size: 400, epochs: 5, lr: 3e-4, gamma: 0.95, gae_lambda: 0.9, critic_warmup_rounds: 5 }
eval: { every: 25_000, episodes: 200, block_size: 100, metric: success_rate }
