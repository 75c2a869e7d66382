# SAC's policy: the noise depends on the state, and a tanh keeps the actions within their bounds.
defaults:
  - cnn
  - _self_

_target_: policies.squashed.SquashedPolicy
activation: relu
