"""Robots' episodes on the run's own disk, each handed to the replay service exactly once."""

from pathlib import Path

from actors.robot.inbox import Arrival
from actors.robot.protocol import Role
from replay.durable import sync, write_durably
from replay.episode import require_known_format
from replay.journal import JOURNAL_FILE, EpisodeJournal
from robots.spec import RobotSpec

FORMAT_VERSION = 1
EPISODES_FOLDER = "robot_episodes"  # in a run's folder
_FED_FILE = "fed.txt"
_TRAINING_ROLES: tuple[Role, ...] = ("collect", "record")


class Intake:
    """Notes the step at which each episode was fed.

    A run that goes back to a checkpoint has forgotten what came after it, so `rewind` makes those
    episodes wait again. A robot cannot repeat them, as a simulator would.
    """

    def __init__(self, folder: Path, spec: RobotSpec) -> None:
        self._folder, self._spec = folder, spec
        self._path = folder / _FED_FILE
        self.waiting: list[Arrival] = []

    def add(self, arrival: Arrival) -> bool:
        """Put it safely on the disk. False if it was there already."""
        spec = self._spec
        if arrival.role == "evaluate":  # a robot that only scores may lack what critics read
            spec = RobotSpec(spec.name, {}, spec.action, spec.fps)
        is_new = EpisodeJournal(self._folder / arrival.role, spec).add(arrival.episode)
        if is_new and arrival.role in _TRAINING_ROLES:
            self.waiting.append(arrival)
        return is_new

    def take(self, step: int) -> list[Arrival]:
        """What is waiting, for the round that begins at `step`."""
        taken, self.waiting = self.waiting, []
        if taken:
            if not self._path.exists():
                self._write({})
            with self._path.open("a") as fed:
                fed.writelines(f"{step} {arrival.episode.id}\n" for arrival in taken)
            sync(self._path)
        return taken

    def rewind(self, step: int) -> None:
        fed = {name: at for name, at in self._read().items() if at < step}
        if self._path.exists():
            self._write(fed)
        self.waiting = []
        for role in _TRAINING_ROLES:
            if (self._folder / role / JOURNAL_FILE).exists():
                journal = EpisodeJournal.open(self._folder / role)
                unfed = [name for name in journal.ids() if name not in fed and name in journal]
                self.waiting += [Arrival(role, journal.read(name, decode=False)) for name in unfed]

    def _read(self) -> dict[str, int]:
        if not self._path.exists():
            return {}
        header, *lines = self._path.read_text().split("\n")[:-1]  # a crash may tear the last
        require_known_format(self._path, int(header.split()[-1]), FORMAT_VERSION)
        return {name: int(step) for step, name in map(str.split, lines)}

    def _write(self, fed: dict[str, int]) -> None:
        lines = [f"format_version {FORMAT_VERSION}", *(f"{at} {name}" for name, at in fed.items())]
        write_durably(self._path, "".join(f"{line}\n" for line in lines).encode())
