# @package _global_
# Trains an expert by PPO, which then labels the states that a new policy visits.
defaults:
  - override /robot: gym
  - override /learner: dagger

robot:
  id: Pendulum-v1
stages:
  expert:
    choose: { exp: pendulum }
    total_steps: 100_000
    eval: ${eval}
expert_from: ${run_dir}/stages/expert

total_steps: 800 # and so labels: four episodes
rollout: { envs: 2, shard_size: 1, steps: 50 }
learner: { batch_size: 64, lr: 3e-3 }
eval: { every: null, episodes: 100, block_size: 50 }
