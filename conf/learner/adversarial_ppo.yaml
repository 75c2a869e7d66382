# PPO on a discriminator's reward. Give data.paths.
defaults:
  - ppo
  - /discriminator: mlp
  - _self_

_target_: learner.adversarial.AdversarialPPO
bc_weight: 0.0
bounds_weight: 1.0 # a discriminator pays for clipped actions, which have no noise to be told by
