# Appears as learner.discriminator. With D its belief that a step was demonstrated, the rewards are
# gail: -log(1 - D); airl: h = log D - log(1 - D); fairl: exp(h); fairl_original: -h exp(h).
reward: gail
state_only: false # judge (observation, next observation), and never read a demonstrated action
observations: null # the features that it reads; null is the policy's. May name privileged ones
hidden: [64, 64]
lr: 2e-3
updates: 10 # gradient steps in each round
batch_size: 256 # demonstrated steps in each of those, and as many of the policy's
gradient_penalty: 0.03 # weight of the logit's squared slope, at points between the two sides
logit_range: [-10.0, 10.0] # h is cut to this before it becomes a reward
