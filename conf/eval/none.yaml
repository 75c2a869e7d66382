defaults:
  - final
  - _self_

episodes: 0
