"""Overrides as people type them, made fit for Hydra's grammar."""

import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf

from greenroom.config.validation import validated
from robots.errors import InputError

_PLAIN = re.compile(r"[A-Za-z0-9_\-+./:@,*?|%$ ]*")
_LEFT_TO_HYDRA = re.compile(r"""['"{]|(choice|range|glob|sort|shuffle|int|float|str|bool)\(""")


def parse_override(word: str) -> tuple[str, Any]:
    """The key and the value of `key=value`."""
    override = _parse(word)
    if override.is_sweep_override():
        raise InputError(f"'{word}' holds a comma. Write a list as [a,b], or add --multirun.")
    return override.get_key_element().lstrip("+"), override.value()


def sweep_values(word: str) -> list[str]:
    """`seed=1,2` or `seed=range(1,3)` as `seed=1` and `seed=2`."""
    if word.startswith("~") or not (override := _parse(word)).is_discrete_sweep():
        return [word]
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def _parse(word: str) -> Override:
    if "=" not in word:
        raise InputError(f"'{word}' is not of the form key=value. See --help.")
    try:
        return OverridesParser.create().parse_override(quote_value(word))
    except HydraException as error:
        raise InputError(f"'{word}' cannot be read: {error}") from error


def quote_value(override: str) -> str:
    """Quote what Hydra would refuse: the shell has already taken a path's quotes off."""
    key, equals, value = override.partition("=")
    if not equals or _LEFT_TO_HYDRA.match(value) or "${" in value:
        return override
    if not (value.startswith("[") and value.endswith("]")):
        return f"{key}={_quote(value)}"
    if set(value[1:-1]) & set("[{'\""):
        return override
    return f"{key}=[{','.join(_quote(item.strip()) for item in value[1:-1].split(','))}]"


def _quote(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    # Hydra reads backslashes as escapes only where they lead up to a quote.
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text)
    return f"'{escaped}'"


def parse_arguments[T](settings: type[T], arguments: Sequence[str]) -> T:
    """Fill a dataclass, nested ones included, from words in Hydra's override grammar."""
    values = OmegaConf.create()
    for argument in arguments:
        OmegaConf.update(values, *parse_override(argument))
    return validated(settings, OmegaConf.to_container(values))
