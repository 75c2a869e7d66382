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
  --multirun, -m     one run for each combination of values, such as seed=1,2,3
  --config-dir DIR   look for your own exp/NAME.yaml and other groups in DIR, as in ./conf

Exit status: 0 done, 2 bad input, 1 a failure while running, 130 interrupted.
"""

import argparse
import itertools
import logging
import math
from pathlib import Path
from typing import NoReturn

import yaml

from greenroom.checkpoints.run_folder import default_run_dir, require_unused
from greenroom.commands import command_words
from greenroom.config.compose import options
from greenroom.config.overrides import MOST_RUNS, sweep_values
from greenroom.config.typed import to_values
from greenroom.run.request import new_config
from greenroom.run.training import train
from robots.errors import InputError

log = logging.getLogger(__name__)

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
    elif given.multirun:
        _sweep(given.overrides, given.config_dir)
    else:
        train(given.overrides, given.config_dir)


def _sweep(overrides: list[str], config_dirs: list[Path]) -> None:
    """Runs go one after another, in numbered folders unless `run_dir` differs between them."""
    choices = list(map(sweep_values, overrides))
    if math.prod(map(len, choices)) > MOST_RUNS:
        swept = [word for word, own in zip(overrides, choices, strict=True) if len(own) > 1]
        raise InputError(f"{' '.join(swept)} makes more runs than a sweep's limit, {MOST_RUNS:,}.")
    jobs = [list(job) for job in itertools.product(*choices)]
    configs = [new_config(job, config_dirs) for job in jobs]  # refuse a bad one before any starts
    named = any(word.startswith("run_dir=") for word in overrides)
    if not named or len({config.run_dir for config in configs}) < len(jobs):
        root = configs[0].run_dir if named else default_run_dir(configs[0].experiment)
        require_unused(root)
        jobs = [[*job, f"run_dir={root / str(index)}"] for index, job in enumerate(jobs)]
    for index, job in enumerate(jobs, start=1):
        log.info("Run %d of %d: %s", index, len(jobs), " ".join(job))
        train(job, config_dirs)
