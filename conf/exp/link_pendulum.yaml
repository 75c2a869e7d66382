# @package _global_
# Pendulum, stepped by link clients that send its observation as states["obs"].
defaults:
  - override /robot: link

robot:
  id: Pendulum-v1
link:
  port: 8000
total_steps: 150_000
rollout: { envs: 16, steps: 128 } # an update for every 2,048 steps, from any number of clients
policy: { initial_log_std: 0.0 }
learner: { minibatch_size: 256, epochs: 10, lr: 2e-3, gamma: 0.97, gae_lambda: 0.85 }
eval:
  every: 25_000
  episodes: 100
  block_size: 50
  robot: { _target_: robots.gym.GymRobot, id: Pendulum-v1 }
