# @package _global_
# The scripted expert labels the states that the learner reaches.
defaults:
  - override /robot: so101_lift
  - override /expert: so101_lift
  - override /learner: dagger

total_steps: 1000 # and so labels
rollout: { envs: 2, shard_size: 1, steps: 50 }
policy: { hidden: [128, 128] }
eval: { every: null, episodes: 200, block_size: 100, metric: success_rate }
