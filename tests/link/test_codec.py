"""The decoder: what it must read, what it must refuse, and that nothing else can happen."""

import pickle
import random

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from greenroom_link.codec import MAX_VALUES, pack, unpack
from greenroom_link.errors import ProtocolError, Refused
from greenroom_link.messages import Field
from greenroom_link.server_session import Infer, ServerSession
from greenroom_link.templates import MessageTemplate
from tests.link.rig import encode, feedback, infer

DTYPES = st.one_of(
    arrays.boolean_dtypes(),
    arrays.integer_dtypes(),
    arrays.unsigned_integer_dtypes(),
    arrays.floating_dtypes(),
    arrays.unicode_string_dtypes(max_len=5),
)
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=4))
FIELDS = {"state": Field("states", ("obs",), (3,), "float32")}


def test_an_array_has_the_bytes_that_the_format_gives():
    expected = (
        b"\x81\xa1a\x84\xc4\x0b__ndarray__\xc3\xc4\x04data\xc4\x08\x00\x00\x80\x3f\x00\x00\x00\xc0"
        b"\xc4\x05dtype\xa3<f4\xc4\x05shape\x92\x01\x02"
    )
    assert pack({"a": np.array([[1, -2]], "<f4")}) == expected


@given(ARRAYS)
def test_arrays_survive_in_any_memory_order(array):
    for original in (array, array.T):
        back = unpack(pack({"a": [original]}))["a"][0]
        assert (back.dtype, back.shape) == (original.dtype, original.shape)
        assert back.tobytes() == original.tobytes()


@pytest.mark.parametrize("scalar", [np.float32(0.1), np.int8(-3), np.uint64(2**63), np.True_])
def test_scalars_keep_their_type(scalar):
    back = unpack(pack({"a": scalar}))["a"]
    assert (type(back), back) == (type(scalar), scalar)


@pytest.mark.parametrize("dtype", ["O", "c8", "f4,i4", "M8[s]", "S2"])
def test_other_types_cannot_be_sent(dtype):
    with pytest.raises(TypeError, match="carries"):
        pack({"a": np.zeros(1, dtype)})


def array_with(**changes):
    fields = encode(np.zeros(2, "<f4")) | {key.encode(): value for key, value in changes.items()}
    return msgpack.packb({"a": fields})


@pytest.mark.parametrize(
    "frame",
    [
        *(array_with(dtype=dtype) for dtype in ("|O", "<c8", "|V4", "f4,f4", [["a", "<f4"]], 4)),
        *(array_with(shape=shape) for shape in ([3], [1], [-1], [2**62] * 2, [2.0], "2", [[2]])),
        array_with(data="12345678"),
        msgpack.packb({"a": {b"__npgeneric__": True, b"data": 1e300, b"dtype": "<f4"}}),
        msgpack.packb({"a": {b"__npgeneric__": True, b"data": [1], b"dtype": "<f4"}}),
        msgpack.packb({"a": msgpack.ExtType(1, b"")}),
        msgpack.packb({"a": msgpack.Timestamp(1)}),
        msgpack.packb({"a": [[[]] * 1000] * (MAX_VALUES // 1000 + 1)}),
        msgpack.packb([1]),
        b"\x81\xa1a\xdd\xff\xff\xff\xff",
        b"\x81\xa1a" * 5000,
        b"",
        pickle.dumps({"message_type": "infer"}),
    ],
    ids=lambda frame: str(len(frame)),
)
def test_malformed_frames_are_refused(frame):
    with pytest.raises(ProtocolError):
        unpack(frame)


def conversation():
    episode = {
        "r": np.ones(2),
        "l": np.ones(2, int),
        "s": np.ones(2, bool),
        "mask": np.ones(2, bool),
    }
    ends = {"terminated": np.array([True, False]), "info": {"episode": episode}}
    again = infer([0, 1], [], reuse=np.ones(2, bool))
    return [
        infer([0, 1], np.ones(6)),
        *(message for t in range(3) for message in (feedback([0, 1], np.arange(6) + t), again)),
        feedback([0, 1], np.ones(6), **ends),
        infer([0, 1], np.ones(3), reuse=np.array([False, True])),
        feedback([1], np.ones(3)),
    ]


def read_all(frames, shortcuts=True):
    """What a session makes of each frame. All that it lets through must be fit for a policy."""
    session, results = ServerSession(FIELDS, max_envs=4, keep_text=True), []
    for frame in frames:
        try:
            event = session.read(frame) if shortcuts else session._read_any(frame)
        except (ProtocolError, Refused):
            break
        state = event.observation["state"]
        assert (state.shape, state.dtype) == ((len(event.slots), 3), np.float32)
        assert np.isfinite(state).all()
        if isinstance(event, Infer):
            results.append((state.tobytes(), session.answer(np.zeros((1, len(state), 1)))))
        else:
            assert np.isfinite(event.rewards).all()
            arrays = (event.slots, state, event.rewards, event.terminated, event.truncated)
            results.append(([array.tobytes() for array in arrays], event.episodes))
    return results


def places(message):
    for key, value in message.items():
        yield message, key
        if isinstance(value, dict):
            yield from places(value)


PLAIN = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=9)
ANYTHING = (
    ARRAYS | PLAIN | st.lists(PLAIN, max_size=2) | st.dictionaries(st.text(), ARRAYS, max_size=1)
)


@given(ANYTHING)
def test_any_value_in_any_place_is_read_or_refused(value):
    messages = conversation()
    frames = [pack(message) for message in messages]
    assert len(read_all(frames)) == len(frames)
    for turn in (-3, -2):
        for holder, key in list(places(messages[turn])):
            original, holder[key] = holder[key], value
            read_all([frames[0], *frames[-3:turn], pack(messages[turn]), *frames[turn + 1 :]])
            holder[key] = original


def test_fuzzed_frames_are_read_or_refused_alike_with_and_without_shortcuts():
    rng, sound = random.Random(0), [pack(message) for message in conversation()]
    refused = 0
    for _ in range(2500):
        turn = rng.randrange(len(sound))
        frame = bytearray(sound[turn])
        at, source, span = rng.randrange(len(frame)), rng.randrange(len(frame)), rng.randint(1, 8)
        edits = [
            (1, rng.randbytes(1)),
            (2, b"\xff\x7f"),
            (span, b""),
            (span, frame[source:][:span]),
        ]
        replaced, new = rng.choice(edits)
        frame[at : at + replaced] = new
        frames = [*sound[:turn], bytes(frame), *sound[turn + 1 :]]
        results = read_all(frames)
        assert results == read_all(frames, shortcuts=False)
        refused += len(results) < len(frames)
    assert 1000 < refused < 2400  # the mutations reach both sides of the checks


@given(ARRAYS, ARRAYS)
def test_a_template_writes_and_reads_the_codecs_own_bytes(first, second):
    blanks = [np.zeros_like(first), np.zeros_like(second)]
    template = MessageTemplate({"b": {"c": blanks[1]}, "a": blanks[0], "n": 1}, blanks)
    frame = pack({"b": {"c": second}, "a": first, "n": 1})
    assert template.fill([first, second]) == frame
    assert [array.tobytes() for array in template.match(frame)] == [
        first.tobytes(),
        second.tobytes(),
    ]
    assert template.match(pack({"b": {"c": second}, "a": first, "n": 2})) is None
