# @package _global_
# so101_lift_bc's demonstrations, cloned by a small diffusion policy.
defaults:
  - override /robot: so101_lift
  - override /policy: diffusion
  - override /learner: bc

stages:
  demonstrations:
    command: record
    choose: { expert: so101_lift }
    robot: ${robot}
    episodes: 20
    noise: 0.15
data:
  paths: ["${run_dir}/stages/demonstrations/dataset"]

total_updates: 1500
policy: { options: { num_inference_steps: 5 } }
learner: { batch_size: 64, lr: 3e-3, schedule: cosine, optimiser: adam }
eval: { every: null, episodes: 200, block_size: 100, metric: success_rate }
