# Cloning from demonstrations that grow by a person's takeovers (HG-DAgger; Kelly et al., 2019).
defaults:
  - bc
  - override /replay@_global_.replay: corrections
  - _self_

lag: 0 # a person should not have to correct the same fault twice
noise: 0.01 # the person should correct the policy, and not its exploration
