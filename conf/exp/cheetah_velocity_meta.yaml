# @package _global_
# RL²: the target speed is hidden, and the policy works it out from its rewards. See docs/meta-rl.md.
defaults:
  - override /robot: cheetah_velocity
  - override /policy: gru

tasks:
  trial: 2
  sampler:
    _target_: robots.task_sampler.TaskRanges
    ranges: { speed: [0.0, 3.0] }
    train: 100
    test: 30

total_steps: 2_000_000
rollout: { envs: 64, shard_size: 32, steps: 100 }
policy: { initial_log_std: -1.0 }
learner:
  epochs: 2
  minibatch_size: 800
  sequence_length: 20
  lr: 1.5e-3
  gamma: 0.97
  gae_lambda: 0.9
  max_kl: 0.05
eval: { every: 500_000, episodes: 60, block_size: 30 }
