"""Overrides as people type them, made fit for Hydra's grammar."""

import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, islice
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from greenroom.config.schema import MOST_RUNS
from greenroom.config.yaml_file import MOST_LEVELS
from robots.errors import InputError
from robots.settings.spelling import Spelled, marked, spelled, unmarked
from robots.settings.validation import validated

_PLAIN = re.compile(r"[A-Za-z0-9_\-+./:@,*?|%$ ]*")
_LEFT_TO_HYDRA = re.compile(
    r"""['"{]|(choice|range|interval|tag|glob|sort|shuffle|int|float|str|bool)\("""
)
# In a list or a mapping: what is to be passed over, or else an unquoted value.
_TOKEN = re.compile(
    r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\$\{[^}]*\}|(?<=[{,])\s*[\w.-]+\s*:(?=[^\[\]]*?[\[{}])"""
    r"""|(?P<value>[^\s,\[\]{}'"$][^,\[\]{}]*?)(?=\s*[,\]}])"""
)


class Interval(NamedTuple):
    low: float  # both are ints where whole numbers are wanted
    high: float
    log: bool


def key_of(word: str) -> str:
    return word.lstrip("+").partition("=")[0]


def text_word(key: str, text: object) -> str:
    """`key=text`, with nothing in the text taken as Hydra's grammar."""
    escaped = re.sub(r"(\\*)\$\{", lambda m: m[1] * 2 + "\\${", str(text))
    return f"{key}={_quote(escaped, always=True)}"


def parse_override(word: str) -> tuple[str, Any]:
    """The key and the value of `key=value`."""
    override = _parse(word, for_hydra(word))
    if override.is_sweep_override():
        raise InputError(f"'{word}' holds a comma. Write a list as [a,b], or add --multirun.")
    return override.get_key_element().lstrip("+"), unmarked(override.value())


def with_overrides(values: Mapping[str, Any], words: Iterable[str]) -> dict[str, Any]:
    """A copy with each `key=value` applied. A mapping is merged into the one that is there."""
    result = copy.deepcopy(dict(values))
    for word in words:
        key, value = parse_override(word)
        try:
            result = _with_value(result, key.split("."), value)
        except (IndexError, ValueError) as error:
            raise InputError(f"'{word}' names no entry of that list.") from error
    return result


def sweep_values(word: str) -> list[str]:
    """`seed=1,2` or `seed=range(1,3)` as `seed=1` and `seed=2`."""
    if (
        word.startswith("~")
        or not (override := _parse(word, quote_value(word))).is_discrete_sweep()
    ):
        return [word]
    key, _, text = word.partition("=")
    if _PLAIN.fullmatch(text):  # each as it was typed
        return [f"{key}={value.strip()}" for value in text.split(",")]
    values = islice(override.sweep_string_iterator(), MOST_RUNS + 1)
    return [f"{override.get_key_element()}={value}" for value in values]


def sweep_interval(word: str) -> Interval | None:
    """Of `interval(a,b)`, which may stand inside `int(...)` and `tag(log,...)`."""
    if (
        word.startswith("~")
        or not (override := _parse(word, quote_value(word))).is_interval_sweep()
    ):
        return None
    given: Any = override.value()
    interval = Interval(given.start, given.end, "log" in given.tags)
    if interval.low >= interval.high or (interval.log and interval.low <= 0):
        raise InputError(f"'{word}' must go upwards, and from above 0 if it is tagged log.")
    return interval


def for_hydra(word: str) -> str:
    """With the spelling of each value kept, where Hydra's reading of it would lose that."""
    key, equals, value = word.partition("=")
    if value.startswith("{") or (value.startswith("[") and value.endswith("]")):
        inner = quote_value(word).partition("=")[2]
        return f"{key}=" + _TOKEN.sub(lambda m: _kept(m[0]) if m["value"] else m[0], inner)
    if not equals or _LEFT_TO_HYDRA.match(value) or "${" in value:
        return word
    if "," in value and not value.startswith("["):
        return f"{key}={_quote(marked(Spelled(value)))}"
    return f"{key}={_kept(_quote(value))}"


def _kept(text: str) -> str:
    value = spelled(text)
    # Only YAML reads yes, off, 010 or 0x10 as other than text where no type is declared.
    is_text = re.fullmatch(r"yes|no|on|off|[-+]?0[\dxb]\w*", text, re.IGNORECASE)
    return _quote(marked(value)) if isinstance(value, Spelled) and not is_text else text


def _parse(word: str, quoted: str) -> Override:
    if "=" not in word:
        raise InputError(f"'{word}' is not of the form key=value. See --help.")
    steps = (1 if sign in "[{(" else -1 for sign in re.findall(r"[][{}()]", word))
    if max(accumulate(steps, initial=word.partition("=")[0].count("."))) > MOST_LEVELS:
        raise InputError(f"'{word:.60}...' nests more than {MOST_LEVELS} levels deep.")
    try:
        return OverridesParser.create().parse_override(quoted)
    except HydraException as error:
        raise InputError(unmarked(f"'{word}' cannot be read: {error}")) from error


def overlaid(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: overlaid(base.get(key), value) for key, value in changes.items()}


def _with_value(holder: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return overlaid(holder, value)
    if isinstance(holder, list):
        holder[int(path[0])] = _with_value(holder[int(path[0])], path[1:], value)
        return holder
    holder = holder if isinstance(holder, dict) else {}
    return holder | {path[0]: _with_value(holder.get(path[0]), path[1:], value)}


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


def _quote(text: str, always: bool = False) -> str:
    if _PLAIN.fullmatch(text) and not always:
        return text
    # Hydra reads backslashes as escapes only where they lead up to a quote.
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), text)
    return f"'{escaped}'"


def parse_arguments[T](settings: type[T], arguments: Sequence[str], **given: Any) -> T:
    """Fill a dataclass, nested ones included, from words in Hydra's override grammar."""
    return validated(settings, with_overrides(given, arguments))
