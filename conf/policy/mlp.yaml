_target_: policies.network.NetworkPolicy
hidden: [64, 64]
activation: tanh # or relu, elu, silu
layer_norm: false # before each activation
body: null # {_target_: ..., ...}: your own torch module, ahead of the hidden layers
memory: 0 # units of a GRU, ahead of the hidden layers
observations: null # the features to read; null is all that are not privileged
normalise: true # vectors, by their running mean and variance
least_std: 0.0 # that it divides by, up to 1, so that a rare signal such as a contact stays small
focus: [] # elements that are errors to bring to 0, by name or pattern: ["way.*"]. See docs/sac.md
unfocused_gain: 0.15 # the others then enter only as products with those, times this
initial_log_std: -0.5 # of the exploration noise, where the actions' range is [-1, 1]
context_hidden: [128] # with tasks.condition=demonstrations, the layers that encode each one...
context_features: 16 # ...and the size of the context, which is their mean
history: 1 # observations per decision
chunk: 1 # actions per decision
