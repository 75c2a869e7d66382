"""Plain values checked against a dataclass, with errors that name the key to change."""

import dataclasses
import typing
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from robots.errors import InputError, suggest
from robots.settings.declared import as_declared


def validated[T](kind: type[T], values: Any, prefix: str = "", siblings: Sequence[str] = ()) -> T:
    """`values` as an instance of `kind`. `prefix` is their place in the config, like `eval.`."""
    # Wrapped in a list because pydantic lets only a container pass its config to a dataclass.
    rules = ConfigDict(extra="forbid", coerce_numbers_to_str=True, arbitrary_types_allowed=True)
    adapter = TypeAdapter(list[kind], config=rules)  # type: ignore[valid-type]
    try:
        return adapter.validate_python([as_declared(kind, values, prefix.rstrip("."))])[0]
    except ValidationError as error:
        problems = {_explain(kind, prefix, siblings, problem): None for problem in error.errors()}
        raise InputError("\n".join(problems)) from None


def as_stored(settings: Any) -> dict[str, Any]:
    """The plain values that `validated` reads back as these settings, infinity included."""
    kind, rules = type(settings), ConfigDict(ser_json_inf_nan="constants")
    return TypeAdapter(list[kind], config=rules).dump_python([settings], mode="json")[0]  # type: ignore[valid-type]


def _explain(kind: type, prefix: str, siblings: Sequence[str], problem: Any) -> str:
    path = [str(part) for part in problem["loc"][1:]]
    key = prefix + ".".join(path)
    match problem["type"]:
        case "unexpected_keyword_argument" if "." in path[-1]:
            return f"{key}: inside a section, write each part of {path[-1]} on a line of its own."
        case "unexpected_keyword_argument":
            section = key.removesuffix(path[-1])
            known = [section + name for name in (*_keys(kind, path[:-1]), *siblings)]
            return f"There is no setting {key}. {suggest(key, known)}"
        case "missing":
            return f"{key} must be given."
        case "string_type" | "path_type" if isinstance(problem["input"], list | dict):
            return f"{key} takes one text. If that has brackets, quote it: \"{key}='[...]'\"."
        case "value_error":
            return str(problem["ctx"]["error"])
    shown = "null" if problem["input"] is None else problem["input"]
    cause = problem["msg"].removeprefix("Assertion failed, ").replace("Input should", "it should")
    return f"{key}={shown}: {cause}."


def _keys(kind: Any, path: Sequence[str]) -> Iterator[str]:
    """The keys of the section at `path`, with those of the sections inside it."""
    if not dataclasses.is_dataclass(kind):
        if typing.get_origin(kind) in (dict, list, tuple):
            path = path[1:]  # an entry's own name or index
        for inner in typing.get_args(kind):
            yield from _keys(inner, path)
        return
    hints = typing.get_type_hints(kind)
    if path:
        yield from _keys(hints.get(path[0]), path[1:])
        return
    for name, hint in hints.items():
        yield name
        if dataclasses.is_dataclass(hint):
            yield from (f"{name}.{inner}" for inner in _keys(hint, ()))
