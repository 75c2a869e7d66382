"""From a camera's pictures to features: small convolutions, or a pretrained backbone."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from policies.network_settings import NetworkSettings
from robots.errors import InputError, suggest
from robots.paths import user_path

_LARGEST_SIDE = 128  # pixels; larger images are averaged down first
_FINAL_SIDE = 4


def image_encoder(shape: Sequence[int], settings: NetworkSettings) -> nn.Module:
    return (PretrainedEncoder if settings.backbone else ImageEncoder)(shape, settings)


class ImageEncoder(nn.Module):
    def __init__(self, shape: Sequence[int], settings: NetworkSettings) -> None:
        super().__init__()
        height, width, colours = shape
        self._centres = settings.centre_images
        shrink = math.ceil(max(height, width) / _LARGEST_SIDE)
        pool = [shrink if side >= 4 * shrink else 1 for side in (height, width)]  # a scan is thin
        height, width = height // pool[0], width // pool[1]
        patch = min(4, height, width)
        layers: list[nn.Module] = [nn.AvgPool2d((pool[0], pool[1]))] if shrink > 1 else []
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
        values = planes.float() / 127.5 - 1
        if self._centres:
            values = values - values.mean((-2, -1), keepdim=True)
            values = values * (values.square().mean((-3, -2, -1), keepdim=True) + 0.01).rsqrt()
        return self.layers(values)


class PretrainedEncoder(nn.Module):
    """It is built without its weights, so that a checkpoint opens with no download."""

    is_loaded: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, shape: Sequence[int], settings: NetworkSettings) -> None:
        super().__init__()
        self._settings = settings
        self.backbone = self._create(pretrained=False).eval()
        self.backbone.requires_grad_(not settings.freeze_backbone)
        known = self.backbone.pretrained_cfg
        self._size = known["input_size"][1:] if known.get("fixed_input_size") else None
        self.register_buffer("is_loaded", torch.tensor(False))
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(known[name])[:, None, None], False)
        with torch.no_grad():
            width = self._features(torch.zeros(1, settings.history, *shape)).shape[1]
        size = settings.image_features
        self.head = nn.Sequential(nn.Linear(width, size), nn.LayerNorm(size), nn.Tanh())

    def load(self) -> None:
        if not self.is_loaded:
            self.backbone.load_state_dict(self._create(pretrained=True).state_dict())
            self.is_loaded.fill_(True)

    def train(self, mode: bool = True) -> Self:
        """Batch norms keep their statistics, or a step's action would depend on its batch."""
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self._features(images))

    def _features(self, images: Tensor) -> Tensor:
        planes = (images.movedim(-1, -3).flatten(0, -4).float() - self.mean) / self.std
        if self._size:
            planes = functional.interpolate(planes, self._size, mode="bilinear")
        found = self.backbone.forward_features(planes)
        if found.dim() == 4 and getattr(self.backbone, "output_fmt", "NCHW") == "NCHW":
            # A coarse grid stays, since a robot needs to know where things are.
            found = functional.avg_pool2d(
                found, [-(-side // _FINAL_SIDE) for side in found.shape[2:]]
            )
        else:
            found = self.backbone.forward_head(found, pre_logits=True)
        return found.reshape(images.shape[0], -1)

    def _create(self, pretrained: bool) -> Any:
        timm, name, file = _timm(), str(self._settings.backbone), self._settings.backbone_file
        if not timm.is_model(name):
            nearest = timm.list_models(f"*{name[:4]}*")[:30]
            raise InputError(f"policy.backbone={name} is not timm's. {suggest(name, nearest)}")
        overlay = {"file": str(user_path(file))} if file else {}
        try:
            return timm.create_model(
                name, pretrained, pretrained_cfg_overlay=overlay, num_classes=0
            )
        except Exception as error:  # timm, the Hub's client and safetensors each have their own
            remedy = "" if file else " Without a connection, give policy.backbone_file=PATH."
            raise InputError(f"policy.backbone={name} cannot be loaded: {error}{remedy}") from error


def load_pretrained(network: nn.Module) -> None:
    for module in network.modules():
        if isinstance(module, PretrainedEncoder):
            module.load()


def _timm() -> ModuleType:
    try:
        import timm
    except ImportError as error:
        raise InputError("policy.backbone needs: pip install 'greenroom[pretrained]'") from error
    return timm
