defaults:
  - uniform
  - _self_

tables:
  transitions:
    sampler: prioritised
    priority_exponent: 0.6
    weight_exponent: 0.4
