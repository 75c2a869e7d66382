"""Where a dataset is: a local folder, or a Hub id that can be mistaken for nothing else."""

import re
from pathlib import Path

from replay.datasets.settings import HUB_PREFIX, READER_VERSION, REPO_ID
from replay.journal import JOURNAL_FILE
from robots.errors import InputError
from robots.paths import user_path


def locate(source: str | Path, videos: bool = True, reader_version: int = READER_VERSION) -> Path:
    """The dataset's folder. Only an `hf://` id is ever downloaded."""
    if str(source).startswith(HUB_PREFIX):
        from replay.datasets.hub import download  # imports the Hub's client

        source = download(str(source), videos, reader_version)
    folder = user_path(source)
    if not folder.exists():
        like_an_id = re.fullmatch(REPO_ID, str(source)) and not folder.parent.exists()
        hint = f" For the Hub dataset of that name, write {HUB_PREFIX}{source}."
        raise InputError(f"There is no folder {folder.absolute()}.{hint if like_an_id else ''}")
    if not is_dataset(folder):
        near = [*folder.absolute().parents[:3], *sorted(folder.glob("*"))]
        found = [str(path) for path in near if is_dataset(path)][:3]
        hint = f" Did you mean {' or '.join(found)}?" if found else ""
        raise InputError(f"{folder} is not a LeRobot dataset: it has no meta/info.json.{hint}")
    return folder.absolute()


def is_dataset(folder: Path) -> bool:
    try:
        return (folder / "meta/info.json").is_file() or (folder / JOURNAL_FILE).is_file()
    except PermissionError:
        return False
