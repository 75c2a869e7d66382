# @package _global_
# Reach a goal that only demonstrations show. Also with learner=dagger or learner=adversarial_ppo.
defaults:
  - override /robot: so101_reach
  - override /learner: bc

robot: { hide_goal: true }
tasks:
  condition: demonstrations
  sampler:
    _target_: robots.task_sampler.TaskRanges
    ranges: { goal: [[0.18, -0.20, 0.05], [0.32, 0.20, 0.25]] }
    train: 200
    test: 25
stages:
  demonstrations:
    command: record
    choose: { expert: so101_reach }
    robot: ${robot}
    tasks: ${tasks}
    episodes: 4
    noise: 0.1
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]

policy: { hidden: [128, 128], activation: relu }
eval: { episodes: 400, block_size: 100, metric: success_rate }

for_learner:
  bc:
    total_updates: 4_000
    learner: { lr: 3e-3 }
    eval: { every: 1_000 }
    checkpoint: { every: 1_000 }
  dagger:
    expert: { _target_: robots.so101.reach.ReachExpert }
    total_steps: 38_400
    rollout: { envs: 32, shard_size: 16, steps: 60 }
    learner: { lr: 3e-3, update_normalisers: false }
    replay: { tables: { demonstrations: { per_task: false } } }
    eval: { every: 9_600 }
  adversarial_ppo:
    total_steps: 800_000
    rollout: { envs: 64, shard_size: 32, steps: 60 }
    learner: { minibatch_size: 480, epochs: 4, lr: 1e-3, gamma: 0.9, gae_lambda: 0.8, max_kl: 0.05 }
    eval: { every: 100_000 }
