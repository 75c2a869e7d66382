"""How a Gymnasium observation space is laid out as the wire's named images and states."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space as batched
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from greenroom_link.errors import LinkError
from greenroom_link.frames import can_fit, describe_fit, fit_frames
from greenroom_link.messages import Arrays, Field

# The names under which an environment's main state vector may travel.
STATE_NAMES = ("obs", "state", "agent_pos")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Leaf:
    path: tuple[str, ...]  # through nested Dict spaces
    space: spaces.Space
    field: Field

    def to_wire(self, batch: Any) -> np.ndarray:
        for key in self.path:
            batch = batch[key]
        if not isinstance(self.space, spaces.Box):  # choices become one-hot
            rows = iterate(batched(self.space), batch)
            batch = [spaces.flatten(self.space, row) for row in rows]
        elif _is_channels_first(self.space):
            batch = np.moveaxis(batch, 1, -1)
        return np.asarray(batch, self.field.dtype).reshape(len(batch), *self.field.shape)

    def from_wire(self, array: np.ndarray) -> Any:
        if not isinstance(self.space, spaces.Box):
            rows = [spaces.unflatten(self.space, row) for row in array]
            return concatenate(self.space, rows, create_empty_array(self.space, len(rows)))
        if _is_channels_first(self.space):
            array = np.moveaxis(array, -1, 1)
        return array.astype(self.space.dtype, order="C").reshape(len(array), *self.space.shape)


class Layout:
    """Converts batches of observations to the wire's arrays, and back without loss."""

    def __init__(self, space: spaces.Space) -> None:
        leaves = list(_leaves(space, ()))
        names = [(leaf.field.group, leaf.field.names[0]) for leaf in leaves]
        self._leaves = {".".join(leaf.path): leaf for leaf in leaves}
        if min(len(self._leaves), len(set(names))) < len(leaves):
            keys = [leaf.path for leaf in leaves]
            raise LinkError(f"Two of the observations {keys} would travel as one. Rename either.")
        self.fields = {key: leaf.field for key, leaf in self._leaves.items()}
        self._sizes: dict[str, tuple[int, ...]] = {}  # of the frames that are sent smaller

    def fit_images(self, wanted: Iterable[Mapping[str, Any]]) -> None:
        """From now on, bring larger frames down to the sizes of a server's fields."""
        shapes = {
            n: tuple(w["shape"]) for w in wanted if w["group"] == "images" for n in w["names"]
        }
        self._sizes = {}
        for key, field in self.fields.items():
            shape = shapes.get(field.names[0], field.shape)
            if field.group == "images" and shape != field.shape and can_fit(field.shape, shape):
                self._sizes[key] = shape
                log.warning("%s: %s.", field.names[0], describe_fit(field.shape, shape))

    def to_arrays(self, batch: Any) -> Arrays:
        arrays = {key: leaf.to_wire(batch) for key, leaf in self._leaves.items()}
        for key, size in self._sizes.items():
            arrays[key] = fit_frames(arrays[key], size)
        return arrays

    def from_arrays(self, arrays: Arrays) -> Any:
        """A batch that shares no memory with `arrays`."""
        root: dict[str, Any] = {}
        for key, leaf in self._leaves.items():
            holder, (*parents, last) = root, ("", *leaf.path)
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[last] = leaf.from_wire(arrays[key])
        return root[""]

    def observation(self, arrays: Arrays, text: list[str]) -> dict[str, Any]:
        """The map that a message carries."""
        message: dict[str, Any] = {"images": {}, "states": {}, "text": text}
        for key, field in self.fields.items():
            message[field.group][field.names[0]] = arrays[key]
        return message


def _leaves(space: spaces.Space, path: tuple[str, ...]) -> Iterator[_Leaf]:
    if isinstance(space, Mapping):
        for key, inner in space.items():
            yield from _leaves(inner, (*path, key))
    elif isinstance(space, spaces.Box) and _is_image(space):
        is_nested = len(path) > 1 and path[0] in ("pixels", "images")
        shape = (*space.shape[1:], space.shape[0]) if _is_channels_first(space) else space.shape
        name = ".".join(path[is_nested:]) or "pixels"
        yield _Leaf(path, space, Field("images", (name,), (*shape, 1)[:3], "uint8"))
    elif space.is_np_flattenable and not isinstance(space, spaces.Text):
        is_wide = isinstance(space, spaces.Box) and not np.can_cast(space.low.dtype, np.float32)
        names = (".".join(path),) if path else STATE_NAMES
        size = (int(spaces.flatdim(space)),)
        yield _Leaf(path, space, Field("states", names, size, "float64" if is_wide else "float32"))
    else:
        raise LinkError(f"The observation {'.'.join(path)} is {space}, which has no fixed size.")


def _is_image(space: spaces.Box) -> bool:
    return space.dtype == np.uint8 and len(space.shape) in (2, 3)


def _is_channels_first(space: spaces.Box) -> bool:
    return len(space.shape) == 3 and _is_image(space) and space.shape[0] < space.shape[2]
