"""An opened dataset: its vectors in memory, its pictures still on disk."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from replay.datasets.clips import CameraClips
from replay.episode import Episode
from robots.errors import InputError, suggest
from robots.spec import IMAGE_PREFIX, RobotSpec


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

    def camera_problem(self, key: str) -> str | None:
        try:
            self.listed_cameras[key]()
        except InputError as error:
            return str(error)
        return None

    def _key(self, name: str, setting: str) -> str:
        for key in (name, IMAGE_PREFIX + name):
            if key in self.listed_cameras:
                return key
        full = name if name.startswith("observation") else IMAGE_PREFIX + name
        raise InputError(
            f"{setting} has {name}, and {self.path} has no such camera. "
            + suggest(full, self.listed_cameras)
        )
