"""Serve a Gymnasium task to a trainer. The key, if one is needed, is in GREENROOM_LINK_KEY."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, VectorEnv

from greenroom_link.address import Address
from greenroom_link.client import serve
from greenroom_link.errors import LinkError


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 when the run is over, 2 for bad input, 1 for a failure, 130 on Ctrl-C."""
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%X")
    task, count, kwargs = options.pop("task"), options.pop("envs"), options.pop("kwargs")
    try:
        Address.parse(options["address"])
    except LinkError as error:
        parser.error(str(error))
    try:
        env = _make(task, count, kwargs, options.pop("processes"))
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        parser.error(f"{task} cannot be made: {error}")
    try:
        with closing(env):
            steps = serve(env, **options)
    except LinkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print(f"The run is over. This client made {steps:,} steps.")
    return 0


def _make(task: str, count: int, kwargs: dict[str, Any], processes: bool) -> VectorEnv:
    vector = gymnasium.vector.AsyncVectorEnv if processes else gymnasium.vector.SyncVectorEnv
    makers = [lambda: gymnasium.make(task, disable_env_checker=True, **kwargs)] * count
    return vector(makers, copy=False, autoreset_mode=AutoresetMode.DISABLED)


def _parser() -> argparse.ArgumentParser:
    def count(text: str) -> int:
        return int(above_zero(str(int(text))))

    def above_zero(text: str) -> float:
        if not float(text) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not above 0")
        return float(text)

    def json_object(text: str) -> dict[str, Any]:
        return dict(json.loads(text))

    parser = argparse.ArgumentParser(
        prog="greenroom-link",
        description=__doc__,
        epilog="example: greenroom-link Pendulum-v1 127.0.0.1:8000 --envs 16",
    )
    add = parser.add_argument
    add("task", help="a Gymnasium id, or module:ID for a task of your own")
    add("address", help="HOST:PORT, or wss://HOST:PORT for TLS")
    add("--envs", type=count, default=1, help="copies of the task (default: 1)")
    add("--processes", action="store_true", help="step each copy in a process of its own")
    add("--kwargs", type=json_object, default={}, help="JSON arguments for gymnasium.make")
    add("--seed", type=int, help="copy i is first reset with SEED + i")
    add("--text", default="", help="a task id or prompt, sent with every observation")
    add("--ca-file", help="the certificate to trust; turns TLS on")
    add("--no-reuse", dest="reuse", action="store_false", help="send each observation twice")
    add("--timeout", type=above_zero, default=30, help="seconds of silence before redialling (30)")
    add("--patience", type=above_zero, default=600, help="seconds before giving up (600)")
    return parser


if __name__ == "__main__":
    sys.exit(main())
