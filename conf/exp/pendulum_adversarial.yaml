# @package _global_
# The same as hopper_gail in a minute. Try learner.discriminator.reward, or learner=adversarial_sac.
defaults:
  - override /robot: gym
  - override /learner: adversarial_ppo

robot:
  id: Pendulum-v1
stages:
  expert:
    choose: { exp: pendulum }
  demonstrations:
    command: record
    checkpoint: ${run_dir}/stages/expert
    episodes: 10
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]
  validation_share: 0
eval: { episodes: 100, block_size: 50 }

for_learner:
  adversarial_ppo:
    total_steps: 100_000
    # Short episodes, or most steps are spent upright and the rare starts are hardly seen.
    rollout: { envs: 16, shard_size: 8, steps: 128, episode_steps: 80 }
    policy: { initial_log_std: 0.0 }
    learner: { minibatch_size: 256, epochs: 10, lr: 2e-3, gamma: 0.97, gae_lambda: 0.85 }
    eval: { every: 25_000 }
  adversarial_sac:
    total_steps: 8_000
    rollout: { envs: 4, shard_size: 2, steps: 16 }
    learner: { lr: 3e-3, gamma: 0.97 }
    eval: { every: 2_000 }
