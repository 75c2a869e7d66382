# @package _global_
# Reach low goals on the arm's left, with PPO or learner=bc. continual_second goes on from it.
defaults:
  - override /robot: so101_reach

tasks:
  train: [{ id: first, params: { region: [[0.12, 0.10, 0.04], [0.24, 0.24, 0.14]] } }]
eval: { every: null, episodes: 200, block_size: 100, metric: success_rate }

for_learner:
  ppo:
    total_steps: 57_600
    rollout: { envs: 32, shard_size: 16, steps: 60 }
    learner: { minibatch_size: 240, lr: 2e-3, gamma: 0.9, gae_lambda: 0.8, critic_warmup_rounds: 2 }
  bc: # records the scripted expert on the task, and clones it
    stages:
      demonstrations:
        command: record
        choose: { expert: so101_reach }
        robot: ${robot}
        tasks: ${tasks}
        episodes: 30
    data:
      paths: ["${run_dir}/stages/demonstrations/dataset"]
    total_updates: 1500
    learner: { batch_size: 128, lr: 3e-3 }
