"""Reads the JSON files that users hand us, however an editor or Windows saved them."""

import json
import re
from pathlib import Path
from typing import Any

MAX_DEPTH = 64  # of lists and maps inside one another, so that no code that walks them overflows


def read_json(path: Path) -> Any:
    """Raises OSError, or ValueError for what is not JSON or is nested too deeply."""
    return _parse(_read_text(path))


def read_json_lines(path: Path) -> list[Any]:
    """The value on each line that is not blank. Raises as `read_json` does."""
    values = []
    # Not `splitlines`, which also cuts at characters that may stand inside a JSON string.
    for number, line in enumerate(re.split(r"\r\n?|\n", _read_text(path)), start=1):
        try:
            if line := line.strip("\ufeff \t"):  # joined files have a byte-order mark each
                values.append(_parse(line))
        except ValueError as error:
            raise ValueError(f"line {number}: {getattr(error, 'msg', error)}") from None
    return values


def _read_text(path: Path) -> str:
    stored = path.read_bytes()
    try:
        return stored.decode(json.detect_encoding(stored))
    except UnicodeDecodeError:
        return stored.decode("cp1252")  # what Python on Windows writes unless told otherwise


def _parse(text: str) -> Any:
    too_deep = ValueError(f"it has more than {MAX_DEPTH} levels of lists and maps")
    try:
        value = json.loads(text)
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (containers := [item for item in level if isinstance(item, dict | list)]):
            return value
        level = [item for c in containers for item in (c.values() if isinstance(c, dict) else c)]
    raise too_deep
