"""From a camera's pictures to features: convolutions, keypoints or a pretrained backbone."""

import math
from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from policies.network_settings import (
    CONTRAST_FLOOR,
    KEYPOINT_SHARPNESS,
    LARGEST_SIDE,
    NetworkSettings,
    keypoint_patch,
    pooling,
)
from robots.errors import InputError, suggest
from robots.paths import user_path

_FINAL_SIDE = 4


def image_encoder(shape: Sequence[int], settings: NetworkSettings) -> nn.Module:
    if settings.backbone:
        return PretrainedEncoder(shape, settings)
    return (KeypointEncoder if settings.keypoints else ImageEncoder)(shape, settings)


class ImageEncoder(nn.Module):
    def __init__(self, shape: Sequence[int], settings: NetworkSettings) -> None:
        super().__init__()
        height, width, colours = shape
        pool = pooling(height, width)
        height, width = height // pool[0], width // pool[1]
        patch = min(4, height, width)
        layers: list[nn.Module] = [nn.AvgPool2d(pool)] if max(shape[:2]) > LARGEST_SIDE else []
        channels, *deeper = settings.channels
        layers += [nn.Conv2d(colours * settings.history, channels, patch, patch), nn.ReLU()]
        height, width = height // patch, width // patch
        while max(height, width) > _FINAL_SIDE:
            wider = deeper.pop(0) if deeper else channels
            layers += [nn.Conv2d(channels, wider, 3, stride=2, padding=1), nn.ReLU()]
            channels, height, width = wider, math.ceil(height / 2), math.ceil(width / 2)
        layers += [nn.Flatten(), nn.Linear(channels * height * width, settings.image_features)]
        self.layers = nn.Sequential(*layers, nn.LayerNorm(settings.image_features), nn.Tanh())

    def forward(self, images: Tensor) -> Tensor:
        """uint8 `[B, height, width, colours]`, or `[B, history, ...]`."""
        planes = images.movedim(-1, -3).flatten(1, -3)
        return self.layers(planes.float() / 127.5 - 1)


class KeypointEncoder(nn.Module):
    """A spatial softmax (Levine et al., 2016) that also says what lies at each keypoint.

    It finds a small thing anywhere in the picture after having seen it in a few places.
    """

    places: Tensor
    order: Tensor

    def __init__(self, shape: Sequence[int], settings: NetworkSettings) -> None:
        super().__init__()
        height, width, self._colours = shape
        self._patch = keypoint_patch(height, width)
        self._grid = height // self._patch[0], width // self._patch[1]
        channels, count = settings.channels[0], settings.keypoints
        self.embed = nn.Linear(settings.history * math.prod(self._patch) * self._colours, channels)
        self.queries = nn.Linear(channels, count, bias=False)
        found = settings.image_features - 2 * count
        self.head = nn.Sequential(
            nn.Linear(count * channels, found), nn.LayerNorm(found), nn.Tanh()
        )
        places = torch.cartesian_prod(*(torch.linspace(-2, 2, cells) for cells in self._grid))
        self.register_buffer("places", places, persistent=False)
        # Gathering the patches' lines in this order is several times as fast as permuting.
        shape = (settings.history, self._grid[0], self._patch[0], self._grid[1])
        order = torch.arange(math.prod(shape)).reshape(shape).permute(1, 3, 0, 2).flatten()
        self.register_buffer("order", order, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        features = self.embed(self._patches(images)).relu_()
        attention = (KEYPOINT_SHARPNESS * self.queries.weight @ features.mT).softmax(-1)
        where, what = attention @ self.places, attention @ features
        return torch.cat([where.flatten(1), self.head(what.flatten(1))], 1)

    def _patches(self, images: Tensor) -> Tensor:
        """`[B, patches, values]`. Colours lose the picture's mean and spread, which light sets."""
        (rows, columns), (high, wide), colours = self._grid, self._patch, self._colours
        whole = images[..., : rows * high, : columns * wide, :]
        lines = whole.reshape(images.shape[0], -1, wide * colours).index_select(1, self.order)
        values = lines.reshape(images.shape[0], rows * columns, -1).float()
        if colours != 3:
            return values / 127.5 - 1
        means = values.mean(1).unflatten(1, (-1, colours)).mean(1)
        values -= means.repeat(1, values.shape[2] // colours)[:, None]
        squares = torch.linalg.vector_norm(values, dim=(1, 2), keepdim=True).square()
        return values.mul_(
            (squares / (rows * columns * values.shape[2]) + CONTRAST_FLOOR**2).rsqrt()
        )


class Backbone(nn.Module):
    """A model of timm's, built without its weights so that a checkpoint needs no download."""

    is_loaded: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, file: str | None, frozen: bool, key: str) -> None:
        """`key` is the setting that chose it."""
        super().__init__()
        self._name, self._file, self._key = name, file, key
        self.backbone = self._create(pretrained=False).eval()
        self.backbone.requires_grad_(not frozen)
        known = self.backbone.pretrained_cfg
        self._size = known["input_size"][1:] if known.get("fixed_input_size") else None
        self.register_buffer("is_loaded", torch.tensor(False))
        for moment in ("mean", "std"):
            self.register_buffer(moment, 255 * torch.tensor(known[moment])[:, None, None], False)

    def load(self) -> None:
        if not self.is_loaded:
            self.backbone.load_state_dict(self._create(pretrained=True).state_dict())
            self.is_loaded.fill_(True)

    def train(self, mode: bool = True) -> Self:
        """Batch norms keep their statistics, or a step's action would depend on its batch."""
        super().train(mode)
        self.backbone.eval()
        return self

    def features(self, images: Tensor) -> Tensor:
        """Those of a history are its frames', end to end."""
        planes = (images.movedim(-1, -3).flatten(0, -4).float() - self.mean) / self.std
        if self._size:
            planes = functional.interpolate(planes, self._size, mode="bilinear")
        return self._encoded(planes).reshape(images.shape[0], -1)

    def _encoded(self, planes: Tensor) -> Tensor:
        found = self.backbone.forward_features(planes)
        if found.dim() == 4 and getattr(self.backbone, "output_fmt", "NCHW") == "NCHW":
            return _coarse(found)
        return self.backbone.forward_head(found, pre_logits=True)

    def _create(self, pretrained: bool) -> Any:
        timm, name, file, key = _timm(self._key), self._name, self._file, self._key
        if not timm.is_model(name):
            advice = suggest(name, timm.list_models())
            raise InputError(f"{key}={name} is not timm's. {advice}")
        overlay = {"file": str(user_path(file))} if file else {}
        try:
            return timm.create_model(
                name, pretrained, pretrained_cfg_overlay=overlay, num_classes=0
            )
        except Exception as error:  # timm, the Hub's client and safetensors each have their own
            remedy = "" if file else f" Without a connection, give {key}_file=PATH."
            raise InputError(f"{key}={name} cannot be loaded: {error}{remedy}") from error


class GridBackbone(Backbone):
    """Stops at the last stage whose map is still a grid. A small picture's later ones are a cell
    or two, which say what it shows and hardly where."""

    def __init__(self, name: str, file: str | None, key: str) -> None:
        super().__init__(name, file, frozen=True, key=key)
        if not hasattr(self.backbone, "forward_intermediates"):
            raise InputError(f"timm does not give the stages of {key}={name}. Choose another.")
        self._stages: dict[torch.Size, int] = {}

    def _encoded(self, planes: Tensor) -> Tensor:
        maps = partial(self.backbone.forward_intermediates, intermediates_only=True)
        if (size := planes.shape[2:]) not in self._stages:
            grids = [min(found.shape[2:]) >= _FINAL_SIDE for found in maps(planes[:1])]
            self._stages[size] = max(sum(grids) - 1, 0)
        return _coarse(maps(planes, indices=[self._stages[size]], stop_early=True)[0])


class PretrainedEncoder(Backbone):
    def __init__(self, shape: Sequence[int], settings: NetworkSettings) -> None:
        name, file = str(settings.backbone), settings.backbone_file
        super().__init__(name, file, settings.freeze_backbone, "policy.backbone")
        with torch.no_grad():
            width = self.features(torch.zeros(1, settings.history, *shape)).shape[1]
        size = settings.image_features
        self.head = nn.Sequential(nn.Linear(width, size), nn.LayerNorm(size), nn.Tanh())

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


def load_pretrained(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, PretrainedEncoder):
            module.load()


def _coarse(maps: Tensor) -> Tensor:
    """A grid stays, since a robot needs to know where things are."""
    return functional.avg_pool2d(maps, [-(-side // _FINAL_SIDE) for side in maps.shape[2:]])


def _timm(key: str) -> ModuleType:
    try:
        import timm
    except ImportError as error:
        raise InputError(f"{key} needs: pip install 'greenroom[pretrained]'") from error
    return timm
