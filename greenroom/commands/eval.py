"""Score a saved policy.

usage: python -m launch eval checkpoint=PATH [key=value ...]

  checkpoint   a run folder (its final policy), RUN/best, a checkpoint, or a LeRobot model
  episodes     how many to play; also spelled eval.episodes
  seed         of the start states
  eval.device  cpu, whatever the run used, or cuda
  video        an .mp4 file to write the first episode to
  video_episodes   film so many, one after the other; also spelled eval.video_episodes
  viewer       true: for robot=mujoco, watch and steer it in MuJoCo's viewer, and score nothing
  trust_code   true: import the modules that the run folder keeps
  output       a .json file to write the score to
  robot=NAME, robot.KEY=VALUE, tasks.test=[...]   play on something else than the run did
  policy.task, policy.rename, policy.options.KEY  for one of LeRobot's; see docs/lerobot-policies.md

For a few-shot policy:
  data.paths=[FOLDER,...]   new demonstrations to show it; their tasks are played, or tasks.test
  mismatched=true           show each task the demonstrations of another, as a control

With only a checkpoint, the episodes and so the returns are those of the run's own evaluation.
The score goes to standard output as JSON.

example: python -m launch eval checkpoint=runs/cheetah robot=gym robot.id=HalfCheetah-v5
"""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from greenroom.checkpoints.loading import load_saved_policy
from greenroom.checkpoints.policy_changes import policy_words
from greenroom.config.overrides import key_of, parse_arguments
from greenroom.config.schema import Count
from greenroom.run.scoring import Showing, checked_plan, play
from replay.datasets.settings import DataSettings
from replay.durable import write_durably
from robots.errors import InputError
from robots.terminal import say

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvalArguments:
    checkpoint: Path
    episodes: Count | None = None
    video: Path | None = None
    video_episodes: Count | None = None
    output: Path | None = None
    data: DataSettings | None = None
    mismatched: bool = False
    viewer: bool = False
    # Passed on to the run's config.
    seed: int | None = None
    eval: dict[str, Any] = field(default_factory=dict)
    tasks: dict[str, Any] = field(default_factory=dict)


def main(arguments: list[str]) -> None:
    def section(word: str) -> str:
        return key_of(word).partition(".")[0]

    ignored = ("robot", "policy", "cluster")  # where it runs changes no score
    settings = parse_arguments(EvalArguments, [w for w in arguments if section(w) not in ignored])
    for key, path in (("video", settings.video), ("output", settings.output)):
        suffix = ".mp4" if key == "video" else ".json"
        if path and (path.suffix != suffix or not path.parent.is_dir()):
            raise InputError(f"{key}={path}: a {suffix} file in an existing folder is wanted.")
        if path and settings.viewer:
            raise InputError(f"viewer=true writes nothing. Leave out either that or {key}.")
    overrides = [w for w in arguments if section(w) in ("seed", "eval", "tasks", "robot")]
    if settings.episodes:
        overrides.append(f"eval.episodes={settings.episodes}")
    if settings.video_episodes:
        if not settings.video:
            raise InputError(f"video_episodes={settings.video_episodes} needs video=FILE.mp4.")
        overrides.append(f"eval.video_episodes={settings.video_episodes}")
    saved = load_saved_policy(settings.checkpoint, policy_words(arguments))
    showing = Showing(settings.data, settings.mismatched)
    plan = checked_plan(saved, overrides, showing)
    if settings.viewer:
        from greenroom.run.viewing import view  # loads the window system's libraries

        view(plan, saved.snapshot)
        return
    score, video = play(plan, saved.snapshot, settings.video is not None)
    log.info("%s: %s.", saved.path, score)
    result = {"checkpoint": str(saved.path), "weights_sha256": saved.snapshot.sha256()}
    text = json.dumps(result | score.to_json())
    say(text)
    if settings.output:
        write_durably(settings.output, f"{text}\n".encode())
    if settings.video and video:
        write_durably(settings.video, video)
