# @package _global_
# Reach a point on the arm's left, with PPO or learner=bc. continual_second goes on from it.
# The policy reads its joints and its task, but not the way to the point: that it has to learn.
defaults:
  - override /robot: so101_reach

robot: { hide_goal: true }
tasks:
  train: [{ id: first, params: { goal: [0.20, 0.15, 0.10] } }]
eval: { every: null, episodes: 200, block_size: 100, metric: success_rate }

for_learner:
  ppo:
    tasks: { condition: id }
    total_steps: 57_600
    policy: { initial_log_std: -1 }
    rollout: { envs: 32, shard_size: 16, steps: 30 }
    learner:
      minibatch_size: 240
      lag: 0
      lr: 2e-3
      gamma: 0.93
      gae_lambda: 0.9
      critic_warmup_rounds: 2
      starting_noise: [0.35, 0.4] # a new task has to be explored as widely as the first
      bc_steps: 512
      rehearsal_weight: 5
  bc: # records the scripted expert on the task, and clones it
    tasks: { condition: params }
    stages:
      demonstrations:
        command: record
        choose: { expert: so101_reach }
        robot: ${robot}
        tasks: ${tasks}
        episodes: 15
        noise: 0.1
    data:
      paths: ["${run_dir}/stages/demonstrations/dataset"]
    total_updates: 1000
    learner: { batch_size: 128, lr: 1e-2 }
