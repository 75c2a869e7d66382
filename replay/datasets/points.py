"""A file of points, one to a row: text as spreadsheets and NumPy save it, `.npy` or `.npz`."""

import csv
import math
import re
import zipfile
from pathlib import Path

import numpy as np

from robots.errors import InputError

MOST_BYTES = 1 << 26
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # not a spreadsheet's error, such as #DIV/0!


def read_points(path: Path) -> tuple[tuple[str, ...] | None, np.ndarray]:
    """The columns' names, if the file has any, and the points, `[N, columns]`."""
    try:
        _require_small(path.stat().st_size)
        names, points = (_arrays if path.suffix.lower() in (".npy", ".npz") else _text)(path)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as .npy.") from None
    except (OSError, EOFError, ValueError, MemoryError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    if not points.size:
        raise InputError(f"{path} holds no points: rows of numbers are wanted.")
    return names, points


def _require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"it has {size:,} bytes, and {MOST_BYTES:,} are the most. Thin it out.")


def _arrays(path: Path) -> tuple[tuple[str, ...] | None, np.ndarray]:
    with path.open("rb") as file:
        found = np.load(file, allow_pickle=False)
        if isinstance(found, np.ndarray):
            named = {name: found[name] for name in found.dtype.names or ()} or {"": found}
        else:
            _require_small(sum(member.file_size for member in found.zip.infolist()))
            named = {name: np.asarray(value) for name, value in found.items()}
    arrays = list(named.values())
    if not arrays or any(array.dtype.kind not in "biuf" or not array.ndim for array in arrays):
        raise ValueError("arrays of real numbers are wanted.")
    if len(arrays) > 1 and (len({array.shape for array in arrays}) > 1 or arrays[0].ndim > 1):
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in named.items())
        raise ValueError(f"it has {shapes}. One array is wanted, or one of one length a column.")
    table = np.column_stack(arrays).astype(float)
    points = table.reshape(math.prod(table.shape[:-1]), table.shape[-1])  # episodes are joined
    if len(bad := np.flatnonzero(~np.isfinite(points).all(axis=1))):
        raise ValueError(f"its row {bad[0]} is {points[bad[0]].tolist()}, which is not finite.")
    return (tuple(named) if len(arrays) > 1 else None), points


def _text(path: Path) -> tuple[tuple[str, ...] | None, np.ndarray]:
    rows = _rows(path.read_text("utf-8-sig"))
    # The points begin at the first row that has a number. Above it are a header and any title.
    start = next((n for n, (_, row) in enumerate(rows) if any(map(_is_number, row))), len(rows))
    header = rows[start - 1][1] if start else []
    rows = rows[start:]
    if len(rows) > 1 and _numbers_the_columns(rows[0][1], rows[1][1]):
        header = ["#" if cell else "" for cell in rows.pop(0)[1]]
    width = max((len(row) for _, row in rows), default=0)
    if len(header) < min(width, 2):  # a title
        header = []
    for line, row in rows if header else ():
        if len(row) > len(header):
            raise ValueError(f"line {line} has {len(row)} values, and the header {len(header)}.")
    used = {n for _, row in rows for n, cell in enumerate(row) if cell}
    numeric = {n for _, row in rows for n, cell in enumerate(row) if _is_number(cell)}
    # Under a header, labels are left out, and so is a column with no name: pandas's index.
    kept = [n for n, name in enumerate(header) if name and n in numeric] or sorted(used)
    points = np.array([[_cell(line, row, n) for n in kept] for line, row in rows])
    names = tuple(header[n] for n in kept) if header else None
    return (None if names and names[0] == "#" else names), points


def _rows(text: str) -> list[tuple[int, list[str]]]:
    """Those that are not empty, each with its line's number. A comment may be the header."""
    lines = [(n, line) for n, line in enumerate(text.splitlines(), start=1) if line.strip()]
    sample = "".join(line for _, line in lines[-2:] if not _COMMENT.match(line))
    separator = next((mark for mark in ";\t," if mark in sample), " ")
    rows: list[tuple[int, list[str]]] = []
    begun = False
    for number, line in lines:
        comment = _COMMENT.match(line)
        bare = line[comment.end() :] if comment else line
        bare = " ".join(bare.split()) if separator == " " else bare
        cells = [cell.strip() for cell in next(csv.reader([bare], delimiter=separator), [])]
        while cells and not cells[-1]:
            cells.pop()
        numeric = any(map(_is_number, cells))
        if cells and not (comment and (begun or numeric)):
            rows.append((number, cells))
            begun |= numeric
    return rows


def _numbers_the_columns(first: list[str], second: list[str]) -> bool:
    """Whether it is the header that pandas gives an array: 0,1,2, over rows of floats."""
    labels = first[1:] if not first[0] else first
    counts = labels == [str(n) for n in range(len(labels))]
    return counts and (not first[0] or (len(labels) > 1 and all("." in cell for cell in second)))


def _number(cell: str) -> float:
    # A comma that is no separator is the decimal mark.
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


def _cell(line: int, row: list[str], column: int) -> float:
    cell = row[column] if column < len(row) else ""
    if not (_is_number(cell) and math.isfinite(value := _number(cell))):
        raise ValueError(f"line {line}, column {column + 1}, has '{cell[:40]}' and not a number.")
    return value
