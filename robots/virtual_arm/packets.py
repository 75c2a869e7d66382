"""Feetech's packets: `FF FF id length instruction parameters checksum`."""

from dataclasses import dataclass

PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x03, 0x82, 0x83
_HEADER = b"\xff\xff"


@dataclass(frozen=True)
class Packet:
    servo: int
    instruction: int  # in an answer, the servo's error flags
    parameters: bytes = b""

    def encode(self) -> bytes:
        body = bytes([self.servo, len(self.parameters) + 2, self.instruction]) + self.parameters
        return _HEADER + body + bytes([_checksum(body)])


class PacketReader:
    """Finds packets in a stream of bytes. Like a servo, it passes over what is damaged."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, received: bytes) -> list[Packet]:
        held, packets = self._held, []
        held += received
        while len(held) >= 4:
            if held[:2] != _HEADER or held[2] == 0xFF or held[3] < 2:
                del held[0]
                continue
            end = 4 + held[3]
            if len(held) < end:
                break
            if held[end - 1] == _checksum(held[2 : end - 1]):
                packets.append(Packet(held[2], held[4], bytes(held[5 : end - 1])))
                del held[:end]
            else:
                del held[0]
        return packets

    def forget(self) -> None:
        """Give up on a packet whose end never came."""
        self._held.clear()


def _checksum(body: bytes | bytearray) -> int:
    return ~sum(body) & 0xFF
