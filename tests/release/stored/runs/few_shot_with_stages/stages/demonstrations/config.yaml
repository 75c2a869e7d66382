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
cluster:
  kind: inline
  cpus: null
  address: auto
  modules: []
actors:
  count: null
  cpus: 1.0
faults:
  retries: 3
  silent_seconds: 6.0
  stalled_seconds: 120.0
  update_seconds: 1800.0
  start_seconds: 180.0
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
