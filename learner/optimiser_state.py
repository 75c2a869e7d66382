"""Saves the `torch.optim` optimisers and schedulers that an algorithm holds, as plain arrays.

They are not modules, so `state_dict` misses them, and `torch.save` would write a pickle.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from policies.policy import to_array
from robots.errors import InputError
from robots.spec import Arrays

PREFIX = "torch.optim/"  # of every key
_LAYOUT = PREFIX + "layout"  # JSON: the state, with a key in place of each array
_CONTAINERS = {kind.__name__: kind for kind in (Counter, dict, list, tuple)}


def optimisers_in(module: nn.Module) -> dict[str, Optimizer | LRScheduler]:
    """By path: attributes of it or of a module inside it, alone or in lists and dicts."""
    found: dict[int, tuple[str, Optimizer | LRScheduler]] = {}
    for prefix, inner in module.named_modules():
        for name, value in vars(inner).items():
            for path, thing in _search(f"{prefix}.{name}".lstrip("."), value):
                found.setdefault(id(thing), (path, thing))
    return dict(found.values())


def save_optimisers(module: nn.Module) -> Arrays:
    arrays: Arrays = {}
    held = optimisers_in(module)
    if layout := {path: _encode(held[path].state_dict(), path, arrays) for path in held}:
        arrays[_LAYOUT] = np.frombuffer(json.dumps(layout).encode(), np.uint8)
    return arrays


def restore_optimisers(module: nn.Module, arrays: Arrays, with_rates: bool = True) -> None:
    """Without the rates, schedulers and each optimiser's settings stay as they were built."""
    if _LAYOUT not in arrays:
        return
    held = optimisers_in(module)
    for path, state in json.loads(arrays[_LAYOUT].tobytes()).items():
        if path not in held:
            raise InputError(
                f"The checkpoint has the state of {path}, which a new {type(module).__name__} "
                "lacks. Build optimisers and schedulers in __init__."
            )
        thing, values = held[path], _decode(state, arrays)
        if with_rates:
            thing.load_state_dict(values)
        elif isinstance(thing, Optimizer):
            thing.load_state_dict(thing.state_dict() | {"state": values["state"]})


def _search(path: str, value: Any) -> Iterator[tuple[str, Optimizer | LRScheduler]]:
    if isinstance(value, Optimizer):
        yield path, value
    elif isinstance(value, LRScheduler):
        yield path, value
        yield f"{path}.optimizer", value.optimizer
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _search(f"{path}.{key}", item)


def _encode(value: Any, path: str, arrays: Arrays) -> Any:
    if isinstance(value, Tensor | np.ndarray | np.generic):
        key, is_tensor = f"{PREFIX}{len(arrays)}", isinstance(value, Tensor)
        arrays[key] = np.array(to_array(value) if isinstance(value, Tensor) else value)
        return {"tensor" if is_tensor else "array": key}
    if value is None or isinstance(value, str | int | float):
        return value
    for name, kind in _CONTAINERS.items():
        if isinstance(value, kind):
            items = value.items() if isinstance(value, dict) else value
            return {name: [_encode(item, path, arrays) for item in items]}
    raise InputError(
        f"The state of {path} holds a {type(value).__name__}, which a checkpoint cannot. Its "
        "state_dict() must give tensors, arrays, numbers and text, in dicts, lists and tuples."
    )


def _decode(value: Any, arrays: Arrays) -> Any:
    if not isinstance(value, dict):
        return value
    ((name, contents),) = value.items()
    if name == "tensor":
        return torch.tensor(arrays[contents])
    if name == "array":
        return arrays[contents].copy()[()]
    items = [_decode(item, arrays) for item in contents]
    kind = _CONTAINERS[name]
    return kind(dict(items) if issubclass(kind, dict) else items)
