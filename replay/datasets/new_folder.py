"""A folder that appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from replay.durable import sync
from robots.errors import InputError
from robots.paths import user_path


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A hidden folder to fill, which becomes `folder` if the block ends well."""
    folder = user_path(folder).resolve()
    _require_free(folder)
    partial = folder.with_name(f".{folder.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}.") from None
    try:
        yield partial
        for path in (*partial.rglob("*"), partial):
            sync(path)
        _require_free(folder)
        partial.rename(folder)
        sync(folder.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and is never overwritten. Choose a new folder.")
