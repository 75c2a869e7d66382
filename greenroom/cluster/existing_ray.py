"""Joining a running Ray cluster, with the user's own modules."""

import logging
import os
import site
import socket
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from greenroom.cluster.local_ray import import_ray, signal_handlers_kept
from greenroom.cluster.process import LOGGERS
from greenroom.config.schema import ClusterSettings
from robots.errors import InputError

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5


@contextmanager
def existing_ray(settings: ClusterSettings, named: Collection[str]) -> Iterator[None]:
    """`named` are top-level modules that workers will import, though this process has not."""
    ray = import_ray()
    if ray.is_initialized():  # by the program that called `greenroom.train`, whose it stays
        yield
        return
    address = settings.address
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS", address)
    if address != "auto":
        _require_reachable(address)
    for path in settings.modules:
        if not path.exists():
            raise InputError(f"cluster.modules: {path} does not exist.")
    modules = sorted({*_own_modules(named), *settings.modules})
    try:
        with signal_handlers_kept():
            ray.init(
                address=address,
                runtime_env={"py_modules": list(map(str, modules))} if modules else None,
                logging_level=logging.ERROR,
            )
    except ray.exceptions.AuthenticationError as error:
        raise InputError(
            f"The cluster at {address} wants a token that this process does not have. Set "
            f"RAY_AUTH_TOKEN to the one that its head was started with. Ray says: "
            f"{str(error).splitlines()[0]}"
        ) from error
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(
            f"cluster.address={settings.address} cannot be joined. Launch on one of its nodes, "
            f"or through `ray job submit`. Ray says: {error}"
        ) from error
    if modules:
        log.info("Shipping %s to the nodes.", ", ".join(path.name for path in modules))
    try:
        yield
    finally:
        ray.shutdown()


def _own_modules(named: Collection[str]) -> set[Path]:
    """The top-level modules and packages, imported so far or named, that no installer put there."""
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    found = set()
    specs = {name: getattr(module, "__spec__", None) for name, module in list(sys.modules.items())}
    specs |= {name: find_spec(name) for name in named if name not in specs}
    for name, spec in specs.items():
        if "." in name or name in (*LOGGERS, "launch", "__main__", "__mp_main__") or not spec:
            continue
        places = spec.submodule_search_locations or [spec.origin] * spec.has_location
        found |= {p for p in map(Path, places) if not any(map(p.is_relative_to, installed))}
    return {path for path in found if path.is_dir() or path.suffix == ".py"}


def _require_reachable(address: str) -> None:
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not (parts.hostname and parts.port):
            raise ValueError
    except ValueError:
        raise InputError(f"cluster.address={address}: host:port or auto is wanted.") from None
    try:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at cluster.address={address}: {error.strerror or error}."
        ) from error
