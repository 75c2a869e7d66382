# @package _global_
# A camera ACT improves on the twin by cloning the steps at which a scripted operator takes over.
defaults:
  - corrections
  - override /robot: so101_lift_table
  - override /expert: so101_lift
  - _self_

stages:
  base:
    choose: { exp: so101_lift_base }
init_from: ${run_dir}/stages/base
expert: { pace: 0.6, tolerant: true }
operator: { hold: 20 }
rollout: { envs: 10, shard_size: 5, steps: 90 }
learner: { batch_size: 32, lr: 1e-3, muon: 3, weight_decay: 0.3, frozen: [layer3, layer4] }
replay: { updates_per_round: 135, tables: { demonstrations: { samples_per_insert: null } } }
eval: { episodes: 100, block_size: 50 }
