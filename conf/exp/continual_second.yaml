# @package _global_
# Higher goals on the right: give init_from=<a continual_first run>, and continual.enabled=true
# to keep what that run learned.
defaults:
  - continual_first

tasks:
  train: [{ id: second, params: { region: [[0.16, -0.24, 0.22], [0.28, -0.10, 0.32]] } }]
