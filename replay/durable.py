"""Writes that survive a crash or a power cut whole, or not at all."""

import os
import shutil
from pathlib import Path


def sync(path: Path) -> None:
    """Have the disk take a file's contents, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_durably(path: Path, contents: bytes) -> None:
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        partial.write_bytes(contents)
        sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file a second name, which takes no room unless the file system rules that out."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)
