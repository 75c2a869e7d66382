experiment: null
seed: 0
run_dir: /tmp/greenroom-release/runs/ppo_reach
total_steps: 480
total_updates: null
init_from: null
expert_from: null
policy:
  _target_: policies.network.NetworkPolicy
  hidden:
  - 4
  activation: tanh
  observations: null
  normalise: true
  focus: []
  unfocused_gain: 0.15
  initial_log_std: -0.5
  context_hidden:
  - 128
  context_features: 16
  history: 1
  chunk: 1
  channels:
  - 16
  - 32
  image_features: 64
learner:
  _target_: learner.ppo.PPO
  epochs: 2
  minibatch_size: 40
  lr: 0.02
  schedule: linear
  target_kl: 0.01
  max_kl: null
  gamma: 0.99
  gae_lambda: 0.95
  clip: 0.2
  entropy_weight: 0.0
  max_grad_norm: 1.0
  decoupled: true
  max_importance: 2.0
  normalise_rewards: true
  critic_hidden: null
  critic_observations: null
  critic_warmup_rounds: 10
  starting_noise:
  - 0.1
  - 0.3
  bc_weight: 1.0
  bc_final_weight: 0.0
  bc_decay_share: 0.5
  bc_steps: 1024
  rehearsal_weight: 1.0
  residual_hidden:
  - 64
  - 64
  residual_limit: 1.0
  kernel: true
  lag: 1
  max_lag: 4
  device: auto
  threads: 1
tasks:
  train: []
  test: []
  weights: null
  sampler: null
  condition: null
  id_size: 16
  earlier: null
  shots: 4
  keyframes: 4
data:
  paths: []
  weights: null
  cameras: null
  validation_share: 0.1
  cache_bytes: 1073741824
  units: null
  allow_mixed_rates: false
  rename: []
  actions: true
rollout:
  envs: 2
  shard_size: 1
  steps: 40
  on_error: stop
  free_running: false
replay:
  tables:
    rollouts:
      sampler: queue
      capacity_bytes: 4000000000
      remover: none
      keeps: all
      samples_per_insert: null
      min_steps: 0
      per_task: true
      priority_exponent: 0.6
      weight_exponent: 0.4
  updates_per_round: 1
  round_bytes: 268435456
actors:
  count: null
  cpus: 1.0
eval:
  every: null
  episodes: 2
  block_size: 16
  actors: 1
  metric: return_mean
  target: null
  video: false
  video_every: null
  robot: null
  robot_episodes: 10
checkpoint:
  every: 160
  keep: 1
  best_gap: 0
cluster:
  kind: inline
  cpus: null
  address: auto
  modules: []
faults:
  retries: 3
  silent_seconds: 6.0
  stalled_seconds: 120.0
  update_seconds: 1800.0
  start_seconds: 180.0
link:
  host: 127.0.0.1
  port: null
  cert_file: null
  private_key_file: null
  max_connections: 64
  max_envs: 1024
  max_frame_bytes: 67108864
  feedback_timeout: 60.0
wandb:
  mode: disabled
  project: greenroom
  entity: null
  name: null
  group: null
  tags: []
experience:
  path: /tmp/greenroom-release/runs/experience.jsonl
stages: {}
robot:
  _target_: robots.so101.reach.Reach
  hide_goal: false
  start_noise: 10.0
  dynamics_spread: 0.2
  sensor_noise: 0.2
  action_delay: 0.033
virtual_arm: null
expert: null
continual:
  enabled: false
  share: 0.5
  max_datasets: 8
  episodes: 32
  datasets: null
  lineage: []
