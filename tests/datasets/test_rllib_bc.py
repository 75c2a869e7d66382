import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from greenroom.rllib_episodes import write_rllib_episodes
from replay.episode import Episode
from robots.spec import STATE
from tests.datasets.tiny import SPEC

pytestmark = pytest.mark.slow


def test_rllibs_own_bc_learns_the_expert_from_episodes_that_we_wrote(tmp_path):
    def expert(states):
        return np.float32(states)[:, ::-1] * np.float32([1, -1])

    states = np.random.default_rng(0).uniform(-1, 1, (16, 32, 2)).astype(np.float32)
    episodes = (Episode(str(n), {STATE: seen}, expert(seen)) for n, seen in enumerate(states))
    write_rllib_episodes(tmp_path / "episodes", SPEC, episodes)

    probes = [[0.7, 0.7], [-0.7, 0.7], [0.7, -0.7], [-0.7, -0.7]]
    script = Path(__file__).with_name("rllib_bc.py")
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = {"http_proxy": address, "https_proxy": address, "no_proxy": "127.0.0.1"}
        environment |= {"HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}  # HOME gets ray_results
        done = subprocess.run(
            [sys.executable, script, tmp_path / "episodes", json.dumps(probes)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert not select.select([proxy], [], [], 0)[0], "Ray made an HTTP request"
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout.splitlines()[-1]), expert(probes), atol=0.25)
