"""The `greenroom` command: picks a subcommand and turns its errors into an exit status."""

import importlib
import io
import logging
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NoReturn

from greenroom import commands
from greenroom.cluster.forks import head_start
from greenroom.cluster.process import LOGGERS, collect_garbage_rarely, shadowing
from greenroom.commands import command_words

DONE, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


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
    with head_start() if _likely_trains_locally(sys.argv[1:]) else nullcontext():
        sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    from robots.errors import InputError, RunError, suggest  # only once nothing hides it

    words = list(arguments)
    word = words.pop(0) if words and "=" not in words[0] and words[0][0:1].isalpha() else "train"
    try:
        if word not in command_words():
            raise InputError(f"There is no command '{word}'. {suggest(word, command_words())}")
        command = importlib.import_module(f"{commands.__name__}.{word.replace('-', '_')}")
        if {"--help", "-h"} & set(words):
            print(command.__doc__)
        else:
            command.main(words)
    except (InputError, RunError) as error:
        # Notes hold the traceback of a user's own code. The cause itself comes last.
        print(*getattr(error, "__notes__", ()), f"error: {error}", sep="\n", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        traceback.print_exc()
        return FAILED
    return DONE


def _likely_trains_locally(words: Sequence[str]) -> bool:
    """A wrong guess only wastes some seconds of another core."""
    others = {"--cfg", "-c", "--help", "-h", "cluster=inline", "cluster=existing"}
    return bool(words) and ("=" in words[0] or words[0] == "train") and others.isdisjoint(words)


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: the live progress display swaps the stream while it is drawn.
        with suppress(OSError):  # a closed pipe is no reason to stop training
            print(label + self.format(record), file=sys.stderr, flush=True)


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
