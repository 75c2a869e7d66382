"""A folder of episodes, each safe on disk from the moment it is added."""

import json
import logging
import zlib
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from replay.durable import link_or_copy, sync, write_durably
from replay.episode import Episode, NewerFormatError, require_known_format
from robots.errors import InputError
from robots.json_files import read_json
from robots.spec import RobotSpec

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
JOURNAL_FILE = "journal.json"
_SUFFIX, _LABEL_SUFFIX = ".safetensors", ".label.json"
_LONGEST_NAME = 200


class EpisodeJournal:
    """One file an episode, named `<id>.<checksum>.safetensors`.

    Its videos lie beside it as `<id>.<number>.<checksum>.mp4`, and are there before it is.
    A later verdict on it lies in `<id>.label.json`, and is applied whenever it is read.

    Several processes may add to one journal. Episodes come in the order of their ids, so that
    it does not matter who finished first: pad numbers with zeros.
    """

    def __init__(self, folder: str | Path, spec: RobotSpec) -> None:
        self.folder, self.spec = Path(folder), spec
        if not (self.folder / JOURNAL_FILE).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            sync(self.folder.parent)
            header = {"format_version": FORMAT_VERSION, "spec": spec.to_json()}
            write_durably(self.folder / JOURNAL_FILE, json.dumps(header, indent=1).encode())
        held = _read_spec(self.folder)
        if problems := held.mismatches(spec, held.observations):
            raise InputError(
                f"{self.folder} holds episodes of another robot ({held.name}): "
                f"{'; '.join(problems)}. Choose another folder."
            )

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """An existing journal, with the spec that it was made for."""
        return cls(folder, _read_spec(Path(folder)))

    def add(self, episode: Episode) -> bool:
        """Store `episode`. False if a whole one with its id is there already, which is kept."""
        episode.check_against(self.spec)
        name = _file_stem(episode.id)
        if len(name) > _LONGEST_NAME or not name:
            raise InputError(f"An episode's id needs 1 to {_LONGEST_NAME} characters: '{name}'.")
        if episode.id in self:
            return False
        self._remove_videos(episode.id)  # a killed writer may have left some
        for number, video in enumerate(episode.videos.values()):
            path = self.folder / f"{name}.{number:03}.{_checksum(video)}.mp4"
            if isinstance(video, bytes):
                write_durably(path, video)
            else:
                link_or_copy(video, path)
                sync(path)
        stored = episode.to_bytes()
        write_durably(self.folder / f"{name}.{_checksum(stored)}{_SUFFIX}", stored)
        return True

    def relabel(self, episode_id: str, success: bool) -> None:
        """The episode's own file is not touched, so its first label gives its rewards back."""
        if not self._files_of(episode_id):
            raise InputError(f"{self.folder} holds no episode '{episode_id}'.")
        revision = self.revision(episode_id) + 1
        label = {"format_version": FORMAT_VERSION, "success": success, "revision": revision}
        write_durably(self._label_file(episode_id), json.dumps(label).encode())

    def revision(self, episode_id: str) -> int:
        """How often it has been relabelled."""
        return self._label(episode_id)[1]

    def ids(self) -> list[str]:
        """The ids of all episode files, sorted. The files are not opened."""
        return sorted(self._files())

    def __contains__(self, episode_id: str) -> bool:
        """Whether that episode is here and whole."""
        stored = _first_whole(self._files_of(episode_id))
        return stored is not None and all(map(_is_whole, self._videos_of(episode_id)))

    def read(self, episode_id: str, decode: bool = True) -> Episode:
        """With `decode=False`, the cameras that were stored as videos stay so."""
        episode = self._load(episode_id, self._files_of(episode_id))
        return episode.decoded() if decode else episode

    def episodes(self) -> Iterator[Episode]:
        """Every whole episode. A damaged one is passed over with a warning."""
        for episode_id, paths in sorted(self._files().items()):
            try:
                yield self._load(episode_id, paths).decoded()
            except NewerFormatError:
                raise
            except InputError as error:
                log.warning("%s It is left out.", error)

    def remove(self, episode_id: str) -> None:
        for path in self._files_of(episode_id):
            path.unlink(missing_ok=True)
        self._remove_videos(episode_id)
        self._label_file(episode_id).unlink(missing_ok=True)

    def fingerprint(self) -> str:
        """Changes whenever the contents do."""
        names = sorted(path.name for paths in self._files().values() for path in paths)
        labels = sorted(self.folder.glob(f"*{_LABEL_SUFFIX}"))
        names += [path.name + _checksum(path) for path in labels]
        return blake2b("/".join(names).encode(), digest_size=16).hexdigest()

    def _load(self, episode_id: str, paths: list[Path]) -> Episode:
        if not paths:
            raise InputError(f"{self.folder} holds no episode '{episode_id}'.")
        if (stored := _first_whole(paths)) is None:
            raise InputError(f"{paths[0]} is damaged: it does not match its checksum.")
        videos = self._videos_of(episode_id)
        if damaged := [path for path in videos if not _is_whole(path)]:
            raise InputError(f"{damaged[0]} is damaged: it does not match its checksum.")
        episode, (success, _) = Episode.from_bytes(stored, videos), self._label(episode_id)
        return episode if success is None else episode.relabelled(success)

    def _label(self, episode_id: str) -> tuple[bool | None, int]:
        """The latest verdict, and its revision."""
        if not (path := self._label_file(episode_id)).exists():
            return None, 0
        try:
            label = read_json(path)
            require_known_format(path, label["format_version"], FORMAT_VERSION)
            if type(label["success"]) is not bool:
                raise ValueError("success must be true or false")
            return label["success"], int(label["revision"])
        except NewerFormatError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} cannot be read as a label: {error!r}.") from error

    def _label_file(self, episode_id: str) -> Path:
        return self.folder / f"{_file_stem(episode_id)}{_LABEL_SUFFIX}"

    def _files(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in sorted(self.folder.glob(f"[!.]*{_SUFFIX}")):
            found.setdefault(unquote(path.name.partition(".")[0]), []).append(path)
        return found

    def _files_of(self, episode_id: str) -> list[Path]:
        return sorted(self.folder.glob(f"{_file_stem(episode_id)}.*{_SUFFIX}"))

    def _videos_of(self, episode_id: str) -> list[Path]:
        return sorted(self.folder.glob(f"{_file_stem(episode_id)}.*.mp4"))

    def _remove_videos(self, episode_id: str) -> None:
        for path in self._videos_of(episode_id):
            path.unlink(missing_ok=True)


def _read_spec(folder: Path) -> RobotSpec:
    path = folder / JOURNAL_FILE
    try:
        header = read_json(path)
        require_known_format(path, header["format_version"], FORMAT_VERSION)
        return RobotSpec.from_json(header["spec"])
    except NewerFormatError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} cannot be read as a journal's header: {error!r}.") from error


def _file_stem(episode_id: str) -> str:
    return quote(episode_id, safe="").replace(".", "%2E")


def _checksum(stored: Path | bytes) -> str:
    if isinstance(stored, bytes):
        return f"{zlib.crc32(stored):08x}"
    checksum = 0
    with stored.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _is_whole(video: Path) -> bool:
    return video.stem.endswith(f".{_checksum(video)}")


def _first_whole(paths: list[Path]) -> bytes | None:
    for path in paths:
        stored = path.read_bytes()
        if path.name.endswith(f".{_checksum(stored)}{_SUFFIX}"):
            return stored
    return None
