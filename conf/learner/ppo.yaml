_target_: learner.ppo.PPO
epochs: 5
minibatch_size: 512
lr: 1e-3
schedule: linear # falling to 0; or constant; or adaptive, which holds the KL near target_kl
target_kl: 0.01
max_kl: null # past this, the policy takes no more steps in a round; the critic goes on
gamma: 0.99
gae_lambda: 0.95
clip: 0.2
entropy_weight: 0.0
max_grad_norm: 1.0 # for the policy and the critic, each
decoupled: true # clip against the policy at the start of the update, not the one that acted
max_importance: 2.0 # the cap on the ratio between those two
normalise_rewards: true # by the running spread of the returns, with PopArt
critic: null # a body of your own ahead of critic_hidden, {_target_: ...}; see docs/extending.md
critic_hidden: null # as the policy's; none after a body of your own
critic_observations: null # all, the privileged ones too
critic_warmup_rounds: 10 # after init_from, only the critic learns for this long
starting_noise: [0.1, 0.3] # after init_from, the exploration's deviation is brought into this range
# With demonstrations, their mean squared error joins the loss. Its weight falls linearly...
bc_weight: 1.0
bc_final_weight: 0.0 # ...to this...
bc_decay_share: 0.5 # ...over this share of the budget
bc_steps: 1024 # drawn for each round, and shared out among its minibatches
# Rehearsed data has such a term too, which never decays: this times share / (1 - share).
rehearsal_weight: 1.0
# When init_from brings ACT, diffusion or a policy with chunks, PPO trains a residual.
residual_hidden: [64, 64]
residual_limit: 1.0 # the most that it adds, where the actions' range (or one max_step) is [-1, 1]
symmetry: 0.0 # the weight of a loss for acting alike on the left and right; see docs/walking.md
bounds_weight: 0.0 # of a loss on the mean action's squared distance past the actions' range
kernel: true # hand-written gradients for a built-in MLP or CNN with no memory, on a CPU
precision: float32 # or bfloat16, for large products and convolutions, where the device has it
# A policy with memory learns from sequences; see docs/memory.md.
sequence_length: 32 # how far back the gradient goes
burn_in: 32 # for the cloning terms: demonstrated steps before each, which only warm the memory up
extra_losses: [] # terms of your own, each {_target_: ..., ...}; see docs/extending.md
