"""A policy's pre- and postprocessor, kept among its weights as the files that LeRobot saves."""

import io
import json
import zipfile
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from lerobot.policies import make_pre_post_processors
from lerobot.processor import RenameObservationsProcessorStep
from torch import Tensor, nn

from policies.lerobot.factory import DatasetMetadata, lerobot_errors
from policies.policy import Moments

WHITE = 255.0
ARCHIVE = "processors._extra_state"  # its name among an adapter's weights

type Pipelines = tuple[Any, Any]


class Processors(nn.Module):
    """Its state is one array, a zip archive, so statistics and tokenizers go where weights do."""

    def __init__(self, config: Any, data: DatasetMetadata, rename_map: dict[str, str]) -> None:
        super().__init__()
        self._config, self._data, self._rename_map = config, data, rename_map
        self._archive: Tensor | None = None
        self._opened: dict[str, Pipelines] = {}  # by device

    def made_for(self, statistics: Mapping[str, Mapping[str, Tensor]]) -> Tensor:
        """An archive of new ones. `statistics` go by the robot's names."""
        stats = {self._rename_map.get(key, key): dict(each) for key, each in statistics.items()}
        with lerobot_errors(self._config.type):
            data = replace(self._data, stats=stats)
            made = make_pre_post_processors(self._config, dataset_stats=stats, dataset_meta=data)
        return packed(made)

    def on(self, device: str) -> Pipelines:
        if device not in self._opened:
            with TemporaryDirectory() as scratch:
                self._opened[device] = self._unpacked(Path(scratch), device)
        return self._opened[device]

    def write(self, folder: Path) -> None:
        with TemporaryDirectory() as scratch:  # a tokenizer may copy its files from there
            write_pipelines(self._unpacked(Path(scratch), "cpu"), folder)

    def get_extra_state(self) -> Tensor:
        if self._archive is None:
            self._archive = self.made_for({})
        return self._archive

    def set_extra_state(self, state: Tensor) -> None:
        if state is not self._archive:
            self._archive, self._opened = state.cpu(), {}

    def _unpacked(self, scratch: Path, device: str) -> Pipelines:
        zipfile.ZipFile(io.BytesIO(self.get_extra_state().numpy())).extractall(scratch)
        before, after = read_pipelines(self._config, scratch, device)
        renaming = (s for s in before.steps if isinstance(s, RenameObservationsProcessorStep))
        if step := next(renaming, None):
            step.rename_map = self._rename_map
        elif self._rename_map:
            before.steps = [RenameObservationsProcessorStep(self._rename_map), *before.steps]
        return before, after


def read_pipelines(config: Any, folder: Path, device: str) -> Pipelines:
    """For `device`, wherever they were saved."""
    config, overrides = copy(config), {}
    config.device = device
    for side, target in (("preprocessor", device), ("postprocessor", "cpu")):
        steps = json.loads((folder / f"policy_{side}.json").read_bytes())["steps"]
        if any(step.get("registry_name") == "device_processor" for step in steps):
            overrides[f"{side}_overrides"] = {"device_processor": {"device": target}}
    with lerobot_errors(config.type):
        return make_pre_post_processors(config, folder, **overrides)


def packed(pipelines: Pipelines) -> Tensor:
    """With no dates in it, so that the same processors give the same bytes."""
    contents = io.BytesIO()
    with TemporaryDirectory() as folder, zipfile.ZipFile(contents, "w") as archive:
        write_pipelines(pipelines, Path(folder))
        for path in sorted(filter(Path.is_file, Path(folder).rglob("*"))):
            archive.writestr(
                zipfile.ZipInfo(path.relative_to(folder).as_posix()), path.read_bytes()
            )
    return torch.frombuffer(bytearray(contents.getvalue()), dtype=torch.uint8)


def write_pipelines(pipelines: Pipelines, folder: Path) -> None:
    for side, pipeline in zip(("preprocessor", "postprocessor"), pipelines, strict=True):
        pipeline.save_pretrained(folder, config_filename=f"policy_{side}.json")


def listed_statistics(moments: Moments, is_image: bool) -> dict[str, Tensor]:
    """As a dataset of LeRobot's lists them. The quantiles are a Gaussian's, within the range."""
    unit = WHITE if is_image else 1.0
    room = np.where(moments.std == 0, unit, 0)  # LeRobot would divide by 1e-8 there
    std, low, high = moments.std + room, moments.min - room, moments.max + room
    found = {"mean": moments.mean, "std": std, "min": low, "max": high}
    for share in (1, 10, 50, 90, 99):
        quantile = moments.mean + std * NormalDist().inv_cdf(share / 100)
        found[f"q{share:02d}"] = np.clip(quantile, low, high)
    shape = (-1, 1, 1) if is_image else (-1,)
    return {
        name: torch.tensor(value / unit).float().reshape(shape) for name, value in found.items()
    }
