defaults:
  - override /replay@_global_.replay: offline

_target_: learner.bc.BC
# Or l1, which picks one of two answers where mse stalls between them; or likelihood, which also
# fits the exploration noise. Choices always take the likelihood.
loss: mse
# A LeRobot policy brings its own optimiser, and with it what is auto here; adam does without it.
optimiser: auto
batch_size: auto # 256
lr: auto # 1e-3
schedule: auto # cosine, falling to 0; or linear, constant
muon: null # N: hidden layers learn by Muon, with steps N times as large as Adam's
precision: float32 # or bfloat16, for products and convolutions, where the device has it
frozen: [] # modules that stay as they are, by the ends of their names, such as [backbone]
feature_cache_bytes: 1e9 # of a frozen backbone's features, kept so that a frame is encoded once
weight_decay: auto # 0
max_grad_norm: auto # 1; null clips nothing
noise: null # sets the deviation that the policy explores with, where its range is [-1, 1]
update_normalisers: false # as it learns; a new policy's are set from the demonstrations anyway
validation_every: 200 # updates
validation_steps: 2048 # of the held-out episodes, the same ones each time
# A policy with memory learns from sequences, which share out batch_size; see docs/memory.md.
sequence_length: 16
burn_in: 32 # further steps before each, which only warm the memory up
extra_losses: [] # terms of your own, each {_target_: ..., ...}; see docs/extending.md
