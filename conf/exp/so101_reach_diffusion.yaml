# @package _global_
# Records a few demonstrations of reaching, and clones them with a small diffusion policy.
defaults:
  - override /robot: so101_reach
  - override /policy: diffusion
  - override /learner: bc

stages:
  demonstrations:
    command: record
    choose: { expert: so101_reach }
    robot: ${robot}
    episodes: 30
    noise: 0.15
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]

total_updates: 1200
# A network that predicts the sample itself learns to ignore the noise, and cannot be steered.
policy: { options: { num_inference_steps: 5, prediction_type: epsilon } }
learner: { batch_size: 64, lr: 3e-3, schedule: cosine, optimiser: adam }
eval: { every: null, episodes: 200, block_size: 100, metric: success_rate }
