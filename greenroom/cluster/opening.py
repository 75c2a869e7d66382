"""The cluster that a config asks for."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from greenroom.cluster.existing_ray import existing_ray
from greenroom.cluster.forks import LEARNER_IMPORTS, Imports, drop_head_start
from greenroom.cluster.inline import inline_cluster
from greenroom.cluster.interface import Cluster
from greenroom.cluster.local_ray import local_ray
from greenroom.config.recording import RecordConfig
from greenroom.config.schema import Config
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
    embedded = settings.kind == "local"
    with local_ray(settings.cpus, False, _imports(config)) if embedded else existing_ray(settings):
        from greenroom.cluster.ray_cluster import RayCluster  # Ray reads its settings on import

        gpu = _require_room(config)
        yield RayCluster(config.faults, embedded, config.actors.cpus, gpu)


def _imports(config: Config | RecordConfig) -> Imports:
    """A simulator is among them if trying the robot has loaded it here."""
    simulators = [name for name in ("mujoco", "gymnasium") if name in sys.modules]
    shared = ["greenroom.cluster.host", "greenroom.planning.replay_builder", "actors.simulation"]
    return Imports([*shared, *simulators], LEARNER_IMPORTS if isinstance(config, Config) else ())


def _require_room(config: Config | RecordConfig) -> bool:
    """Refuse a cluster that is too small, rather than wait. Says whether to take a GPU."""
    import ray

    free, total = ray.available_resources(), ray.cluster_resources()

    def refuse(asked: str, resource: str, remedy: str) -> InputError:
        nodes = sum(node["Alive"] for node in ray.nodes())
        return InputError(
            f"{asked}, but the cluster's {nodes} node(s) have {total.get(resource, 0):g} "
            f"{resource}s, of which {free.get(resource, 0):g} are free. {remedy}"
        )

    if config.cluster.kind == "existing" and (
        isinstance(config, RecordConfig) or not config.offline
    ):
        count, each = config.actors.count or 1, config.actors.cpus
        if count * each > free.get("CPU", 0):
            asked = f"{count} actor(s) with actors.cpus={each:g} need {count * each:g} CPUs"
            raise refuse(asked, "CPU", "Lower actors.count or actors.cpus, or add nodes.")
    if isinstance(config, RecordConfig):
        return False
    gpu_free = free.get("GPU", 0) >= 1
    if config.learner.device == "cuda" and not gpu_free:
        raise refuse("learner.device=cuda needs 1 GPU", "GPU", "Set learner.device=cpu or auto.")
    return gpu_free and config.learner.device != "cpu"
