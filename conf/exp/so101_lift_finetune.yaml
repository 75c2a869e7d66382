# @package _global_
# PPO on the lift task: from a clone with init_from=<a so101_lift_bc run>, else from scratch.
defaults:
  - override /robot: so101_lift

total_steps: 640_000
rollout: { envs: 64, shard_size: 32, steps: 50 }
policy: { hidden: [128, 128] }
learner:
  minibatch_size: 400
  lr: 5e-4
  gamma: 0.95
  gae_lambda: 0.9
  critic_warmup_rounds: 5
  starting_noise: [0.07, 0.12] # with more, few of a clone's grasps succeed
  bc_decay_share: 0.12
eval: { every: 80_000, episodes: 200, block_size: 100, metric: success_rate }
