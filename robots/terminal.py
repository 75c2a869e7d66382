"""Text on its way to a terminal, or to a command that a user will paste."""

import re
import shlex
from typing import Any

# Control codes, and the marks that turn the direction of what follows.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """With control codes spelled out: names and sentences come from other people's files."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(*parts: object, **options: Any) -> None:
    """`print`, for text that may hold a user's."""
    print(*map(printable, parts), **options)


def argument(key: str, value: object) -> str:
    """`key=value`, as one word of a shell."""
    return f"{key}={shlex.quote(str(value))}"
