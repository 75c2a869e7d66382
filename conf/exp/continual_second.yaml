# @package _global_
# A higher point on the right: give init_from=<a continual_first run>, and continual.enabled=true
# to keep what that run learned.
defaults:
  - continual_first

tasks:
  train: [{ id: second, params: { goal: [0.22, -0.15, 0.25] } }]
for_learner:
  ppo: { total_steps: 115_200 } # it has first to break out of the old task's pose
