"""A line of JSON for every episode, whichever trainer is running."""

import json
from pathlib import Path
from time import time

from greenroom_link.errors import LinkError
from greenroom_link.session import Episode

FORMAT = 1


class EpisodeLog:
    """Only ever appends, and writes each line at once, so a killed trainer loses nothing."""

    def __init__(self, path: str | Path) -> None:
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            self._file = Path(path).open("a", encoding="utf-8", buffering=1)  # noqa: SIM115
        except OSError as error:
            raise LinkError(f"episode_log {path} cannot be written: {error}") from error

    def write(self, episode: Episode, ending: str, step: int, env: int, client: str) -> None:
        line = {
            "format": FORMAT,
            "time": round(time(), 3),
            "step": step,
            "env": env,
            "client": client,
            "return": episode.total_reward,
            "length": episode.length,
            "success": episode.success,
            "ending": ending,
        }
        self._file.write(json.dumps(line) + "\n")

    def close(self) -> None:
        self._file.close()
