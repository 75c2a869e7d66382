"""A built-in network's cameras and trunk as one."""

from typing import Any, NamedTuple

import numpy as np
from torch import nn

from learner.kernel.blocks import in_blocks
from learner.kernel.convolutions import CompiledConvolutions, in_words
from learner.kernel.mlp import CompiledMlp, Pass
from policies.encoder import Encoder
from policies.policy import Tensors
from robots.spec import RobotSpec

_PIECE, _PIECE_OF_PICTURES = 512, 64  # rows whose activations fit in a core's cache


class Inputs(NamedTuple):
    vectors: np.ndarray  # [N, n] encoded
    pictures: list[np.ndarray]  # [N, words] each


class Activations(NamedTuple):
    trunk: Pass
    cameras: list[Pass]

    @property
    def outputs(self) -> np.ndarray:
        return self.trunk[-1]


class CompiledNetwork:
    @staticmethod
    def fits(encoder: Encoder, trunk: nn.Sequential) -> bool:
        trained = all(parameter.requires_grad for parameter in encoder.parameters())
        cameras = trained and all(map(CompiledConvolutions.fits, encoder.images))
        return cameras and not encoder.context and CompiledMlp.fits(trunk)

    def __init__(
        self, encoder: Encoder, trunk: nn.Sequential, spec: RobotSpec, halved: bool
    ) -> None:
        self._encoder, self._trunk = encoder, CompiledMlp.of(trunk, halved)
        images: Any = encoder.images
        self._cameras = [
            CompiledConvolutions(image, spec.observations[key].shape, halved)
            for key, image in zip(encoder.image_keys, images, strict=True)
        ]
        self._piece = _PIECE_OF_PICTURES if self._cameras else _PIECE

    def pieces(self, rows: np.ndarray) -> list[np.ndarray]:
        """A few rows left over join the last piece, since each costs a pass over the weights."""
        return np.split(rows, range(self._piece, len(rows) - self._piece // 4, self._piece))

    def inputs(self, observations: Tensors) -> Inputs:
        pictures = [
            in_words(observations[key].flatten(1).numpy()) for key in self._encoder.image_keys
        ]
        if not self._encoder.vector_keys:
            return Inputs(np.empty((len(pictures[0]), 0), np.float32), pictures)
        return Inputs(self._encoder.vector_features(observations).numpy(), pictures)

    def forward(self, inputs: Inputs, rows: np.ndarray) -> Activations:
        seen = [c.forward(p, rows) for c, p in zip(self._cameras, inputs.pictures, strict=True)]
        x = in_blocks(inputs.vectors, rows)
        x = np.concatenate([x, *(made[-1] for made in seen)], 1) if seen else x
        return Activations(self._trunk.forward(x), seen)

    def gradients(self, made: Activations, delta: np.ndarray) -> list[list[np.ndarray]]:
        """For `accumulate`, given the loss's at the outputs."""
        if not self._cameras:
            return [self._trunk.gradients(made.trunk, delta)]
        count = sum(seen[-1].shape[1] for seen in made.cameras)
        own, at_features = self._trunk.all_gradients(made.trunk, delta, count)
        deltas = map(np.ascontiguousarray, np.split(at_features, len(self._cameras), 1))
        return [own, *map(CompiledConvolutions.gradients, self._cameras, made.cameras, deltas)]

    def accumulate(self, found: list[list[np.ndarray]]) -> None:
        self._trunk.accumulate(found[0])
        for camera, own in zip(self._cameras, found[1:], strict=True):
            camera.accumulate(own)
