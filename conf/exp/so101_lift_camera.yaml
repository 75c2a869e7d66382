# @package _global_
# A student that sees only cameras and joints learns by DAgger from the scripted lift.
defaults:
  - override /robot: so101_lift_camera
  - override /expert: so101_lift
  - override /policy: cnn
  - override /learner: dagger

expert: { pace: 0.6, tolerant: true } # pictures come late, and a fast hand would outrun them
total_steps: 480_000
# One actor outruns the learner. Most of a whole episode is holding the cube up, which teaches little.
rollout: { envs: 48, shard_size: 48, steps: 45, by_expert: 4, episode_steps: 56 }
policy: { hidden: [256, 128], activation: relu, channels: [32], keypoints: 8, image_features: 48 }
learner: { lag: 1, batch_size: 128, lr: 3e-3, muon: 5, loss: l1, noise: 0.06, weight_decay: 0.2 }
replay: { updates_per_round: 48 }
eval: { every: null, episodes: 100, block_size: 50, metric: success_rate, video: true, video_episodes: 3 }
checkpoint: { every: null }
