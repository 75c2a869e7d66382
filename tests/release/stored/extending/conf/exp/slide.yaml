# @package _global_
defaults:
  - override /robot: slider
  - override /learner: reinforce

total_steps: 32_000
rollout: { steps: 20 }
learner: { lag: 0 } # it does not correct for stale rollouts
