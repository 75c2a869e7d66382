"""An opened dataset: its vectors in memory, its pictures still on disk."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Self

from greenroom_link.frames import can_fit, describe_fit
from replay.datasets.clips import CameraClips, Clip
from replay.datasets.selection import as_ranges
from replay.episode import Episode
from robots.errors import InputError, suggest
from robots.spec import IMAGE_PREFIX, RobotSpec

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path
    version: str  # v2.0, v2.1, v3.0 or journal
    spec: RobotSpec  # with the opened cameras only
    vector_episodes: Sequence[Episode]  # without their pictures
    fingerprint: str  # the same wherever the folder lies and whichever cameras are opened
    findings: tuple[str, ...]
    # Every camera that the dataset lists, with the call that opens it or says why it cannot.
    listed_cameras: Mapping[str, Callable[[], CameraClips]]
    cameras: Mapping[str, CameraClips] = field(default_factory=dict)
    unread_columns: tuple[str, ...] = ()  # those that an Episode has no place for
    episode_numbers: tuple[int, ...] = ()  # as `data.episodes` takes them

    @property
    def episode_count(self) -> int:
        return len(self.vector_episodes)

    @property
    def frame_count(self) -> int:
        return sum(map(len, self.vector_episodes))

    def episodes(self) -> Iterator[Episode]:
        """One at a time, with the pictures of the opened cameras."""
        return map(self.episode, range(self.episode_count))

    def episode(self, number: int) -> Episode:
        episode = self.vector_episodes[number]
        observations, final = dict(episode.observations), dict(episode.final_observation or {})
        for key, camera in self.cameras.items():
            observations[key] = camera.clips[number].read(range(len(episode)))
            if clip := camera.finals[number]:
                final[key] = clip.read([0])[0]
        return replace(episode, observations=observations, final_observation=final or None)

    def with_cameras(self, names: Sequence[str] | None, setting: str = "data.cameras") -> Self:
        """Open cameras, by full or short name; None is all. Errors offer to change `setting`."""
        keys = self.listed_cameras if names is None else [self._key(n, setting) for n in names]
        try:
            cameras = {key: self.listed_cameras[key]() for key in keys}
        except InputError as error:
            working = [key for key in self.listed_cameras if not self.camera_problem(key)]
            remedy = "use the cameras that work" if working else "use no camera"
            raise InputError(f"{error} Set {setting}=[{','.join(working)}] to {remedy}.") from None
        features = {key: camera.feature for key, camera in cameras.items()}
        return replace(
            self,
            spec=replace(self.spec, observations={**self.spec.observations, **features}),
            cameras={**self.cameras, **cameras},
            findings=sum((camera.findings for camera in cameras.values()), self.findings),
        )

    def with_image_sizes(self, sizes: Mapping[str, tuple[int, ...]]) -> Self:
        """Each opened camera that is larger than its `[height, width]` is brought down to it."""
        cameras, findings = dict(self.cameras), self.findings
        for key in sorted(cameras.keys() & sizes.keys()):
            own = cameras[key].feature.shape
            if own != (shape := (*sizes[key][:2], own[2])) and can_fit(own, shape):
                cameras[key] = cameras[key].fitted(shape)
                findings += (f"{key}: {describe_fit(own, shape)}.",)
        features = {**self.spec.observations, **{k: own.feature for k, own in cameras.items()}}
        spec = replace(self.spec, observations=features)
        return replace(self, spec=spec, cameras=cameras, findings=findings)

    def with_verified_cameras(self, setting: str) -> Self:
        """A camera then opens only if all its pictures decode. `setting` chooses episodes."""
        damage = cache(partial(self._damage, setting=setting))

        def verified(key: str) -> CameraClips:
            if problem := damage(key):
                raise InputError(problem)
            return self.listed_cameras[key]()

        return replace(self, listed_cameras={k: partial(verified, k) for k in self.listed_cameras})

    def camera_problem(self, key: str) -> str | None:
        try:
            self.listed_cameras[key]()
        except InputError as error:
            return str(error)
        return None

    def _damage(self, key: str, setting: str) -> str | None:
        camera = self.listed_cameras[key]()
        log.info("Decoding the %s pictures of %s.", f"{self.frame_count:,}", key)

        def problem(number: int, episode: Episode, clip: Clip, final: Clip | None) -> str | None:
            try:
                shapes = clip.shapes(len(episode)) | (final.shapes(1) if final else set())
            except InputError as error:
                return str(error)
            if odd := shapes - {camera.feature.shape}:
                return f"Episode {number} has pictures of another size, {list(min(odd))}."
            return None

        episodes = self.episode_numbers, self.vector_episodes, camera.clips, camera.finals
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = dict(zip(self.episode_numbers, pool.map(problem, *episodes), strict=True))
        first = next(filter(None, found.values()), None)
        if first and (whole := [number for number in found if not found[number]]):
            return f"{first} It decodes with {setting}={as_ranges(whole)}."
        return first

    def _key(self, name: str, setting: str) -> str:
        for key in (name, IMAGE_PREFIX + name):
            if key in self.listed_cameras:
                return key
        full = name if name.startswith("observation") else IMAGE_PREFIX + name
        raise InputError(
            f"{setting} has {name}, and {self.path} has no such camera. "
            + suggest(full, self.listed_cameras)
        )
