# LeRobot's diffusion policy, small enough for a CPU.
_target_: policies.lerobot.adapter.LeRobotPolicy
type: diffusion
observations: null # the features to read; null is all that LeRobot's policies can
options: # any field of LeRobot's DiffusionConfig
  n_obs_steps: 2
  horizon: 16 # actions planned at a time, counted from the oldest observation
  n_action_steps: 8 # and played
  down_dims: [32, 64]
  diffusion_step_embed_dim: 32
  noise_scheduler_type: DDIM
  num_inference_steps: 10
  prediction_type: sample
  use_group_norm: true # false with pretrained weights
  pretrained_backbone_weights: null # ResNet18_Weights.IMAGENET1K_V1 downloads them
  normalization_mapping: { VISUAL: MEAN_STD, STATE: MIN_MAX, ENV: MIN_MAX, ACTION: MIN_MAX }
