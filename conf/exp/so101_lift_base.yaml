# @package _global_
# A camera ACT that lifts about half the time, for the experiments of docs/improving.md.
defaults:
  - override /robot: so101_lift_table
  - override /policy: act
  - override /learner: bc

stages:
  demonstrations:
    command: record
    choose: { robot: so101_lift_table, expert: so101_lift }
    expert: { pace: 0.6, tolerant: true }
    robot: { episode_steps: 50 } # soon after the lift, as a person would end it
    episodes: 50
    noise: 0.05
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]
  validation_share: 0

total_updates: 500
policy: { options: { use_vae: false, dropout: 0, n_action_steps: 5 } }
learner:
  batch_size: 32
  lr: 1e-3
  muon: 3
  frozen: [layer3, layer4] # at 32x32 they see 2x2 cells or one, and would take most of the time
# How soon it learns depends on the seed, so it stops once it lifts in about a third of its tries.
eval: { every: 50, episodes: 100, block_size: 50, metric: success_rate, target: 0.3 }
checkpoint: { every: null }
