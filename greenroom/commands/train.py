"""Train a policy.

usage: python -m launch +exp=NAME [key=value ...]
       python -m launch resume=RUN [total_steps=N] [trust_code=true]
       python -m launch COMMAND --help

Often changed:
  seed=0  run_dir=PATH  total_steps=1e6  init_from=RUN
  cluster=local|inline|existing  actors.count=N  wandb.mode=online|offline|disabled
  robot=gym robot.id=[module:]ID

Flags:
  --cfg              print the whole resolved config, and do nothing else
  --multirun, -m     one run for each combination of values, such as seed=1,2,3.
                     sweep.parallel=N runs N at a time, and resume=SWEEP goes on with it
  --config-dir DIR   look for your own exp/NAME.yaml and other groups in DIR, as in ./conf

Exit status: 0 done, 2 bad input, 1 a failure while running, 130 interrupted.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import yaml

from greenroom.commands import command_words
from greenroom.config.compose import options
from greenroom.config.overrides import key_of, parse_override
from greenroom.config.typed import to_values
from greenroom.run.request import new_config
from greenroom.run.training import train
from greenroom.sweep.folder import is_sweep
from greenroom.sweep.opening import new_sweep, resumed_sweep
from greenroom.sweep.sweep import Sweep
from robots.errors import InputError
from robots.paths import user_path

__doc__ += f"\nCommands: {', '.join(command_words())}\nExperiments: {', '.join(options('exp'))}"


class _Flags(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")


def main(arguments: list[str]) -> None:
    flags = _Flags()
    flags.add_argument("overrides", nargs="*")
    flags.add_argument("--cfg", "-c", action="store_true")
    flags.add_argument("--multirun", "-m", action="store_true")
    flags.add_argument("--config-dir", "-cd", type=Path, action="append", default=[])
    given = flags.parse_intermixed_args(arguments)
    if given.cfg:
        words = [word for word in given.overrides if word != "job"]  # Hydra's is `--cfg job`
        values = to_values(new_config(words, given.config_dir))
        print(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), end="")
    elif resumed := _resumed_sweep(given.overrides):
        _sweep(*resumed)
    elif given.multirun:
        _sweep(None, given.overrides, given.config_dir)
    else:
        for word in given.overrides:
            if key_of(word).partition(".")[0] == "sweep":
                raise InputError(f"{word} is for a sweep. Add --multirun.")
        train(given.overrides, given.config_dir)


def _resumed_sweep(overrides: list[str]) -> tuple[Path, list[str]] | None:
    words = [word for word in overrides if key_of(word) != "resume"]
    for word in (word for word in overrides if word not in words):
        if is_sweep(path := user_path(str(parse_override(word)[1])).resolve()):
            return path, words
    return None


def _sweep(resumed: Path | None, words: list[str], config_dirs: Sequence[Path] = ()) -> None:
    with resumed_sweep(resumed, words) if resumed else new_sweep(words, config_dirs) as opened:
        Sweep(*opened).run()
