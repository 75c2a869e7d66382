# @package _global_
# PPO trains a residual on a frozen policy: init_from=<a so101_reach_act run>.
defaults:
  - so101_reach
  - _self_

init_from: ???
total_steps: 96_000
rollout: { envs: 64, shard_size: 32, steps: 30 }
learner:
  lr: 3e-3
  gamma: 0.9
  gae_lambda: 0.8
  lag: 0
  critic_warmup_rounds: 2
  starting_noise: [0.3, 0.3]
eval: { every: null, block_size: 100, video: false }
