"""Starts or joins the cluster that a config asks for, and refuses one that is too small."""

import json
import logging
import math
import os
import socket
import sys
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

from greenroom.cluster.forks import LEARNER_IMPORTS, Imports, drop_head_start
from greenroom.cluster.inline import inline_cluster
from greenroom.cluster.interface import Cluster
from greenroom.cluster.local_ray import (
    import_ray,
    joined_local_ray,
    local_ray,
    signal_handlers_kept,
)
from greenroom.cluster.ray_environment import EVERY_RAY
from greenroom.cluster.slot import Slot, given_slot
from greenroom.config.own_files import kept_folders, own_modules
from greenroom.config.recording import RecordConfig, to_record_values
from greenroom.config.schema import ClusterSettings, Config
from greenroom.config.typed import to_values
from robots.errors import InputError

log = logging.getLogger(__name__)

_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_CONNECT_SECONDS = 5


@contextmanager
def open_cluster(config: Config | RecordConfig) -> Iterator[Cluster]:
    settings = config.cluster
    if isinstance(config, Config) and config.link.node and settings.kind != "existing":
        raise InputError(f"link.node={config.link.node} needs cluster=existing.")
    slot = given_slot() or Slot()
    if settings.kind != "local":
        drop_head_start()
    if settings.kind == "inline":
        with inline_cluster() as cluster:
            yield cluster
        return
    if embedded := settings.kind == "local":
        if slot.embedded_at:
            joined: AbstractContextManager = joined_local_ray(slot.embedded_at)
        else:
            joined = local_ray(settings.cpus, False, _imports(config))
    else:
        values = to_values(config) if isinstance(config, Config) else to_record_values(config)
        joined = _existing_ray(settings, {*own_modules(values), *kept_folders(values)})
    with mock.patch.dict(os.environ, EVERY_RAY), joined:
        from greenroom.cluster.ray_cluster import RayCluster  # Ray reads its settings on import

        _require_cpus(config, slot)
        if isinstance(config, Config) and config.link.port is not None:
            _require_link_node(config)
        given = config.faults, embedded, config.actors.cpus, *_share_gpus(config, slot)
        with closing(RayCluster(*given, slot)) as cluster:
            yield cluster


@contextmanager
def shared_ray(config: Config) -> Iterator[str | None]:
    """The address of an embedded Ray for a sweep's runs, if they are to have one."""
    drop_head_start()
    if config.cluster.kind != "local":
        yield None
        return
    every = Imports([*_imports(config).shared, *LEARNER_IMPORTS], ())  # each run has a learner
    with local_ray(config.cluster.cpus, False, every) as address:
        yield address


def _imports(config: Config | RecordConfig) -> Imports:
    """A simulator is among them if trying the robot has loaded it here."""
    simulators = [name for name in ("mujoco", "gymnasium") if name in sys.modules]
    shared = ["greenroom.cluster.host", "greenroom.coordinator.learning", "actors.simulation"]
    return Imports([*shared, *simulators], LEARNER_IMPORTS if isinstance(config, Config) else ())


def _require_cpus(config: Config | RecordConfig, slot: Slot) -> None:
    import ray

    has_actors = isinstance(config, RecordConfig) or not config.offline
    count, each = config.actors.count or 1, config.actors.cpus
    reserves = config.cluster.kind == "existing" and has_actors
    if reserves and slot.count > 1:
        if (needed := slot.count * count * each) > ray.cluster_resources().get("CPU", 0):
            asked = f"sweep.parallel={slot.count} runs of {count} actor(s) need {needed:g} CPUs"
            raise _refusal(asked, "CPU", "Lower sweep.parallel or actors.cpus, or add nodes.")
    elif reserves and count * each > ray.available_resources().get("CPU", 0):
        asked = f"{count} actor(s) with actors.cpus={each:g} need {count * each:g} CPUs"
        raise _refusal(asked, "CPU", "Lower actors.count or actors.cpus, or add nodes.")


def _require_link_node(config: Config) -> None:
    import ray

    from greenroom.cluster.ray_cluster import survey

    nodes, name = survey(), config.link.node
    found = [n for n in nodes if n.is_called(name or ray.get_runtime_context().get_node_id())]
    if len(found) != 1:
        listed = ", ".join(f"{node.address} ({node.host}, id {node.id})" for node in found or nodes)
        raise InputError(f"link.node={name} must name one node. There are: {listed}.")
    if config.actors.device == "cuda" and any(n.gpus for n in nodes) and not found[0].gpus:
        raise InputError(
            f"With actors.device=cuda the link's server needs a GPU, and it runs on "
            f"{name or 'this node'}, which has none. Set link.node to a node with one, or set "
            "actors.device=cpu."
        )


def _share_gpus(config: Config | RecordConfig, slot: Slot) -> tuple[float, int, float | None]:
    """The part of a GPU that each worker on one reserves, how many actors may, and a learner's.

    They share the free GPUs evenly, so that one GPU serves any run. NCCL needs a GPU for each of
    several learners, so each of those reserves more than half of one.
    """
    import ray

    resources = ray.cluster_resources() if slot.count > 1 else ray.available_resources()
    free = int(resources.get("GPU", 0))
    for key, device in config.devices.items():
        if device == "cuda" and not free:
            raise _refusal(f"{key}=cuda needs 1 GPU", "GPU", f"Set {key}=cpu, or add GPUs.")
    actors, workers, count = 0, 0, 1
    if config.actors.device == "cuda":
        actors = workers = config.actors.count or int(ray.cluster_resources().get("CPU", 1))
    if isinstance(config, Config):
        actors = workers = 0 if config.offline else min(actors, config.rollout.shards)
        workers += config.learner.device != "cpu"
        count = config.learner.count if config.learner.device == "cuda" else 1
        workers += config.eval.actors * (config.eval.device == "cuda")
        workers += config.link.port is not None and config.actors.device == "cuda"
    on_each = math.ceil(slot.count * max(workers, 1) / max(free, 1))
    if count == 1:
        return 10_000 // on_each / 10_000, actors, None  # Ray counts in ten-thousandths
    if (needed := count * slot.count) > free:
        raise _refusal(
            f"learner.count={count} needs {needed} GPUs", "GPU", "Lower it, or add GPUs."
        )
    return 4_000 // on_each / 10_000, actors, 0.6


def _refusal(asked: str, resource: str, remedy: str) -> InputError:
    import ray

    free, total = ray.available_resources(), ray.cluster_resources()
    nodes = sum(node["Alive"] for node in ray.nodes())
    return InputError(
        f"{asked}, but the cluster's {nodes} node(s) have {total.get(resource, 0):g} "
        f"{resource}s, of which {free.get(resource, 0):g} are free. {remedy}"
    )


@contextmanager
def _existing_ray(settings: ClusterSettings, own: Collection[Path]) -> Iterator[None]:
    """Join a running Ray, and ship it the user's `own` modules and models."""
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
    modules = sorted({*own, *settings.modules})
    try:
        with signal_handlers_kept(), _taking_over_job_modules() as theirs:
            shipped = [*theirs, *map(str, modules)]
            ray.init(
                address=address,
                runtime_env={"py_modules": shipped} if shipped else None,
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


@contextmanager
def _taking_over_job_modules() -> Iterator[list[str]]:
    """The `py_modules` of a `ray job submit`, for us to name: Ray refuses to merge two lists."""
    if not (given := os.environ.get(_JOB_CONFIG)):
        yield []
        return
    job = json.loads(given)
    modules = job.get("runtime_env", {}).pop("py_modules", None) or []
    os.environ[_JOB_CONFIG] = json.dumps(job)
    try:
        yield modules
    finally:
        os.environ[_JOB_CONFIG] = given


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
