# @package _global_
# PPO trains a residual on a frozen policy: init_from=<a so101_lift_act run>.
defaults:
  - so101_lift_finetune
  - _self_

init_from: ???
total_steps: 128_000
learner: { lr: 2e-3, critic_warmup_rounds: 3, starting_noise: [0.2, 0.3] }
eval: { every: 64_000 }
