"""Train a success classifier on episodes that were marked with the keys s and f.

usage: python -m launch classifier data.paths=[FOLDER,...] output=FOLDER [key=value ...]

  data.paths, data.*    datasets with both successes and failures, read as in training
  output                the classifier's folder, for a run's reward_from
  held_out_share=0.25   of the episodes, on whose last frames it reports its precision
  threshold=0.5         the least probability that counts as success; higher is more precise
  backbone              a pretrained model of timm's, which stays frozen (resnet18.a1_in1k)
  backbone_file         its weights, if they are not to come from the Hugging Face Hub
  image_side=128        larger pictures are averaged down until neither side is longer
  seed=0                chooses the held-out episodes

example: python -m launch classifier 'data.paths=[demos,tries]' output=success
"""

from greenroom.config.classifier import to_classifier_config
from greenroom.config.overrides import with_overrides
from greenroom.run.classifier import train_classifier


def main(arguments: list[str]) -> None:
    train_classifier(to_classifier_config(with_overrides({}, arguments)))
