# LeRobot's Action Chunking Transformer, small enough for a CPU.
_target_: policies.lerobot.adapter.LeRobotPolicy
type: act
observations: null # the features to read; null is all that LeRobot's policies can
options: # any field of LeRobot's ACTConfig
  chunk_size: 10 # actions planned at a time
  n_action_steps: 10 # and played
  dim_model: 64
  n_heads: 4
  dim_feedforward: 128
  n_encoder_layers: 1
  n_vae_encoder_layers: 1
  latent_dim: 8
  pretrained_backbone_weights: null # ResNet18_Weights.IMAGENET1K_V1 downloads them
  normalization_mapping: { VISUAL: MEAN_STD, STATE: MEAN_STD, ENV: MEAN_STD, ACTION: MEAN_STD }
