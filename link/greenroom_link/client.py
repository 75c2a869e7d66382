"""Serving Gymnasium environments to a trainer, through every loss of the connection."""

import logging
import random
from time import monotonic, sleep

import gymnasium
from gymnasium.vector import VectorEnv

from greenroom_link import messages as wire
from greenroom_link.client_session import ClientSession
from greenroom_link.dial import connect
from greenroom_link.environments import VectorAdapter
from greenroom_link.errors import Disconnected, LinkError

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0


def serve(
    env: gymnasium.Env | VectorEnv,
    address: str,
    *,
    seed: int | None = None,
    text: str = "",
    key: str | None = None,
    ca_file: str | None = None,
    reuse: bool = True,
    timeout: float = 30.0,
    patience: float = 600.0,
) -> int:
    """Let the trainer at `address` drive `env` until its run is over; return the steps made.

    `seed` goes to the first reset, and `text` (a task or a prompt) with every observation. `key`
    defaults to GREENROOM_LINK_KEY. `ca_file` names the certificate to trust, and turns TLS on.
    A server that is silent for `timeout` seconds is dialled again, and every episode then starts
    afresh. After `patience` seconds with no step accepted, LinkError is raised.
    """
    envs = VectorAdapter(env)
    steps, pause, give_up = 0, _FIRST_PAUSE, monotonic() + patience
    while True:
        try:
            channel, metadata = connect(address, key=key, ca_file=ca_file, timeout=timeout)
        except OSError as error:
            ending = error
        else:
            log.info("Connected to %s with %d environments.", address, envs.size)
            session = ClientSession(channel, envs, timeout, patience)
            try:
                session.play(seed, text, metadata, reuse)
            except (Disconnected, TimeoutError) as error:
                ending = error
            finally:
                channel.close()
            steps, seed = steps + session.steps, None
            if session.answers > 1:  # only a second action shows that feedback was accepted
                pause, give_up = _FIRST_PAUSE, monotonic() + patience
        if _is_end_of_run(ending, address):
            return steps
        if monotonic() > give_up:
            raise LinkError(f"Gave up on {address} after {patience:g} s: {ending}.") from ending
        log.warning("%s: %s. Trying again in about %.1f s.", address, _explain(ending), pause)
        # Jitter keeps a fleet from returning all at once. It leaves the global stream alone.
        sleep(pause * random.SystemRandom().uniform(0.7, 1.3))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _is_end_of_run(ending: OSError, address: str) -> bool:
    if not isinstance(ending, Disconnected):
        return False
    if ending.code == wire.REFUSED:
        raise LinkError(f"{address} refused this client: {ending.reason}.")
    if ending.code == wire.TOO_BIG:
        raise LinkError(
            f"A message was too large for {address}: {ending.reason}. "
            "Serve fewer environments on each connection, or raise its max_frame_bytes."
        )
    return (ending.code, ending.reason) == wire.STOP


def _explain(ending: OSError) -> str:
    if isinstance(ending, Disconnected) and (ending.code, ending.reason) == wire.RESYNC:
        return "the server asked for a fresh start, and its log says why"
    return str(ending)
