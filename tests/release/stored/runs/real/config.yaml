experiment: null
seed: 0
run_dir: /tmp/greenroom-release/runs/real
total_steps: 30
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
  _target_: learner.sac.SAC
  batch_size: 8
  lr: 0.01
  schedule: constant
  weight_decay: 0.0
  gamma: 0.99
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
  envs: 1
  shard_size: 1
  steps: 10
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
      min_steps: 8
      per_task: true
      priority_exponent: 0.6
      weight_exponent: 0.4
    demonstrations:
      sampler: uniform
      capacity_bytes: 1000000000
      remover: oldest
      keeps: interventions
      samples_per_insert: null
      min_steps: 0
      per_task: true
      priority_exponent: 0.6
      weight_exponent: 0.4
  updates_per_round: 1024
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
  robot:
    _target_: robots.so101.reach.Reach
    hide_goal: false
  robot_episodes: 0
checkpoint:
  every: 200000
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
  port: 32865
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
  _target_: robots.hardware.real_robot.RealRobot
  type: so101_follower
  port: null
  id: null
  calibration_dir: null
  cameras: {}
  options: {}
  fps: 30
  time_limit: 10
  judge:
    _target_: robots.hardware.so101.ReachJudge
  motors:
    shoulder_pan:
      stop: hold
      unit: deg
      low: -110
      high: 110
      max_step: 6
      rest: 0
      home: 0
    shoulder_lift:
      stop: hold
      unit: deg
      low: -100
      high: 100
      max_step: 6
      rest: -98
      home: -45
    elbow_flex:
      stop: hold
      unit: deg
      low: -96.8
      high: 83.1
      max_step: 6
      rest: 82
      home: 45
    wrist_flex:
      stop: hold
      unit: deg
      low: -95
      high: 95
      max_step: 6
      rest: 78
      home: 0
    wrist_roll:
      stop: hold
      unit: deg
      low: -157.2
      high: 162.8
      max_step: 6
      rest: 0
      home: 0
    gripper:
      stop: hold
      unit: percent
      low: 0
      high: 100
      max_step: 8
      rest: 2
      home: 30
      grips: true
  workspace:
    points: robots.hardware.so101.guarded_points
    low:
    - -0.45
    - -0.5
    - 0.01
    high:
    - 0.55
    - 0.5
    - 0.6
  safety:
    max_load: 0.8
    stall_seconds: 0.5
    max_temperature: 60
    max_tracking_steps: 3
    max_frame_age: 0.25
    action_timeout: 3
    bus_timeout: 0.05
    slow_steps: 0.25
    arrival_steps: 0.6
virtual_arm: null
expert: null
continual:
  enabled: false
  share: 0.5
  max_datasets: 8
  episodes: 32
  datasets: null
  lineage: []
