import pytest

from actors.link.server import LinkServer
from actors.link.settings import LinkSettings
from policies.network_settings import NETWORK_POLICY
from policies.policy import build_policy
from robots.recipe import Recipe
from robots.spaces.space_map import SpaceMap
from robots.task import DEFAULT_TASK
from tests.link.rig import ACTIONS, OBSERVATIONS

SPEC = SpaceMap(OBSERVATIONS, ACTIONS).spec("witness", None)


@pytest.fixture(autouse=True)
def no_key_from_outside(monkeypatch):
    monkeypatch.delenv("GREENROOM_LINK_KEY", raising=False)


@pytest.fixture
def make_server():
    """Starts servers on free ports. Each carries its first snapshot as `.snapshot`."""
    servers = []

    def make(spec=SPEC, policy=None, key=None, tasks=(DEFAULT_TASK,), link=None, **options):
        snapshot = build_policy(Recipe(NETWORK_POLICY, policy or {}), spec).snapshot(0)
        settings = LinkSettings(**{"port": 0, **(link or {})})
        servers.append(LinkServer(settings, key, spec, tasks, 0, snapshot, **options))
        servers[-1].snapshot = snapshot
        return servers[-1]

    yield make
    for server in servers:
        server.close()
