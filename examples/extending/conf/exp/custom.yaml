# @package _global_
# PPO with a network, a loss term and a callback of your own.
defaults:
  - override /robot: slider

total_steps: 100_000
rollout: { steps: 20 }
eval: { every: 1_280, episodes: 16 }
policy:
  body: { _target_: network.Network, width: 32, dropout: 0.1 }
learner:
  minibatch_size: 160
  extra_losses: [{ _target_: smoothness.Smoothness }]
callbacks: [{ _target_: early_stopping.EarlyStopping, patience: 4, min_gain: 0.01 }]
