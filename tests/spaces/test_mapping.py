"""The mapping between spaces and features, over generated spaces."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from robots.errors import InputError
from robots.spaces.actions import ActionSpaceMap
from robots.spaces.observations import ObservationMap
from robots.spaces.space_map import SpaceMap
from robots.spec import STATE, RobotSpec
from tests.spaces.generated import ACTION_SPACES, OBSERVATION_SPACES, arrays_in, member

SEEDED = settings(max_examples=150, derandomize=True, deadline=None)
UNIT = spaces.Box(-1, 1, (1,))


@SEEDED
@given(OBSERVATION_SPACES, st.integers(0, 99))
def test_no_observed_value_is_dropped(space, seed):
    rng, mapping = np.random.default_rng(seed), ObservationMap(space)
    observations = [member(space, rng) for _ in range(2)]
    batch = mapping.read(observations)
    for name, feature in mapping.features.items():
        assert (batch[name].shape, batch[name].dtype) == ((2, *feature.shape), feature.dtype)
    # Each element in which the two differ shows in the features: a choice in two, being one-hot.
    parts = zip(*(arrays_in(space, observation) for observation in observations), strict=True)
    differing = sum(
        np.count_nonzero(one != other)
        * (2 if isinstance(inner, spaces.Discrete | spaces.MultiDiscrete) else 1)
        for (inner, one), (_, other) in parts
    )
    assert sum(np.count_nonzero(rows[0] != rows[1]) for rows in batch.values()) == differing


@SEEDED
@given(ACTION_SPACES, st.integers(0, 99))
def test_an_action_is_sent_inside_the_space_and_stored_as_sent(space, seed):
    rng, mapping = np.random.default_rng(seed), ActionSpaceMap(space)
    shape = (4, *mapping.feature.shape)
    sizes = [1, 3] if mapping.feature.choices else [0.5, 3, 1e7, 1e30]
    wanted = (rng.normal(size=shape) * rng.choice(sizes, shape)).astype(mapping.feature.dtype)
    sent, executed = mapping.send(wanted)
    assert (executed.shape, executed.dtype) == (shape, mapping.feature.dtype)
    for action, stored in zip(sent, executed, strict=True):
        assert space.contains(action)
        parts = list(arrays_in(space, action))
        assert all(np.asarray(value).dtype == inner.dtype for inner, value in parts)
        got = np.concatenate([np.ravel(value).astype(stored.dtype) for _, value in parts])
        np.testing.assert_array_equal(stored, got)
    np.testing.assert_array_equal(mapping.send(executed)[1], executed)


@SEEDED
@given(OBSERVATION_SPACES, ACTION_SPACES)
def test_a_stored_spec_gives_the_same_mapping(observations, actions):
    spec = SpaceMap(observations, actions).spec("task", 10)
    restored = SpaceMap.of(
        RobotSpec.from_json(json.loads(json.dumps(spec.to_json(), allow_nan=False)))
    )
    assert (restored.observations.space, restored.actions.space) == (observations, actions)
    assert restored.spec("task", 10).to_json() == spec.to_json()


@pytest.mark.parametrize(
    ("space", "features"),
    [
        (spaces.Box(0, 1, (3, 3), np.uint8), {STATE: (9,)}),
        (spaces.Box(0, 255, (5, 5, 12), np.uint8), {"pixels": (5, 5, 12)}),
        (spaces.Box(0, 255, (4, 84, 84), np.uint8), {"pixels": (84, 84, 4)}),
        (spaces.Box(0, 1, (3, 24, 32)), {"pixels": (24, 32, 3)}),
        (spaces.Box(-9, 9, (20, 20)), {STATE: (400,)}),
        (spaces.Box(0, 255, (2, 8, 9, 3), np.uint8), {f"pixels_{n}": (8, 9, 3) for n in (0, 1)}),
        (spaces.Dict(agent_pos=UNIT, state=spaces.Discrete(3)), {"agent_pos": (1,), STATE: (3,)}),
        (spaces.Tuple([spaces.Box(0, 255, (8, 9), np.uint8), UNIT]), {"0": (8, 9, 1), "1": (1,)}),
    ],
)
def test_names_and_shapes(space, features):
    found = ObservationMap(space).features
    short = {k if k == STATE else k.rpartition(".")[2]: f.shape for k, f in found.items()}
    assert short == features


def test_a_picture_is_scaled_by_its_bounds():
    grid = np.resize(np.float32([-1, 0, 1]), (16, 18, 3))
    (pixels,) = ObservationMap(spaces.Box(-1, 1, grid.shape)).read([grid]).values()
    assert pixels[0, 5, 5].tolist() == [0, 128, 255]


def test_the_first_version_reads_and_sends_as_it_did():
    board = spaces.Box(0, 1, (5, 5, 12), np.uint8)
    mapping = SpaceMap(board, spaces.Box(0, 1, (1,), np.int32), version=1)
    spec = mapping.spec("task", None)
    assert spec.observations["observation.images.pixels"].shape == (5, 12, 5)
    assert (spec.spaces, spec.action.integer) == (None, None)
    sent, executed = mapping.actions.send(np.float32([[0.75]]))
    assert (sent[0].tolist(), executed.tolist()) == ([0], [[0.75]])


def test_a_space_without_a_size_is_named():
    with pytest.raises(InputError, match=r"observation mission is Text.*FilterObservation"):
        ObservationMap(spaces.Dict(mission=spaces.Text(5), state=UNIT))
    with pytest.raises(InputError, match="actions hold Sequence"):
        ActionSpaceMap(spaces.Sequence(UNIT))
