# @package _global_
# The policy of init_from goes on cloning its demonstrations, and the steps at which a person takes
# over. Give robot, data.paths and link.port, and attach the arm. See docs/improving.md.
defaults:
  - override /learner: corrections

init_from: ???
data: { as_requested: true }
total_steps: 32_400 # 18 minutes at 30 Hz, without the resets
rollout: { envs: 1, shard_size: 1, steps: 450 } # the least that a round waits for
eval: { every: null, metric: success_rate }
checkpoint: { every: 3_000 }
