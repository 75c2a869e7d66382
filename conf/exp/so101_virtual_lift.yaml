# @package _global_
# Scores a policy from +exp=so101_lift_camera on the virtual arm, with its cube and cameras.
defaults:
  - override /robot: so101_lift_camera

init_from: ???
# One round on the twin, in which PPO only warms its critic up: the policy acts as it came.
total_steps: 1
rollout: { envs: 4, shard_size: 4, steps: 8 }
learner: { minibatch_size: 32, epochs: 1 }
eval: { every: null, episodes: 20, block_size: 20, metric: success_rate, robot_episodes: 20 }
link: { port: 0 }
virtual_arm: [role=evaluate, scene=so101_lift_camera]
