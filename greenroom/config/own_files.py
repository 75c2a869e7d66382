"""The user's own modules and models, which other nodes and later commands may lack."""

import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from greenroom.process import LOGGERS
from robots.paths import kept_root


def own_modules(values: Mapping[str, Any]) -> set[Path]:
    """Top-level modules and packages that no installer put there: imported so far, or a target."""
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    found = set()
    specs = {name: getattr(module, "__spec__", None) for name, module in list(sys.modules.items())}
    # The driver imports no target that only needs torch.
    targets = {_module_of(text) for key, text in _texts(values) if key == "_target_"}
    specs |= {name: find_spec(name) for name in targets - specs.keys() if name}
    for name, spec in specs.items():
        if "." in name or name in (*LOGGERS, "launch", "__main__", "__mp_main__") or not spec:
            continue
        places = spec.submodule_search_locations or [spec.origin] * spec.has_location
        found |= {p for p in map(Path, places) if not any(map(p.is_relative_to, installed))}
    return {path for path in found if path.is_dir() or path.suffix == ".py"}


def kept_folders(values: Mapping[str, Any]) -> Iterator[Path]:
    """The run's own copies of the files that its robots are made from."""
    for section in (values.get("robot"), values.get("eval", {}).get("robot")):
        for value in (section or {}).values():
            if isinstance(value, str) and (root := kept_root(Path(value))):
                yield root


def named_modules(values: Mapping[str, Any]) -> set[str]:
    """What comes first in each text of the form `module.name` or `module:name`."""
    return {name for _, text in _texts(values) if (name := _module_of(text))}


def _module_of(text: str) -> str | None:
    match = re.match(r"(\w+)[.:]\w", text)
    return match[1] if match else None


def _texts(value: Any, key: Any = None) -> Iterator[tuple[Any, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping | list | tuple):
        for name, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _texts(inner, name)
