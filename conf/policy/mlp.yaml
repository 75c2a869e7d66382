_target_: policies.network.NetworkPolicy
hidden: [64, 64]
activation: tanh # or relu
observations: null # the features to read; null is all that are not privileged
normalise: true # vectors, by their running mean and variance
focus: [] # the elements that matter most, by name or pattern, such as ["way.*"]
unfocused_gain: 0.1 # scales the others down, which keeps scarce data from being learned by heart
initial_log_std: -0.5 # of the exploration noise, where the actions' range is [-1, 1]
history: 1 # observations per decision
chunk: 1 # actions per decision
