"""Downloads a dataset from the Hugging Face Hub, at the revision that LeRobot would take.

LeRobot reads the tag or branch named after its format, such as v3.0, and not `main`, which may
hold another format or an upload that is under way.
"""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name
from packaging.version import InvalidVersion, Version

from replay.datasets.settings import HUB_PREFIX, REPO_ID
from robots.errors import InputError

log = logging.getLogger(__name__)

# The newest of each major version that can be read, in the order of preference.
_FORMATS = (Version("3.0"), Version("2.1"))


def download(source: str, videos: bool, reader_version: int) -> Path:
    parts = re.fullmatch(rf"{HUB_PREFIX}(?:datasets/)?({REPO_ID})(?:@(.+))?", source)
    if not parts:
        raise InputError(f"{source} is not of the form {HUB_PREFIX}owner/name[@revision].")
    repo_id, revision, unreachable = parts[1], parts[2], None
    wanted = list(_versions([revision])) if revision else _FORMATS
    if wanted and reader_version > 1:
        try:
            refs = huggingface_hub.HfApi().list_repo_refs(repo_id, repo_type="dataset")
            names = [ref.name for ref in (*refs.branches, *refs.tags)]
        except Exception as error:  # the Hub client's errors share no base class
            # The cache may hold only some of the tags, so it never overrules a stated one.
            names, unreachable = [] if revision else _cached_refs(repo_id), error
        if revision not in names and (found := _compatible(names, wanted)):
            log.info("%s is read at the revision %s.", source, found)
            revision = found
    try:
        folder = huggingface_hub.snapshot_download(
            repo_id,
            repo_type="dataset",
            revision=revision,
            ignore_patterns=None if videos else ["videos/*"],
            # With its tags unknown, what `main` holds now may be the wrong data.
            local_files_only=bool(unreachable and not revision),
        )
    except Exception as error:
        cause = error if revision else unreachable or error
        raise InputError(f"{source} could not be downloaded: {cause}") from error
    return Path(str(folder))


def _compatible(names: Iterable[str], wanted: Iterable[Version]) -> str | None:
    """The rule of LeRobot's `get_safe_version`, for the first of `wanted` that it serves."""
    held = _versions(names)
    for target in wanted:
        older = [v for v in held if v.major == target.major and v.minor <= target.minor]
        if older:
            return held[target if target in held else max(older)]
    return None


def _versions(names: Iterable[str]) -> dict[Version, str]:
    """The names that are versions. Of 3.0 and v3.0, LeRobot takes the latter."""
    versions = {}
    for name in sorted(names):
        with suppress(InvalidVersion):
            versions[Version(name)] = name
    return versions


def _cached_refs(repo_id: str) -> list[str]:
    cached = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repo_id, repo_type="dataset"))
    return [path.name for path in cached.glob("refs/*")]
