defaults:
  - periodic
  - _self_

every: null
