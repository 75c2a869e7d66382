defaults:
  - _self_
  - cluster: local
  - robot: null
  - expert: null
  - policy: mlp
  - replay: queue
  - learner: ppo
  - eval: periodic

experiment: null # set by +exp
seed: 0
run_dir: null # a new folder under runs/
total_steps: 1_000_000 # the budget in environment steps
total_updates: null # the budget in gradient steps, for offline learning
init_from: null # a run folder or a checkpoint whose policy the run starts from
expert_from: null # the same, for a policy that labels states in place of a scripted expert=NAME
reward_from: null # a success classifier's folder: SAC learns from its rewards; see docs/improving.md
operator: null # {patience: ..., setback: ...}: in simulation, the expert takes over as a person would
stages: {} # runs that come first, in run_dir/stages/NAME; see docs/imitation.md
callbacks: [] # your code at each round, evaluation and checkpoint; see docs/extending.md

data: # demonstrations; see docs/datasets.md for the other keys
  paths: [] # folders or hf://owner/name; after init_from, those of that run unless given
  cameras: null # all that the data and the robot have; [] for none
  validation_share: 0.1 # of the episodes

marginal: # state-marginal matching; see docs/adversarial.md
  points: null # a CSV or NumPy file of points that some observed elements should cover
  features: null # those elements by name, such as [tool.x, tool.y]; null is the file's header
  tolerance: null # the distance that is scored as near; null is a tenth of the points' extent
  spread: 0.0 # over PPO, the weight of a reward for covering the points within each episode

tasks:
  train: [] # each {id: ..., params: {...}}; none means the robot's default task
  test: [] # if there are any, evaluation plays only these
  weights: null # each training task's share of the episodes; null makes them equal
  sampler: null # {_target_: ..., ...} makes the three above; see docs/continual.md
  condition: null # id, params or demonstrations: show the task to the policy, as observation.task
  id_size: 16 # of that feature, for condition=id
  shots: 4 # for condition=demonstrations: it is shown from 1 to this many...
  keyframes: 4 # ...and this many evenly spaced frames of each; see docs/few-shot.md
  trial: null # meta-RL: so many episodes of a task are played with one memory; see docs/meta-rl.md
  earlier: null # scored as well; null is those of init_from's run, and [] is none

continual:
  enabled: false # rehearse the data of earlier successful runs, found in the ledger
  share: 0.5 # of each cloning batch; for PPO, see learner.rehearsal_weight
  max_datasets: 8
  episodes: 32 # in the rehearsal set that an RL run leaves; 0 leaves none
  datasets: null # the run writes its choice here, and a rerun of its config repeats it
  lineage: [] # the run writes its ancestors' scores here, for the table of forgetting

rollout:
  envs: 32
  shard_size: 16
  steps: 128 # of each environment in a round
  on_error: stop # or reset: drop a step that raised or was not finite, and start a new episode
  episode_steps: null # cuts training episodes short; evaluation plays them whole
  by_expert: 0 # with DAgger, the first rounds, in which the expert drives
  free_running: false # never wait for a slow shard; gives up repeatability

learner:
  lag: 1 # round k is collected with snapshot k - lag
  max_lag: 4 # free-running shards, clients and robots: older steps are dropped and counted
  device: auto # or cpu, cuda
  threads: 1 # the weights depend on it
  count: 1 # PPO and cloning split each minibatch among this many learners; see docs/clusters.md
  keep_critic: false # init_from brings its run's critic and optimiser as well
  offline_updates: 0 # SAC first makes this many on data.paths alone, as a stage; see docs/sac.md
  image_shift: 0 # each picture that is learned from moves by up to this many pixels
  colour_jitter: 0.0 # and its brightness, contrast and tint change by up to this share

actors:
  count: null # one for each core, and at most one for each shard
  cpus: 1 # reserved for each on an existing cluster
  device: cpu # or cuda: where they, and the link's server, run the policy

checkpoint:
  every: 200_000 # in the budget's unit; null saves only at the end
  keep: 3
  best_gap: 0 # the least distance between two saves of the best policy

faults:
  retries: 3 # of one piece of work, before the run gives up
  silent_seconds: 6 # a process that answers nothing is frozen or cut off
  stalled_seconds: 120 # an actor or evaluator that answers but takes no step is stuck
  update_seconds: 1800 # for one call to the learner or the replay service
  start_seconds: 180 # for a process to start, counted from the last one that did

experience:
  path: runs/experience.jsonl # null keeps no ledger

sweep: # with --multirun; see docs/sweeps.md
  parallel: 1 # runs at a time, on one cluster
  search: grid # every combination; or Optuna's random or tpe, which also take interval(a,b)
  runs: null # that a search makes
  stop_early: null # or median, halving: stop the runs whose evaluations fall behind
  seed: 0 # of the search

virtual_arm: null # a list of words for `attach`, such as [role=evaluate]: start one and attach it
tensorboard: false # write events to run_dir/tensorboard as well
link: {}
wandb: {}
