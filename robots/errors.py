"""The errors that reach a user without a traceback, and the help that goes in them."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Self


class InputError(ValueError):
    """A setting, file or argument cannot be used. Commands exit with status 2."""


class RunError(RuntimeError):
    """Something failed while running, and trying again would not help. Status 1."""

    def at(self, place: str) -> Self:
        """The same error, saying also where it happened."""
        self.args = (f"{place}: {self}",)
        return self


class TaskError(RunError):
    """A robot raised an exception or returned values that are not finite."""


@contextmanager
def about(key: str) -> Iterator[None]:
    """Begin the message of an InputError with the setting that it concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid names nearest to a mistyped one."""
    names = sorted(valid)
    if nearest := get_close_matches(name, names, n=3):
        return f"Did you mean {' or '.join(nearest)}?"
    if len(names) > 30:
        return f"The nearest are {', '.join(get_close_matches(name, names, n=5, cutoff=0))}."
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def hidden_hint(dotted: str) -> str:
    """For a failed import, if an installed package has the name of a folder or file here."""
    name = dotted.partition(".")[0]
    taken = getattr(sys.modules.get(name), "__file__", None)
    own = next((path for path in map(Path, (name, f"{name}.py")) if path.exists()), None)
    if not (taken and own) or Path(taken).resolve().is_relative_to(own.resolve()):
        return ""
    return (
        f". Python takes '{name}' from {Path(taken).parent}, which hides your own ./{own}. "
        f"Rename yours, as to my_{own}."
    )
