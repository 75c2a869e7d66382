"""The `greenroom` command: picks a subcommand and turns its errors into an exit status."""

import errno
import importlib
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NoReturn

from greenroom import commands
from greenroom.cluster.forks import head_start
from greenroom.cluster.slot import given_slot
from greenroom.commands import command_words
from greenroom.process import LOGGERS, collect_garbage_rarely, shadowing

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main() -> NoReturn:
    if problem := shadowing():
        print(f"error: {problem}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    # `python -m launch` finds a user's modules in the working folder; the script must too.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    if isinstance(sys.stdout, io.TextIOWrapper):  # an ASCII locale must not fail on an accent
        sys.stdout.reconfigure(errors="backslashreplace")
    collect_garbage_rarely()
    show_log()
    starts_ray = not given_slot() and _likely_trains_locally(sys.argv[1:])
    with head_start() if starts_ray else nullcontext():
        sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    # Only once nothing hides our packages.
    from greenroom.checkpoints.kept_modules import honouring_trust
    from robots.errors import InputError, RunError, suggest
    from robots.terminal import say

    words = list(arguments)
    word = words.pop(0) if words and "=" not in words[0] and words[0][0:1].isalpha() else "train"
    try:
        if word not in command_words():
            raise InputError(f"There is no command '{word}'. {suggest(word, command_words())}")
        command = importlib.import_module(f"{commands.__name__}.{word.replace('-', '_')}")
        if {"--help", "-h"} & set(words):
            print(command.__doc__)
        else:
            with honouring_trust(words) as rest:
                command.main(rest)
    except (InputError, RunError) as error:
        # Notes hold the traceback of a user's own code. The cause itself comes last.
        say(*getattr(error, "__notes__", ()), f"error: {error}", sep="\n", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        say(_explained(error) or traceback.format_exc().rstrip(), file=sys.stderr)
        return FAILED
    return DONE


def _explained(error: Exception) -> str | None:
    """A want of room is no bug, wherever it strikes."""
    if isinstance(error, MemoryError):
        return f"error: Out of memory. {error}"
    if not (isinstance(error, OSError) and error.errno in _NO_ROOM):
        return None
    folder = f" in {Path(error.filename).parent}" if isinstance(error.filename, str) else ""
    return (
        f"error: A file{folder} cannot be written: {os.strerror(error.errno)}. What was saved "
        "before is whole. Make room and give the same command again: if the run has begun, "
        "that says how to resume it."
    )


def _likely_trains_locally(words: Sequence[str]) -> bool:
    """A wrong guess only wastes some seconds of another core."""
    others = {"--cfg", "-c", "--help", "-h", "cluster=inline", "cluster=existing"}
    return bool(words) and ("=" in words[0] or words[0] == "train") and others.isdisjoint(words)


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from robots.terminal import say  # only once nothing hides it

        label = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: the live progress display swaps the stream while it is drawn.
        with suppress(OSError):  # a closed pipe is no reason to stop training
            say(label + self.format(record), file=sys.stderr, flush=True)


def show_log() -> None:
    """Print what Greenroom's packages log, and leave other libraries' loggers alone."""
    for name in LOGGERS:
        logger = logging.getLogger(name)
        if not logger.handlers:
            logger.addHandler(_LogHandler())
            logger.setLevel(logging.INFO)
            logger.propagate = False


if __name__ == "__main__":
    main()
