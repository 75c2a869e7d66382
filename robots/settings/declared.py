"""What was typed, read as the type that its setting declares."""

import dataclasses
import math
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

from robots.errors import InputError
from robots.settings.spelling import Spelled, as_text


def as_declared(kind: Any, value: Any, key: str) -> Any:
    """Plain values, which are yet to be checked. `key` is their place in the config."""
    kinds = list(_alternatives(kind))
    if isinstance(value, dict):
        return {
            name: as_declared(_of_entry(kinds, name), inner, f"{key}.{name}".lstrip("."))
            for name, inner in value.items()
        }
    if isinstance(value, list):
        return [as_declared(_of_item(kinds, n), v, f"{key}.{n}") for n, v in enumerate(value)]
    if not isinstance(value, str | int | float):
        return value
    if isinstance(value, Spelled):
        _require_meant(kinds, value, key)
    given = [kind for kind in kinds if kind is not type(None)]
    if given and all(map(_is_list, given)):
        return [as_declared(_of_item(kinds, 0), value, key)]
    scalars = [kind for kind in given if not _is_list(kind)]
    if scalars and all(map(_is_text, scalars)):
        return as_text(value)
    meant = value.value if isinstance(value, Spelled) else value
    is_no_number = isinstance(meant, bool) or (isinstance(meant, float) and math.isnan(meant))
    if is_no_number and scalars and all(kind in (int, float) for kind in scalars):
        raise InputError(f"{key}={as_text(value)}: it should be a number.")
    return meant


def _require_meant(kinds: list[Any], value: Spelled, key: str) -> None:
    if "," in value and (any(map(_is_list, kinds)) or not (str in kinds or Path in kinds)):
        raise InputError(
            f"'{key}={value}' holds a comma. Write a list as [a,b], add --multirun for a run "
            f"with each value, or quote text as \"{key}='{value}'\"."
        )
    if value.lower() != "none" or any(value in get_args(kind) for kind in kinds):
        return
    # In small letters it is also an ordinary name.
    is_name = value == "none" and (str in kinds or Any in kinds)
    if not is_name and (type(None) in kinds or Any in kinds):
        raise InputError(
            f"{key}={value}: write null for no value. For the text itself, put it in quotes."
        )


def _alternatives(kind: Any) -> Iterator[Any]:
    if isinstance(kind, TypeAliasType):
        yield from _alternatives(kind.__value__)
    elif isinstance(generic := get_origin(kind), TypeAliasType):
        yield from _alternatives(generic.__value__[get_args(kind)])
    elif get_origin(kind) is Annotated:
        yield from _alternatives(get_args(kind)[0])
    elif get_origin(kind) in (typing.Union, types.UnionType):
        for inner in get_args(kind):
            yield from _alternatives(inner)
    else:
        yield kind


def _is_text(kind: Any) -> bool:
    choices = get_args(kind) if get_origin(kind) is Literal else ()
    return kind in (str, Path) or (bool(choices) and all(isinstance(c, str) for c in choices))


def _is_list(kind: Any) -> bool:
    return (get_origin(kind) or kind) in (list, tuple, Sequence)


def _of_entry(kinds: list[Any], name: Any) -> Any:
    for kind in kinds:
        if dataclasses.is_dataclass(kind):
            return typing.get_type_hints(kind).get(name, object)
        if get_origin(kind) in (dict, Mapping):
            return get_args(kind)[1]
    return Any if Any in kinds else object


def _of_item(kinds: list[Any], index: int) -> Any:
    for kind in filter(_is_list, kinds):
        if inner := [argument for argument in get_args(kind) if argument is not ...]:
            return inner[min(index, len(inner) - 1)]
    return Any if Any in kinds else object
