# @package _global_
# Trains +exp=walk_teacher, and distils it by DAgger into a recurrent policy that sees no heights.
defaults:
  - override /robot: legged_stairs
  - override /policy: gru
  - override /learner: dagger

stages:
  teacher:
    choose: { exp: walk_teacher }
    robot: ${robot}
expert_from: ${run_dir}/stages/teacher

total_steps: 300_000
rollout: { envs: 128, shard_size: 64, steps: 48, on_error: reset }
policy: { observations: [observation.state], memory: 128, hidden: [128], activation: elu }
learner: { batch_size: 512, lr: 3e-3, sequence_length: 16, burn_in: 16 }
replay: { updates_per_round: 100 }
eval:
  { every: null, episodes: 100, block_size: 50, metric: velocity_error, better: lower, video: true }
checkpoint: { every: null }
