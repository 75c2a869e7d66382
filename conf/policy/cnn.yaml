# Each image goes through convolutions of its own, and joins the vectors ahead of the MLP.
defaults:
  - mlp
  - _self_

channels: [16, 32] # the last entry repeats until the image is 4 x 4 or less
image_features: 64
keypoints: 0 # above 0, a spatial softmax in their place, which finds small things sooner
backbone: null # a pretrained model of timm's in their place, such as resnet18.a1_in1k
backbone_file: null # its weights, if they are not to come from the Hugging Face Hub
freeze_backbone: true
