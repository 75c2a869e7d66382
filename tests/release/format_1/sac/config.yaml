experiment: pendulum_sac
seed: 0
run_dir: /runs/sac
total_steps: 64
total_updates: null
init_from: null
expert_from: null
policy:
  _target_: policies.squashed.SquashedPolicy
  hidden:
  - 4
  activation: relu
  observations: null
  normalise: true
  focus: []
  unfocused_gain: 0.1
  initial_log_std: -0.5
  history: 1
  chunk: 1
  channels:
  - 16
  - 32
  image_features: 64
learner:
  _target_: learner.sac.SAC
  batch_size: 8
  lr: 0.003
  schedule: constant
  gamma: 0.97
  critics: 2
  critic_hidden:
  - 4
  critic_observations: null
  target_rate: 0.01
  policy_every: 2
  initial_temperature: 0.1
  target_entropy: -1.0
  entropy_backup: true
  critic_warmup_updates: 2000
  kernel: true
  lag: 1
  max_lag: 4
  device: auto
  threads: 1
tasks:
  train: []
  test: []
data:
  paths: []
  weights: null
  cameras: null
  validation_share: 0.1
  cache_bytes: 1073741824
  units: null
  allow_mixed_rates: false
  rename: []
rollout:
  envs: 2
  shard_size: 1
  steps: 8
  on_error: stop
  free_running: false
replay:
  tables:
    transitions:
      sampler: uniform
      capacity_bytes: 1000000000
      remover: oldest
      keeps: all
      samples_per_insert: 2.0
      min_steps: 16
      priority_exponent: 0.6
      weight_exponent: 0.4
    demonstrations:
      sampler: uniform
      capacity_bytes: 1000000000
      remover: oldest
      keeps: interventions
      samples_per_insert: null
      min_steps: 0
      priority_exponent: 0.6
      weight_exponent: 0.4
  updates_per_round: 1024
  round_bytes: 268435456
actors:
  count: null
  cpus: 1.0
eval:
  every: 32
  episodes: 1
  block_size: 16
  actors: 1
  metric: return_mean
  target: null
  video: false
  video_every: null
  robot: null
  robot_episodes: 10
checkpoint:
  every: 32
  keep: 3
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
  path: null
stages: {}
robot:
  _target_: robots.gym.GymRobot
  id: Pendulum-v1
  kwargs: {}
  max_episode_steps: null
  privileged: []
virtual_arm: null
expert: null
