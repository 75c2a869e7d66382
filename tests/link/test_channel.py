"""A channel against the library's own frames, and against a peer that does not read."""

import random
import socket
from contextlib import ExitStack

import pytest
from websockets.frames import Close, Frame, Opcode
from websockets.protocol import Protocol, Side

from greenroom_link.channel import Channel
from greenroom_link.errors import Disconnected
from tests.link.rig import DEADLINE, in_thread


@pytest.fixture
def sockets():
    with ExitStack() as stack:
        door = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        near = stack.enter_context(socket.create_connection(door.getsockname()))
        yield near, stack.enter_context(door.accept()[0])


def open_channel(sock, side):
    return Channel(sock, Protocol(side, max_size=None), "the peer")


@pytest.mark.parametrize("side", Side)
def test_messages_arrive_whole_and_before_the_close_however_they_are_split(sockets, side):
    rng = random.Random(0)
    messages = [rng.randbytes(size) for size in (0, 125, 126, 65535, 65536, 300_000, 1)]
    frames = [Frame(Opcode.BINARY, message) for message in messages]
    frames += [
        Frame(Opcode.BINARY, b"in ", fin=False),
        Frame(Opcode.PING, b"between"),
        Frame(Opcode.CONT, b"three ", fin=False),
        Frame(Opcode.CONT, b"parts"),
        Frame(Opcode.BINARY, b"last"),
        Frame(Opcode.CLOSE, Close(1001, "goodbye").serialize()),
    ]
    stream = bytearray().join(frame.serialize(mask=side is Side.SERVER) for frame in frames)
    channel, found = open_channel(sockets[0], side), []
    with pytest.raises(Disconnected, match="1001 goodbye"):
        while stream:
            del stream[: sockets[1].send(stream[: rng.choice([1, 3, 9000])])]
            found += iter(channel.poll, None)
        while True:
            found.append(channel.receive(DEADLINE))
    assert found == [*messages, b"in three parts", b"last"]


def test_a_peer_that_does_not_read_blocks_no_call_and_is_dropped(sockets):
    channel, megabyte = open_channel(sockets[0], Side.CLIENT), bytes(2**20)
    with pytest.raises(TimeoutError):
        channel.send(*[megabyte] * 32, timeout=0.01)
    with pytest.raises(Disconnected, match="does not read"):
        for _ in range(100):
            channel.post(megabyte)
            assert channel.poll() is None


def test_one_message_may_be_larger_than_the_bound_on_unsent_bytes(sockets):
    client, server = open_channel(sockets[0], Side.CLIENT), open_channel(sockets[1], Side.SERVER)
    message = bytes(80 * 2**20)
    receiving = in_thread(server.receive, DEADLINE)
    client.send(message, timeout=DEADLINE)
    assert len(receiving.result(DEADLINE)) == len(message)
