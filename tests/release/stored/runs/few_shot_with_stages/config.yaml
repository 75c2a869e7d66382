experiment: so101_few_shot
seed: 0
run_dir: /tmp/greenroom-release/runs/few_shot_with_stages
total_steps: 1000000
total_updates: 24
init_from: null
expert_from: null
policy:
  _target_: policies.network.NetworkPolicy
  hidden:
  - 4
  activation: relu
  observations: null
  normalise: true
  focus: []
  unfocused_gain: 0.15
  initial_log_std: -0.5
  context_hidden:
  - 4
  context_features: 2
  history: 1
  chunk: 1
  channels:
  - 16
  - 32
  image_features: 64
learner:
  _target_: learner.bc.BC
  loss: mse
  batch_size: 8
  lr: 0.02
  schedule: cosine
  weight_decay: 0.0
  max_grad_norm: 1.0
  noise: null
  update_normalisers: false
  validation_every: 200
  validation_steps: 8
  lag: 1
  max_lag: 4
  device: auto
  threads: 1
tasks:
  train:
  - id: train_0
    params:
      goal:
      - 0.23499526036984772
      - -0.11386348793536212
      - 0.07850875786593924
  - id: train_1
    params:
      goal:
      - 0.20485512906335612
      - 0.07938916561348314
      - 0.17644149885864246
  test:
  - id: test_0
    params:
      goal:
      - 0.3075961124069594
      - 0.03241365042985467
      - 0.13702402091540716
  weights: null
  sampler: null
  condition: demonstrations
  id_size: 16
  earlier: null
  shots: 1
  keyframes: 2
data:
  paths:
  - /tmp/greenroom-release/runs/few_shot_with_stages/stages/demonstrations/dataset
  weights: null
  cameras: null
  validation_share: 0.1
  cache_bytes: 1073741824
  units: null
  allow_mixed_rates: false
  rename: []
  actions: true
rollout:
  envs: 32
  shard_size: 16
  steps: 128
  on_error: stop
  free_running: false
replay:
  tables: {}
  updates_per_round: 4
  round_bytes: 268435456
actors:
  count: null
  cpus: 1.0
eval:
  every: null
  episodes: 2
  block_size: 100
  actors: 1
  metric: success_rate
  target: null
  video: false
  video_every: null
  robot: null
  robot_episodes: 10
checkpoint:
  every: 8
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
stages:
  demonstrations:
    command: record
    seed: 0
    run_dir: /tmp/greenroom-release/runs/few_shot_with_stages/stages/demonstrations
    tasks:
      train:
      - id: train_0
        params:
          goal:
          - 0.23499526036984772
          - -0.11386348793536212
          - 0.07850875786593924
      - id: train_1
        params:
          goal:
          - 0.20485512906335612
          - 0.07938916561348314
          - 0.17644149885864246
      test:
      - id: test_0
        params:
          goal:
          - 0.3075961124069594
          - 0.03241365042985467
          - 0.13702402091540716
      weights: null
      sampler: null
      condition: demonstrations
      id_size: 16
      earlier: null
      shots: 1
      keyframes: 2
    robot:
      _target_: robots.so101.reach.Reach
      hide_goal: true
      start_noise: 10.0
      dynamics_spread: 0.2
      sensor_noise: 0.2
      action_delay: 0.033
    expert:
      _target_: robots.so101.reach.ReachExpert
    checkpoint: null
    episodes: 2
    noise: 0.1
    only_successes: false
    attempts: 50
    output: null
robot:
  _target_: robots.so101.reach.Reach
  hide_goal: true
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
