"""Where a spec's features are in a client's observation."""

import numpy as np

from greenroom_link.errors import ProtocolError
from greenroom_link.layout import STATE_NAMES, Layout
from greenroom_link.messages import Field
from robots.errors import InputError
from robots.spaces.observations import ObservationMap
from robots.spaces.space_map import SpaceMap
from robots.spec import IMAGE_PREFIX, STATE, Arrays, Feature, RobotSpec


class WireLayout:
    """Most observations travel as their features. Others are read as a local task's would be."""

    def __init__(self, spec: RobotSpec) -> None:
        self._spec, self._map, self._layout = spec, SpaceMap.of(spec), None
        self.fields = {key: _field(key, feature) for key, feature in spec.observations.items()}
        if self._map and not _travels_as_it_is(own := self._map.observations):
            self._layout = Layout(own.space)
            self._others = [key for key in self.fields if key not in own.features]
            self.fields = {key: self.fields[key] for key in self._others} | self._layout.fields
        self.converts = self._layout is not None

    def features(self, arrays: Arrays) -> Arrays:
        """If it `converts`. `arrays` are by the keys of `fields`, with one row or more."""
        assert self._map and self._layout
        own = self._map.observations
        try:
            read, _ = own.read_given(self._layout.from_arrays(arrays), own.features)
        except (InputError, ValueError) as error:
            raise ProtocolError(f"the observation is not in the task's space: {error}") from error
        return read | {key: arrays[key] for key in self._others}

    def executed(self, actions: np.ndarray) -> np.ndarray:
        """`[..., action]` as a client's task will get them."""
        if not self._map or self._spec.action.choices or self._map.actions.space.dtype == "f4":
            return actions
        rows = actions.reshape(-1, actions.shape[-1])
        return self._map.actions.send(rows)[1].reshape(actions.shape)


def _travels_as_it_is(own: ObservationMap) -> bool:
    """The wire lays an observation out as the first version of the mapping did."""
    return own.leaves == ObservationMap(own.space, version=1).leaves


def _field(key: str, feature: Feature) -> Field:
    name = key.removeprefix(IMAGE_PREFIX if feature.is_image else "observation.")
    group, names = "images" if feature.is_image else "states", (name,)
    return Field(group, STATE_NAMES if key == STATE else names, feature.shape, feature.dtype)
