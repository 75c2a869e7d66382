# PPO on a discriminator's reward. Give data.paths.
defaults:
  - ppo
  - /discriminator: mlp
  - _self_

_target_: learner.adversarial.AdversarialPPO
bc_weight: 0.0
