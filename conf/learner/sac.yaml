defaults:
  - override /policy@_global_.policy: squashed
  - override /replay@_global_.replay: uniform

_target_: learner.sac.SAC
# Steps from the table `transitions` in each update. As many again come from the demonstrations and
# interventions, if there are any. Updates per step: the table's samples_per_insert over this.
batch_size: 128
lr: 1e-3
schedule: constant # or linear, falling to 0
muon: null # N: the policy's hidden layers learn by Muon, with steps N times as large as Adam's
weight_decay: 0.0 # of the critics
policy_weight_decay: 0.0
gamma: 0.99
n_step: 1 # a target sums the rewards of up to this many steps before it asks the critics
critics: 2 # with more, each target takes the lower value of two drawn at random
pessimism: 1.0 # how far from the mean of those two towards the lower
policy_pessimism: 0.0 # likewise for the value that the policy climbs, among all critics
reward_scale: 1.0 # the critics learn values of about 10 fastest; the temperature is in their units
critic: null # a body of your own ahead of critic_hidden, {_target_: ...}; see docs/extending.md
critic_hidden: [64, 64]
critic_norm: layer # or batch, which learns dense rewards from fewer steps; see docs/sac.md
critic_observations: null # as the policy's; may name privileged ones
tau: 0.01 # of Polyak averaging: how far the target critics follow in each update
target_rate: null # another name for tau, which counts if it is given
policy_every: 2 # updates of the critics for each of the policy and the temperature
initial_temperature: 0.1
target_entropy: -1.0 # for each element of the action
entropy_backup: true # count future entropy as reward; false suits sparse rewards
critic_warmup_updates: 2000 # after init_from, only the critics learn for this long
shared_encoder: true # the critics read pictures through the policy's encoder, and alone train it
image_shift: null # pixels; null is a 21st of the smallest picture's side, or 0 for a frozen backbone
feature_cache_bytes: 1e9 # of a frozen backbone's features, kept so that a frame is encoded once
iql: false # implicit Q-learning's losses; always so offline, and after learner.offline_updates
expectile: 0.7 # IQL: 0.5 values the data's usual action, and nearer 1 its best
advantage_gain: 1.0 # IQL: how much more the better actions are cloned; 0 clones all alike
bc_weight: 0.0 # of a term that clones the demonstrations and takeovers...
bc_final_weight: 0.0 # ...which moves to this weight...
bc_decay_share: 1.0 # ...over this share of the budget
bc_steps: 128 # in each update of the policy
bc_loss: l1 # or mse
# After init_from, a policy that is not SAC's own is frozen under a head. See docs/improving.md.
overlay: residual # the head adds to each action; or steering: it chooses a diffusion's noise
residual_limit: 0.5 # where a joint's largest step, or the actions' range, is [-1, 1]
noise_limit: 1.5 # standard deviations
overlay_network: { hidden: [128, 128], activation: relu, initial_log_std: -2 } # keys of policy=cnn
overlay_image_side: 64 # the head's pictures, and so the buffer's, are averaged down to this
kernel: true # hand-written gradients where there are no images or memory and the device is a CPU
precision: float32 # or bfloat16, for large products and convolutions, where the device has it
# A policy with memory learns from sequences, which share out batch_size; see docs/memory.md.
sequence_length: 8
burn_in: 8 # further steps before each, which only warm the memory up
extra_losses: [] # terms of your own, each {_target_: ..., ...}; see docs/extending.md
