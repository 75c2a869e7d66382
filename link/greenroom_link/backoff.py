"""How long a refusal is held back, for clients that dial again the moment that they get one."""

import threading
from time import monotonic

FREE_REFUSALS = 10  # in a burst from one host, and one more for each pause that passes
PAUSE_SECONDS = 1.0


class Backoff:
    """Only refusals wait, so sound clients on the same host lose nothing. Any thread may ask."""

    def __init__(self) -> None:
        self._clear_at: dict[str, float] = {}  # when each host has all its free refusals again
        self._lock = threading.Lock()

    def pause_for(self, peer: str) -> float:
        """Notes one more refusal of `HOST:PORT`."""
        host, now = peer.rpartition(":")[0], monotonic()
        allowance = FREE_REFUSALS * PAUSE_SECONDS
        with self._lock:
            self._clear_at = {other: at for other, at in self._clear_at.items() if at > now}
            owed = self._clear_at.get(host, now) - now + PAUSE_SECONDS
            self._clear_at[host] = now + min(owed, allowance + PAUSE_SECONDS)
        return PAUSE_SECONDS if owed > allowance else 0.0
