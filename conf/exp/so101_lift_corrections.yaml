# @package _global_
# A camera ACT improves by cloning the steps at which a scripted operator takes over.
defaults:
  - override /robot: so101_lift_table
  - override /expert: so101_lift
  - override /learner: corrections

stages:
  base:
    choose: { exp: so101_lift_base }
init_from: ${run_dir}/stages/base
expert: { pace: 0.6, tolerant: true }
operator: {}

total_steps: 27_000 # 300 episodes
rollout: { envs: 10, shard_size: 10, steps: 90 }
learner: { batch_size: 32, lr: 5e-4, schedule: cosine, optimiser: adam, precision: bfloat16 }
replay: { tables: { demonstrations: { samples_per_insert: 10 } } }
eval: { every: null, episodes: 100, block_size: 50, metric: success_rate }
checkpoint: { every: null }
