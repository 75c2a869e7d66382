"""Files that a clone without Git LFS leaves as short texts."""

from contextlib import suppress
from pathlib import Path

LFS_ADVICE = "it is a Git LFS pointer. Run `git lfs pull`"
_OPENING = b"version https://git-lfs"


def is_lfs_pointer(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING
    return False
