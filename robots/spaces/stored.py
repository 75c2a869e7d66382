"""Gymnasium spaces as JSON, so that a policy or a dataset can keep those of its task."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from robots.errors import InputError


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    match space:
        case spaces.Box():
            low, high = _bound(space.low), _bound(space.high)
            fields = {"shape": list(space.shape), "low": low, "high": high}
            return {"kind": "Box", "dtype": space.low.dtype.name, **fields}
        case spaces.Discrete():
            return {"kind": "Discrete", **_choices(space, space.n, space.start)}
        case spaces.MultiDiscrete():
            return {"kind": "MultiDiscrete", **_choices(space, space.nvec, space.start)}
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": np.array(space.n).tolist()}
        case spaces.Dict():  # as pairs, since their order is that of a flattened vector
            return {"kind": "Dict", "spaces": [[k, space_to_json(s)] for k, s in space.items()]}
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {"kind": kind, "spaces": [space_to_json(inner) for inner in space.spaces]}
    raise InputError(f"The task's space {space} is not one of Gymnasium's with a fixed size.")


def space_from_json(stored: Mapping[str, Any]) -> spaces.Space:
    match stored["kind"]:
        case "Box":
            dtype, shape = np.dtype(stored["dtype"]), tuple(stored["shape"])
            low, high = (np.resize(np.array(stored[end], dtype), shape) for end in ("low", "high"))
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete":
            return spaces.Discrete(stored["n"], start=stored["start"], dtype=stored["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(stored["n"], stored["dtype"], start=stored["start"])
        case "MultiBinary":
            return spaces.MultiBinary(stored["n"])
        case "Dict":
            return spaces.Dict([(key, space_from_json(inner)) for key, inner in stored["spaces"]])
        case "Tuple" | "OneOf" as kind:
            return getattr(spaces, kind)([space_from_json(inner) for inner in stored["spaces"]])
    raise InputError(f"A stored space is of the kind {stored['kind']}, which is not known.")


def _bound(values: np.ndarray) -> list[Any]:
    """One value where all are alike, as a picture's are. JSON has no infinity, so that is text."""
    flat = values.ravel()
    kept = flat[:1] if (flat == flat[:1]).all() else flat
    return [str(value) if abs(value) == np.inf else value for value in kept.tolist()]


def _choices(space: spaces.Space, counts: Any, start: Any) -> dict[str, Any]:
    return {"n": counts.tolist(), "start": start.tolist(), "dtype": np.dtype(space.dtype).name}
