"""A curriculum's settings, terms and metrics, each tried once before the run starts."""

from greenroom.config.schema import Config
from greenroom.planning.trial import require_metrics, trial_robot
from robots.curriculum import TERMS, TrainingState
from robots.episodes import task_errors
from robots.errors import InputError
from robots.recipe import Recipe


def check_curriculum(config: Config, recipe: Recipe) -> None:
    asked: dict[str, str] = {}
    with trial_robot(recipe) as robot:
        if not robot.simulated:
            raise InputError("robot.curriculum needs a simulated robot, not one over the link.")
        for name, entry in config.curriculum.items():
            key, now = f"robot.curriculum.{name}", TrainingState(0, entry.start, entry.start)
            end = entry.arguments["end"] if entry.term in TERMS else entry.start
            try:
                with task_errors("adjust"):
                    robot.adjust({entry.setting: end})
                    robot.adjust({entry.setting: entry.start})
            except InputError as error:
                raise InputError(f"{key}.setting={entry.setting}: {error}") from error
            try:
                entry.next_value(now)
            except Exception as error:
                why = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                raise InputError(f"{key}.term={entry.term}: {why}") from error
            asked |= dict.fromkeys(now.metrics, key)  # which has a key for each that was read
        require_metrics(asked, robot, config.tasks.trained, config.seed)
