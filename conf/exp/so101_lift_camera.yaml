# @package _global_
# A student that sees only cameras and joints learns by DAgger from the scripted lift.
defaults:
  - override /robot: so101_lift_camera
  - override /expert: so101_lift
  - override /policy: cnn
  - override /learner: dagger

expert: { pace: 0.4 } # pictures come late, and a fast hand would outrun them
total_steps: 400_000
rollout: { envs: 48, shard_size: 48, steps: 45 }
policy: { hidden: [256, 128], activation: relu, channels: [32, 32], centre_images: true }
learner: { lag: 1, batch_size: 128, lr: 2e-3, noise: 0.03, weight_decay: 0.05 }
replay: { updates_per_round: 100 }
eval: { every: null, episodes: 100, block_size: 50, metric: success_rate, video: true, video_episodes: 3 }
checkpoint: { every: null }
