# A recurrent policy: a GRU between the encoded observation, cameras included, and the MLP.
defaults:
  - cnn
  - _self_

memory: 64 # the GRU's units
