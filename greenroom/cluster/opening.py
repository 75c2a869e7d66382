"""The cluster that a config asks for, refused at once if it is too small."""

import math
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from greenroom.cluster.existing_ray import existing_ray
from greenroom.cluster.forks import LEARNER_IMPORTS, Imports, drop_head_start
from greenroom.cluster.inline import inline_cluster
from greenroom.cluster.interface import Cluster
from greenroom.cluster.local_ray import local_ray
from greenroom.config.recording import RecordConfig, to_record_values
from greenroom.config.schema import Config
from greenroom.config.typed import to_values
from robots.errors import InputError


@contextmanager
def open_cluster(config: Config | RecordConfig) -> Iterator[Cluster]:
    settings = config.cluster
    if settings.kind != "local":
        drop_head_start()
    if settings.kind == "inline":
        with inline_cluster() as cluster:
            yield cluster
        return
    if embedded := settings.kind == "local":
        joined = local_ray(settings.cpus, False, _imports(config))
    else:
        values = to_values(config) if isinstance(config, Config) else to_record_values(config)
        joined = existing_ray(settings, set(_named_modules(values)))
    with joined:
        from greenroom.cluster.ray_cluster import RayCluster  # Ray reads its settings on import

        _require_cpus(config)
        gpus = _share_gpus(config)
        with closing(RayCluster(config.faults, embedded, config.actors.cpus, *gpus)) as cluster:
            yield cluster


def _imports(config: Config | RecordConfig) -> Imports:
    """A simulator is among them if trying the robot has loaded it here."""
    simulators = [name for name in ("mujoco", "gymnasium") if name in sys.modules]
    shared = ["greenroom.cluster.host", "greenroom.coordinator.learning", "actors.simulation"]
    return Imports([*shared, *simulators], LEARNER_IMPORTS if isinstance(config, Config) else ())


def _named_modules(values: Any) -> Iterator[str]:
    """The top-level module of each `_target_`. The driver imports none that only needs torch."""
    if isinstance(values, dict) and isinstance(values.get("_target_"), str):
        yield values["_target_"].replace(":", ".").partition(".")[0]
    if isinstance(values, dict | list):
        for inner in values.values() if isinstance(values, dict) else values:
            yield from _named_modules(inner)


def _require_cpus(config: Config | RecordConfig) -> None:
    import ray

    has_actors = isinstance(config, RecordConfig) or not config.offline
    count, each = config.actors.count or 1, config.actors.cpus
    reserves = config.cluster.kind == "existing" and has_actors
    if reserves and count * each > ray.available_resources().get("CPU", 0):
        asked = f"{count} actor(s) with actors.cpus={each:g} need {count * each:g} CPUs"
        raise _refusal(asked, "CPU", "Lower actors.count or actors.cpus, or add nodes.")


def _share_gpus(config: Config | RecordConfig) -> tuple[float, int]:
    """The part of a GPU that each worker on one reserves, and how many actors may.

    They share the free GPUs evenly, so that one GPU serves any run.
    """
    import ray

    from greenroom.cluster.ray_cluster import survey

    free = int(ray.available_resources().get("GPU", 0))
    for key, device in config.devices.items():
        if device == "cuda" and not free:
            raise _refusal(f"{key}=cuda needs 1 GPU", "GPU", f"Set {key}=cpu, or add GPUs.")
    actors = workers = 0
    if config.actors.device == "cuda":
        actors = workers = config.actors.count or int(ray.cluster_resources().get("CPU", 1))
    if isinstance(config, Config):
        actors = workers = 0 if config.offline else min(actors, config.rollout.shards)
        workers += config.learner.device != "cpu"
        workers += config.eval.actors * (config.eval.device == "cuda")
        if config.link.port is not None and config.actors.device == "cuda":
            workers += 1
            home = ray.get_runtime_context().get_node_id()
            if not any(node.gpus for node in survey() if node.id == home):
                raise InputError(
                    "With actors.device=cuda the link's server needs a GPU, and it runs on this "
                    "node, which has none. Launch on a node with one, or set actors.device=cpu."
                )
    on_each = math.ceil(max(workers, 1) / max(free, 1))
    return 10_000 // on_each / 10_000, actors  # Ray counts in ten-thousandths


def _refusal(asked: str, resource: str, remedy: str) -> InputError:
    import ray

    free, total = ray.available_resources(), ray.cluster_resources()
    nodes = sum(node["Alive"] for node in ray.nodes())
    return InputError(
        f"{asked}, but the cluster's {nodes} node(s) have {total.get(resource, 0):g} "
        f"{resource}s, of which {free.get(resource, 0):g} are free. {remedy}"
    )
