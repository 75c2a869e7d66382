# SAC on a discriminator's reward. Give data.paths.
defaults:
  - sac
  - /discriminator: mlp
  - _self_

_target_: learner.adversarial.AdversarialSAC
absorbing: true # an ending leads to a state that is judged too, so no sign of reward favours it
discriminator: { reward: airl, updates: 2, gradient_penalty: 0.1 } # its rounds are short
