"""The settings that a function or a constructor takes, read from its signature."""

import inspect
import pkgutil
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields, make_dataclass
from typing import Any

from robots.errors import InputError, hidden_hint, suggest
from robots.settings.validation import validated


def schema_of(target: Callable[..., Any], positional: int) -> tuple[type, bool]:
    """A dataclass of the settings after `positional` arguments, and whether it takes any other."""
    parameters = list(inspect.signature(target).parameters.values())[positional:]
    try:
        annotated = target.__init__ if inspect.isclass(target) else target
        hints = typing.get_type_hints(annotated, include_extras=True)
    except NameError:  # an annotation that only a type checker can resolve
        hints = {}
    columns: list[Any] = []
    for parameter in parameters:
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            column = [parameter.name, hints.get(parameter.name, Any)]
            if parameter.default is not parameter.empty:
                column.append(field(default_factory=lambda p=parameter: p.default))  # type: ignore[misc]
            columns.append(tuple(column))
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return make_dataclass("Settings", columns, kw_only=True), takes_any


def arguments_of(
    key: str,
    function: Callable[..., Any],
    given: Mapping[str, Any],
    siblings: Sequence[str] = (),
    positional: int = 1,
) -> dict[str, Any]:
    """`given` as the function declares them, and its defaults. `siblings` are the entry's own."""
    schema, takes_any = schema_of(function, positional)
    names = {item.name for item in fields(schema)}
    known = {name: value for name, value in given.items() if name in names or not takes_any}
    return {**given, **vars(validated(schema, known, f"{key}.", siblings))}


def find_term(name: str, built_in: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    if name in built_in:
        return built_in[name]
    if "." not in name and ":" not in name:
        raise InputError(f"no such term. {suggest(name, built_in)} Your own is module.function.")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"it cannot be imported: {error}{hidden_hint(name)}") from error
    if not inspect.isfunction(found):
        raise InputError(f"a function is wanted, and this is a {type(found).__name__}.")
    return found
