"""Whether pictures show success: a linear layer on a frozen, pretrained encoder's features."""

from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from greenroom_link.frames import fit_frames
from policies.classifier_file import CLASSIFIER_FILE, ClassifierCard, read_card
from policies.image_encoders import GridBackbone
from robots.spec import Arrays

_BATCH = 64


class SuccessClassifier(nn.Module):
    def __init__(self, card: ClassifierCard, backbone_file: str | None = None) -> None:
        super().__init__()
        self.card, self.cameras = card, sorted(card.cameras)
        self.encoder = GridBackbone(card.backbone, backbone_file, key="backbone")
        blank = {key: np.zeros((1, *shape), np.uint8) for key, shape in card.cameras.items()}
        self.head = nn.Linear(self.features(blank).shape[1], 1)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with torch.random.fork_rng(devices=[]):
            classifier = cls(read_card(folder))
        classifier.load_state_dict(safetensors.torch.load_file(folder / CLASSIFIER_FILE))
        return classifier

    @torch.no_grad()
    def features(self, pictures: Arrays) -> Tensor:
        """From each camera's frames, `[N, height, width, 3]`, which may be larger than its own."""
        return torch.cat([self._encoded(key, pictures[key]) for key in self.cameras], 1)

    @torch.no_grad()
    def probability(self, pictures: Arrays) -> np.ndarray:
        torch.set_num_threads(1)  # on which the rounding depends
        return self.head(self.features(pictures))[:, 0].sigmoid().numpy()

    def is_success(self, pictures: Arrays) -> np.ndarray:
        return self.probability(pictures) >= self.card.threshold

    def _encoded(self, key: str, frames: np.ndarray) -> Tensor:
        """A camera that is slower than the robot repeats its frames. Each is encoded once."""
        small = fit_frames(frames, self.card.cameras[key])
        names = np.array([frame.tobytes() for frame in small], object)
        _, distinct, places = np.unique(names, return_index=True, return_inverse=True)
        parts = (torch.tensor(small[list(rows)]) for rows in batched(distinct, _BATCH))
        return torch.cat([self.encoder.features(part) for part in parts])[places]
