"""Record a trained policy or a scripted expert as a LeRobot v3.0 dataset.

usage: python -m launch record checkpoint=RUN [key=value ...]
       python -m launch record robot=NAME expert=NAME [key=value ...]
       python -m launch record resume=RUN

  checkpoint            a run folder, RUN/best or a checkpoint; it brings its robot and tasks
  expert                a scripted expert, by name or as expert._target_=module.Class
  episodes=10           of each task in tasks.train and tasks.test
  noise=0               added to each action: a standard deviation where the actions' range, or a
                        joint's largest step, is [-1, 1]; for choices, the chance of a random one
  only_successes=false  try each episode from new starts until it succeeds...
  attempts=50           ...at most this often
  virtual_arm           words for `attach`: record on a virtual arm, in real time, such as
                        [scene=so101_lift_camera,teleop=scripted]
  output                the dataset's folder; by default RUN_DIR/dataset
  run_dir               for the config, summary.json and the episodes so far; by default
                        OUTPUT.recording, or a new folder under runs/
  seed, robot, tasks, cluster, actors, faults, +exp    as in training

Each episode is on disk as soon as it ends. After a kill, the same command goes on.

example: python -m launch record robot=so101_lift expert=so101_lift episodes=50 output=lift_demos
"""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from greenroom.checkpoints.run_folder import RunFolder, default_run_dir
from greenroom.config.compose import compose, resolved
from greenroom.config.overrides import parse_override, with_overrides
from greenroom.config.places import placing_errors
from greenroom.config.recording import SHARED, to_record_config
from greenroom.config.stages import merged
from greenroom.run.recording import record
from robots.errors import InputError
from robots.paths import user_path
from robots.terminal import argument

_COMPOSED = (*SHARED, "exp", "wandb", "experience")  # a recording has no use for the last two


def main(arguments: list[str]) -> None:
    with placing_errors([word for word in arguments if _is_composed(word)]):
        _record(arguments)


def _is_composed(word: str) -> bool:
    return parse_override(word)[0].partition(".")[0] in _COMPOSED


def _record(arguments: list[str]) -> None:
    composed = [word for word in arguments if _is_composed(word)]
    changes = resolved(with_overrides({}, [word for word in arguments if word not in composed]))
    if resume := changes.pop("resume", None):
        values = _stored(Path(str(resume)), composed) | changes
    else:
        shared = compose(composed)
        beside = f"{Path(str(changes['output']))}.recording" if changes.get("output") else None
        shared["run_dir"] = str(shared["run_dir"] or beside or default_run_dir("record"))
        values = resolved({key: shared.get(key) for key in SHARED}) | changes
    record(to_record_config(values), arguments)


def _stored(path: Path, words: Sequence[str]) -> dict[str, Any]:
    with closing(RunFolder.open(user_path(path).resolve())) as folder:
        values = folder.read_config() | {"run_dir": str(folder.path)}
    if values.get("command") != "record":
        resume = argument("resume", path)
        raise InputError(f"{path} is a training run. Go on with: python -m launch {resume}")
    for word in words:
        key, value = parse_override(word)
        section, *inner = key.split(".")
        if section in SHARED:
            for name in reversed(inner):
                value = {name: value}
            values[section] = merged(values[section], value) if inner else compose([word])[section]
    return values
