# Each image goes through convolutions of its own, and joins the vectors ahead of the MLP.
defaults:
  - mlp
  - _self_

channels: [16, 32] # the last entry repeats until the image is 4 x 4 or less
image_features: 64
