"""Gymnasium spaces of every kind that has a size, as Hypothesis strategies."""

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

KEYS = ["state", "agent_pos", "obs", "pixels", "images", "front", "a", "a.b", "b", "state_2"]
SHAPES = st.lists(st.integers(1, 3), max_size=3).map(tuple)
ENDS = [-np.inf, -3.4e38, -1e7, -0.3, 0.0, 0.1, 1 / 3, 5.0, 2e6, 3e6, 3.4e38, np.inf]


@st.composite
def float_boxes(draw):
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    low = draw(st.sampled_from(ENDS[:-2]))
    high = draw(st.sampled_from([end for end in ENDS[2:] if end >= low]))
    return spaces.Box(dtype(low), dtype(high), draw(SHAPES), dtype)


@st.composite
def whole_boxes(draw):
    dtype = draw(st.sampled_from([np.int8, np.uint8, np.int32, np.int64]))
    limits = np.iinfo(dtype)
    low = draw(st.sampled_from([limits.min, 0, 2]))
    return spaces.Box(low, draw(st.sampled_from([2, 9, limits.max])), draw(SHAPES), dtype)


@st.composite
def pictures(draw):
    shape = draw(st.sampled_from([(16, 18), (16, 18, 3), (3, 16, 18), (2, 16, 18, 3), (4, 40)]))
    low, high, dtype = draw(st.sampled_from([(0, 255, "u1"), (0, 1, "u1"), (0, 1, "f4")]))
    return spaces.Box(low, high, shape, np.dtype(dtype))


STARTS = st.integers(-2, 2)
ARRAYS = st.one_of(
    float_boxes(),
    whole_boxes(),
    st.builds(spaces.Discrete, st.integers(1, 4), start=STARTS),
    STARTS.map(lambda start: spaces.MultiDiscrete([[2, 3]], start=[[start, 0]])),
    st.sampled_from([1, 3, (2, 2)]).map(spaces.MultiBinary),
)


def nested(arrays):
    def holders(inner):
        named = st.dictionaries(st.sampled_from(KEYS), inner, min_size=1, max_size=4)
        listed = st.lists(inner, min_size=1, max_size=3)
        return named.map(lambda d: spaces.Dict(list(d.items()))) | listed.map(spaces.Tuple)

    return st.recursive(arrays, holders, max_leaves=5)


ACTION_SPACES = nested(ARRAYS)
OBSERVATION_SPACES = nested(ARRAYS | pictures())


def member(space, rng):
    """As `space.sample()`, which overflows on the widest boxes."""
    if isinstance(space, spaces.Dict):
        return {key: member(inner, rng) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(member(inner, rng) for inner in space)
    if isinstance(space, spaces.Box):
        ends = np.where(rng.random(space.shape) < 0.5, space.low, space.high)
        return np.array(np.clip(ends.astype(float), -1e7, 1e7).astype(space.dtype))
    space.seed(int(rng.integers(1000)))
    return space.sample()


def arrays_in(space, value):
    """Each innermost space, with its part of `value`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in space.keys() if isinstance(space, spaces.Dict) else range(len(space)):
            yield from arrays_in(space[key], value[key])
    else:
        yield space, value
