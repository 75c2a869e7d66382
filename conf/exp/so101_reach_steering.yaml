# @package _global_
# SAC chooses the noise that a small, frozen diffusion policy starts from (DSRL).
defaults:
  - override /robot: so101_reach
  - override /learner: sac

stages:
  base:
    choose: { exp: so101_reach_diffusion }
    eval: { episodes: 0 } # this run scores it first
init_from: ${run_dir}/stages/base

total_steps: 240_000
rollout: { envs: 32, shard_size: 32, steps: 60 } # whole episodes, so that no chunk is cut
learner:
  overlay: steering
  overlay_network: { initial_log_std: -1.5 }
  lag: 0
  gamma: 0.6 # for each chunk
  critic_hidden: [128, 128]
  critic_warmup_updates: 500
  initial_temperature: 0.01
  entropy_backup: false
replay: { tables: { transitions: { samples_per_insert: 256, min_steps: 400 } } } # chunks
eval: { every: 120_000, episodes: 200, block_size: 100, metric: success_rate }
