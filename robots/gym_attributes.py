"""Sets a number of a Gymnasium environment or of one of its wrappers, by its dotted name."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import gymnasium
import numpy as np

from robots.errors import InputError, suggest


def set_attribute(environment: gymnasium.Env, name: str, value: float) -> None:
    """In the outermost layer that has it. A name may go on into attributes, keys and indices."""
    parts, layers = name.split("."), list(_layers(environment))
    owner: Any = next((layer for layer in layers if hasattr(layer, parts[0])), None)
    if owner is None:
        known = {key for layer in layers for key, v in vars(layer).items() if _is_number(v)}
        raise InputError(f"The task and its wrappers have no {name}. {suggest(parts[0], known)}")
    try:
        for part in parts[:-1]:
            owner = _get(owner, part)
        if not _is_number(current := _get(owner, parts[-1])):
            raise InputError(f"The task's {name} is a {type(current).__name__}, not a number.")
        whole = isinstance(current, int | np.integer) and value.is_integer()
        _set(owner, parts[-1], int(value) if whole else value)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"The task's {name} cannot be set: {error!r}.") from error


def _layers(environment: gymnasium.Env) -> Iterator[gymnasium.Env]:
    yield environment
    if isinstance(environment, gymnasium.Wrapper):
        yield from _layers(environment.env)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _get(owner: Any, part: str) -> Any:
    if isinstance(owner, Mapping):
        return owner[part]
    return owner[int(part)] if part.isdigit() else getattr(owner, part)


def _set(owner: Any, part: str, value: float) -> None:
    if isinstance(owner, np.ndarray) and owner.dtype.kind != "f" and isinstance(value, float):
        raise ValueError(f"an array of {owner.dtype} cannot hold {value}")
    if isinstance(owner, Mapping) or part.isdigit():
        owner[part if isinstance(owner, Mapping) else int(part)] = value
    else:
        setattr(owner, part, value)
