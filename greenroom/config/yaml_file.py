"""A user's YAML file, read as its author meant it, with the line of every key."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from robots.errors import InputError
from robots.settings.spelling import spelled

MOST_BYTES, MOST_LEVELS, MOST_VALUES = 4 * 2**20, 32, 200_000
# What web pages and word processors put for a space, unless it is inside a name.
_ODD_SPACE = re.compile(r"(?<!\w)[\xa0\u2007\u202f]|[\xa0\u2007\u202f](?!\w)")
_STANDARD = "tag:yaml.org,2002:"
_BY_SPELLING = tuple(_STANDARD + name for name in ("str", "int", "float", "bool", "timestamp"))


@dataclass(frozen=True)
class YamlFile:
    values: dict[Any, Any]
    package: str | None  # from Hydra's `# @package` line
    lines: dict[str, int]  # by dotted key
    blank: frozenset[str]  # keys with nothing after their colon


def read_yaml(path: Path) -> YamlFile:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} is over {MOST_BYTES // 2**20} MiB, the limit for a config.")
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    # A stray byte in a comment does no harm. One in a value is refused below.
    text = raw.decode(json.detect_encoding(raw), "replace")
    text = _ODD_SPACE.sub(" ", text).replace("\u200b", "")
    reader = _Reader(path)
    try:
        values = reader.read(text)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if mark and text[mark.index : mark.index + 1] == "\t":
            cause = "it has a tab, where YAML takes only spaces"
        line = mark.line + 1 if mark else 1
        raise InputError(f"{path} is not valid YAML, at line {line}: {cause}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} should hold settings, as `name: value` lines.")
    header = re.search(r"^#\s*@package +(\S+)", text, re.MULTILINE)
    return YamlFile(values, header and header[1], reader.lines, frozenset(reader.blank))


class _Reader:
    def __init__(self, path: Path) -> None:
        self.lines: dict[str, int] = {}
        self.blank: set[str] = set()
        self._path, self._count = path, 0
        self._constructor = yaml.constructor.SafeConstructor()

    def read(self, text: str) -> Any:
        level = 0
        for event in yaml.parse(text, yaml.CSafeLoader):  # as events, since composing recurses
            level += isinstance(event, yaml.CollectionStartEvent)
            level -= isinstance(event, yaml.CollectionEndEvent)
            self._require_shallow(level, event.start_mark)
        root = yaml.compose(text, yaml.CSafeLoader)
        return {} if root is None else self._value(root, "", 0)

    def error(self, mark: Any, what: str) -> InputError:
        return InputError(f"{self._path}, line {mark.line + 1 if mark else 1}: {what}")

    def _value(self, node: yaml.Node, key: str, level: int) -> Any:
        self._count += 1
        self._require_shallow(level, node.start_mark)
        if self._count > MOST_VALUES:
            raise self.error(
                node.start_mark, f"with its aliases it has over {MOST_VALUES:,} values."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, level + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(v, f"{key}.{n}", level + 1) for n, v in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        if "\ufffd" in node.value:
            raise self.error(node.start_mark, "it is not UTF-8 text. Save the file as UTF-8.")
        if not (node.value or node.style):
            self.blank.add(key)
        is_tagged = node.end_mark.index - node.start_mark.index > len(node.value)  # or anchored
        if not node.style and node.tag in _BY_SPELLING[is_tagged:]:
            return spelled(node.value)
        return self._constructor.construct_object(node)

    def _mapping(self, node: yaml.MappingNode, key: str, level: int) -> dict[Any, Any]:
        own: dict[Any, Any] = {}
        inherited: dict[Any, Any] = {}
        for name_node, value_node in node.value:
            mark = name_node.start_mark
            if name_node.tag == _STANDARD + "merge":
                merged = self._value(value_node, key, level)
                for part in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(part, dict):
                        raise self.error(mark, "<< takes settings, as an alias names them.")
                    inherited = part | inherited
                continue
            if not isinstance(name_node, yaml.ScalarNode):
                raise self.error(mark, "a key should be a name. Is a space or a bracket astray?")
            name = self._value(name_node, key, level)
            name = name if type(name) is int else name_node.value
            dotted = f"{key}.{name}".lstrip(".")
            if name in own:
                first = self.lines[dotted]
                raise self.error(mark, f"{dotted} is there twice. Join it to that on line {first}.")
            self.lines[dotted] = mark.line + 1
            own[name] = self._value(value_node, dotted, level)
        return inherited | own

    def _require_shallow(self, level: int, mark: Any) -> None:
        if level > MOST_LEVELS:
            raise self.error(
                mark, f"it nests more than {MOST_LEVELS} levels deep, or an alias holds itself."
            )
