"""Show what a dataset holds and what is wrong with it, or convert it.

usage: greenroom dataset PATH [key=value ...]

  path=PATH        a LeRobot dataset (v2.0, v2.1, v3.0), hf://owner/name, the journal of a
                   recording, or RLlib's offline episodes. A bare PATH does the same.
  output=FOLDER    convert into this new folder. The source is never changed.
  to=v3.0|rllib    the format of the output (default v3.0)
  cameras=[a,b]    the cameras to show or convert, [] for none (default: all). Every picture
                   of these is decoded.
  episodes=[0,5-9] the episodes to show or convert, by number (default: all)
  fps=NUMBER       the rate to write for a source that has none, such as RLlib's episodes
  units=NAME       what its joints are in, if it does not say: degrees, radians or normalized
                   (-100..100). The output records that.
  to_units=NAME    convert the joints to degrees or normalized
  calibration=FILE LeRobot's calibration of the follower arm that recorded it, for to_units.
                   For two arms, [ID_left.json,ID_right.json].
  unsquash=true    map RLlib's actions from -1..1 to the action space's bounds. Use it on
                   episodes that RLlib recorded with normalize_actions on, its default.

examples:
  greenroom dataset ~/data/pick_place
  greenroom dataset ~/data/pick_place to=v3.0 output=~/data/pick_place_v3
  greenroom dataset ~/data/pick_place to_units=degrees calibration=my_arm.json output=pick_degrees
  greenroom dataset ~/data/pick_place to=rllib output=~/data/episodes 'cameras=[]'
"""

import logging
import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from greenroom.config.overrides import parse_arguments
from greenroom.rllib_episodes import rllib_spaces, write_rllib_episodes
from replay.datasets.conversion import in_units
from replay.datasets.dataset import Dataset
from replay.datasets.location import is_dataset, locate
from replay.datasets.reader import open_folder
from replay.datasets.rllib import holds_rllib_episodes, read_rllib_episodes
from replay.datasets.selection import EpisodeSelection
from replay.datasets.units import judge_units, known_units, with_units
from replay.datasets.writer import write_dataset
from replay.episode import Episode
from robots.errors import InputError
from robots.paths import user_path
from robots.spec import Feature, RobotSpec
from robots.terminal import say
from robots.units import UnitName

log = logging.getLogger(__name__)

_TASKS_SHOWN = 10


@dataclass(frozen=True)
class DatasetArguments:
    path: str
    output: str | None = None
    to: Literal["v3.0", "rllib"] | None = None
    cameras: tuple[str, ...] | None = None
    fps: float | None = None
    unsquash: bool = False
    units: UnitName | None = None
    to_units: Literal["degrees", "normalized"] | None = None
    calibration: str | tuple[str, ...] = ()
    episodes: tuple[int | str, ...] | None = None

    def __post_init__(self) -> None:
        for key, value in (("to", self.to), ("to_units", self.to_units)):
            if value and not self.output:
                raise InputError(f"{key}={value} needs output=FOLDER, a new folder to write.")
        if self.calibration and not self.to_units:
            raise InputError("calibration is for converting: give to_units=degrees or normalized.")
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise InputError(f"fps={self.fps} must be above 0.")

    @property
    def calibrations(self) -> list[Path]:
        paths = [self.calibration] if isinstance(self.calibration, str) else self.calibration
        return [user_path(path) for path in paths]


def main(arguments: list[str]) -> None:
    bare = [word for word in arguments if "=" not in word or Path(word).exists()]
    words = [word for word in arguments if word not in bare]
    if len(bare) > 1:
        raise InputError(f"One dataset is wanted, and {bare} were given. Quote a path with spaces.")
    settings = parse_arguments(DatasetArguments, words, **({"path": bare[0]} if bare else {}))
    source = user_path(settings.path)
    if _is_rllib(source):
        spec, episodes = _from_rllib(source, settings)
        if settings.output:
            _convert(source, spec, episodes, settings)
        else:
            say(
                f"{source.absolute()}: RLlib's offline episodes",
                *_contents(spec, episodes),
                sep="\n",
            )
        return
    if settings.unsquash:
        raise InputError(f"unsquash=true is for RLlib's episodes, and {source} holds none.")
    chosen = settings.episodes
    selection = None if chosen is None else EpisodeSelection.parse(chosen, "episodes")
    folder = locate(settings.path, videos=settings.cameras != ())
    dataset = open_folder(folder, selection=selection).with_verified_cameras("episodes")
    if settings.units:
        dataset = with_units(dataset, settings.units, "units")
    if not settings.output:
        say(*_description(dataset, settings.cameras), sep="\n")
        return
    if settings.to_units:
        dataset = in_units(dataset, settings.to_units, settings.calibrations)
    dataset = dataset.with_cameras(settings.cameras, "cameras")
    for finding in dataset.findings:
        log.warning("%s", finding)
    if dataset.unread_columns:
        log.warning("These columns are not converted: %s.", ", ".join(dataset.unread_columns))
    _convert(dataset.path, dataset.spec, dataset.episodes(), settings)


def _is_rllib(source: Path) -> bool:
    # A folder that only has datasets inside it gets the reader's advice instead.
    datasets = any(map(is_dataset, [source, *source.glob("*")]))
    lone_file = source.is_file() and source.suffix != ".parquet"
    return not datasets and not lone_file and holds_rllib_episodes(source)


def _from_rllib(source: Path, settings: DatasetArguments) -> tuple[RobotSpec, Iterator[Episode]]:
    spec, episodes = read_rllib_episodes(source)
    for key, chosen in (("cameras", settings.cameras), ("episodes", settings.episodes)):
        if chosen is not None:
            raise InputError(f"{key} cannot be chosen from RLlib's files. Convert them all first.")
    if settings.units or settings.to_units:
        raise InputError("units and to_units are not for RLlib's episodes. Convert to v3.0 first.")
    low, high = spec.action.bounds()
    bounded = np.isfinite([low, high]).all()
    if not settings.unsquash:
        if spec.name == "rllib" and bounded and ((low != -1) | (high != 1)).any():
            log.warning(
                "Actions are read as they are stored. If RLlib recorded them with "
                "normalize_actions on, its default, set unsquash=true."
            )
        return spec, episodes
    if not bounded:
        raise InputError(f"unsquash=true needs bounded actions, and {source} states no bounds.")
    return spec, (
        replace(e, actions=low + (e.actions.clip(-1, 1) + 1) / 2 * (high - low)) for e in episodes
    )


def _convert(
    source: Path, spec: RobotSpec, episodes: Iterable[Episode], settings: DatasetArguments
) -> None:
    output = user_path(settings.output or "").resolve()
    if output.is_relative_to(source.resolve()):
        raise InputError(f"output={output} is inside the source, which is never changed.")
    if settings.fps and spec.fps and settings.fps != spec.fps:
        raise InputError(
            f"fps={settings.fps:g}: the source is at {spec.fps:g} and is not resampled."
        )
    spec, lengths = replace(spec, fps=spec.fps or settings.fps), []

    def counted() -> Iterator[Episode]:
        for episode in episodes:
            yield episode
            lengths.append(len(episode))
            if len(lengths) % 50 == 0:
                log.info("%d episodes converted", len(lengths))

    (write_rllib_episodes if settings.to == "rllib" else write_dataset)(output, spec, counted())
    say(f"Wrote {len(lengths):,} episodes, {sum(lengths):,} frames, to {output}")
    if settings.to == "rllib":
        observation, action = rllib_spaces(spec)
        say(f"observation_space: {observation}\naction_space: {action}")
        say("Read them with input_read_episodes=True and normalize_actions=False.")


def _description(dataset: Dataset, cameras: Sequence[str] | None) -> Iterator[str]:
    problems = {}
    if cameras is None:
        problems = {key: p for key in dataset.listed_cameras if (p := dataset.camera_problem(key))}
        cameras = [key for key in dataset.listed_cameras if key not in problems]
    dataset = dataset.with_cameras(cameras, "cameras")
    kind = "a recording's journal" if dataset.version == "journal" else f"LeRobot {dataset.version}"
    yield f"{dataset.path}: {kind}"
    yield from _contents(dataset.spec, dataset.vector_episodes)
    if not dataset.spec.action.units and (units := known_units(dataset)):
        proof = judge_units(dataset).reason
        yield f"units: not recorded, but {' and '.join(dict.fromkeys(units))} ({proof})"
    if dataset.unread_columns:
        yield f"not read: {', '.join(dataset.unread_columns)}"
    yield f"fingerprint: {dataset.fingerprint}"
    findings = [*dataset.findings, *(f"{key} cannot be used. {p}" for key, p in problems.items())]
    yield f"\nwarnings ({len(findings)}):" if findings else "\nNothing is wrong with it."
    yield from (f"  - {finding}" for finding in findings)
    if problems:
        yield f"\nTrain on it with data.cameras=[{','.join(cameras)}]."


def _contents(spec: RobotSpec, episodes: Iterable[Episode]) -> Iterator[str]:
    kept = [
        replace(e, observations={k: v for k, v in e.observations.items() if v.ndim == 2})
        for e in episodes
    ]
    lengths = [len(episode) for episode in kept]
    yield f"robot: {spec.name}, " + (f"{spec.fps:g} fps" if spec.fps else "no stated rate")
    yield f"{len(kept):,} episodes, {sum(lengths):,} frames ({min(lengths)} to {max(lengths)} each)"
    returns = [e.rewards.sum(dtype=np.float64) for e in kept if e.rewards is not None]
    yield f"mean return: {np.mean(returns):.6g}" if returns else "no rewards"
    if successes := [episode.success for episode in kept if episode.success is not None]:
        yield f"successes: {sum(successes)} of {len(successes)}"
    yield "features:"
    for key, feature in spec.observations.items():
        yield from _feature(
            key, feature, [] if feature.is_image else [e.observations[key] for e in kept]
        )
    yield from _feature("action", spec.action, [episode.actions for episode in kept])
    yield "tasks (episodes):"
    tasks = Counter(episode.task.id for episode in kept)
    yield from (f"  {task} ({count})" for task, count in tasks.most_common(_TASKS_SHOWN))
    if len(tasks) > _TASKS_SHOWN:
        yield f"  and {len(tasks) - _TASKS_SHOWN} more"


def _feature(key: str, feature: Feature, arrays: Sequence[np.ndarray]) -> Iterator[str]:
    facts = [f"{'camera' if feature.is_image else feature.dtype} {list(feature.shape)}"]
    if arrays:
        values = np.concatenate(arrays)
        facts.append(f"from {values.min():.4g} to {values.max():.4g}")
        facts.append(f"sum {values.sum(dtype=np.float64):,.1f}")
    if feature.choices:
        facts.append(f"choices {list(feature.choices)}")
    if feature.units:
        facts.append(f"in {' and '.join(dict.fromkeys(feature.units))}")
    if feature.privileged:
        facts.append("privileged")
    yield f"  {key}: {', '.join(facts)}"
    yield from (f"      {line}" for line in textwrap.wrap(" ".join(feature.names or ()), 90))
