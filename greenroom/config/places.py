"""The file and line that set a key, for an error about that key."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from greenroom.config.compose import composed_files, is_group
from greenroom.config.overrides import key_of
from greenroom.config.staging import BUILT_IN
from greenroom.config.yaml_file import read_yaml
from robots.errors import InputError

# A dotted name, or a plain one where it stands as a setting.
_KEY = re.compile(
    r"(?<![\w./-])\w+(?:\.\w+)+|(?<![\w./-])\w+(?==)|(?<=no setting )\w+|^\w+(?=[: ])"
)


@contextmanager
def placing_errors(
    overrides: Sequence[str], config_dirs: Sequence[Path] = (), primary: str = "config"
) -> Iterator[None]:
    """Adds to each line of an InputError the place of the first key that it names."""
    try:
        yield
    except InputError as error:
        with suppress(InputError):  # composing may be what failed
            places = _places(overrides, config_dirs, primary)
            error.args = ("\n".join(_placed(line, places) for line in str(error).split("\n")),)
        raise


def _places(overrides: Sequence[str], config_dirs: Sequence[Path], primary: str) -> dict[str, str]:
    places = {}
    for path, section in composed_files(overrides, config_dirs, primary):
        if not path.is_relative_to(BUILT_IN) or path.parent.name == "exp":
            name = f"+exp={path.stem}" if path.is_relative_to(BUILT_IN) else path
            for key, line in read_yaml(path).lines.items():
                whole = re.sub(r"^for_learner\.\w+\.", "", f"{section}.{key}".lstrip("."))
                places[whole] = f"{name}, line {line}"
    typed = [key_of(word) for word in overrides]
    replaced = tuple(f"{key}." for key in typed if not is_group(key))
    return {key: place for key, place in places.items() if not f"{key}.".startswith(replaced)}


def _placed(line: str, places: Mapping[str, str]) -> str:
    stage = re.match(r"(stages\.[\w-]+: )*", line)
    prefix = stage[0].replace(": ", ".") if stage else ""
    for found in _KEY.findall(line[len(prefix) + prefix.count("stages.") :].split(". ")[0]):
        key = prefix + re.sub(r"(\.\d+)+$", "", found)
        if key in places:
            return f"{line} ({key} is set in {places[key]}.)"
    return line
