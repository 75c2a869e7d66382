# @package _global_
# SAC learns the lift from so101_lift_bc's shaky demonstrations alone, and then goes on online.
defaults:
  - override /robot: so101_lift
  - override /learner: sac

stages:
  demonstrations:
    command: record
    choose: { expert: so101_lift }
    robot: ${robot}
    episodes: 20
    noise: 0.15
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]

total_steps: 20_000
rollout: { envs: 4, shard_size: 4, steps: 50 }
policy: { hidden: [128, 128] }
learner: { offline_updates: 1_500, schedule: linear, gamma: 0.95, tau: 0.02, policy_every: 1 }
replay: { tables: { transitions: { samples_per_insert: 32 } } }
eval: { every: 2_000, episodes: 200, block_size: 100, metric: success_rate }
checkpoint: { every: 10_000 }
