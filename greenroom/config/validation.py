"""Plain values checked against a dataclass, with errors that name the key to change."""

import dataclasses
import typing
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from robots.errors import InputError, suggest


def validated[T](kind: type[T], values: Any, prefix: str = "", siblings: Sequence[str] = ()) -> T:
    """`values` as an instance of `kind`. `prefix` is their place in the config, like `eval.`."""
    # Wrapped in a list because pydantic lets only a container pass its config to a dataclass.
    rules = ConfigDict(extra="forbid", coerce_numbers_to_str=True, arbitrary_types_allowed=True)
    adapter = TypeAdapter(list[kind], config=rules)  # type: ignore[valid-type]
    try:
        return adapter.validate_python([values])[0]
    except ValidationError as error:
        problems = {_explain(kind, prefix, siblings, problem): None for problem in error.errors()}
        raise InputError("\n".join(problems)) from None


def _explain(kind: type, prefix: str, siblings: Sequence[str], problem: Any) -> str:
    path = [str(part) for part in problem["loc"][1:]]
    key = prefix + ".".join(path)
    match problem["type"]:
        case "unexpected_keyword_argument":
            section = key.removesuffix(path[-1])
            known = [section + name for name in (*_keys(kind, path[:-1]), *siblings)]
            return f"There is no setting {key}. {suggest(key, known)}"
        case "missing":
            return f"{key} must be given."
        case "value_error":
            return str(problem["ctx"]["error"])
    return f"{key}={problem['input']}: {problem['msg'].replace('Input should', 'it should')}."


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
